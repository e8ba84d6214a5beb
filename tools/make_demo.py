"""Writes the demo corpus into cfie_jax/demo: python tools/make_demo.py

The templates are model-written, and the towns and firms in them are invented. Brackets mark a trigger.
Some words trigger a common type in one setting and a rare one in another ("fired", "struck", "closed"),
and some sentences use them for no event at all.
"""

import dataclasses
import gzip
import random
import re

from cfie_jax.config.schema import freeze
from cfie_jax.corpus.records import Record, from_tokens, json_lines
from cfie_jax.corpus.splits.downloads import DEMO_FOLDER
from cfie_jax.support.files import write_bytes
from cfie_jax.syntax.annotate import annotate
from cfie_jax.syntax.needs import EVERYTHING

FILLERS = {
    "force": "the rebels|the army|the raiders|enemy troops|the militia|a patrol|the pirates",
    "person": "the mayor|the captain|a farmer|the engineer|her brother|the treasurer|a nurse|the old pilot",
    "crowd": "the miners|the students|the dockers|local teachers|the weavers|the villagers",
    "site": "the bridge|the harbour|a convoy|the fort|the station|the mill|a warehouse|the camp",
    "town": "Orrindale|Veshport|Kelmouth|Tarnwick|Solbury|Ashmere|Dunhollow|Brackenfell",
    "firm": "the company|the bank|Halvex Steel|the railway|Corvane Foods|the shipyard|the publisher",
    "goods": "a farm|two ships|the timber|new machines|the land|a painting",
    "when": "on Monday|last week|in March|at dawn|in 1911|that winter|two days later|yesterday",
}

# Each type's share of the clauses, and its templates.
EVENTS = {
    "Attack": (240, ["{force} [attacked] {site}", "{force} [raided] {town}", "{force} [fired] on {site}",
                     "{force} [struck] {site}", "{force} [charged] at {force}", "{force} [shelled] {town}",
                     "the [attack] on {site} surprised {person}", "{force} [opened fire] near {site}"]),
    "Travel": (170, ["{person} [travelled] to {town}", "{crowd} [marched] to {town}", "{person} [left] {town}",
                     "{person} [set off] for {town}", "{force} [arrived] in {town}", "{person} [flew] to {town}"]),
    "Trade": (110, ["{firm} [bought] {goods}", "{person} [sold] {goods} to {firm}", "{firm} [acquired] {goods}",
                    "the [sale] of {goods} pleased {firm}"]),
    "Death": (60, ["{person} [died] in {town}", "{force} [killed] {person}", "{person} [passed away]",
                   "{person} [drowned] near {site}"]),
    "Meeting": (40, ["{person} [met] {crowd}", "{crowd} [gathered] at {site}", "{firm} held [talks] with {crowd}"]),
    "Arrest": (24, ["the police [arrested] {person}", "{force} [detained] {person}", "officers [held] {person}"]),
    "Election": (16, ["{crowd} [elected] {person}", "{crowd} [voted] for {person}", "{person} won the [election]"]),
    "Protest": (8, ["{crowd} [protested] in {town}", "{crowd} [marched] against the tax",
                    "{crowd} [struck] for better pay"]),
    "Dismissal": (7, ["{firm} [fired] {person}", "{firm} [dismissed] {person}", "{firm} [laid off] {crowd}"]),
    "Indictment": (6, ["the court [charged] {person} with fraud", "a jury [indicted] {person}"]),
    "Closure": (5, ["{firm} [closed] for good", "{firm} [went bankrupt]", "the owners [killed] the project"]),
    "Marriage": (4, ["{person} [married] {person}", "{person} [wed] {person} in {town}"]),
    "": (110, ["{person} closed the window", "{site} is near {town}", "{firm} charged a small fee",
               "the idea struck {person} as odd", "{person} left the lamp on", "the weather in {town} was mild",
               "{person} held a letter", "the design met the standard", "{person} liked {goods}"]),
}  # fmt: skip

SIZES = {"train": 700, "dev": 250, "test": 250}


def clause(rng: random.Random) -> list[tuple[list[str], str]]:
    """Stretches of words, each with its label or with none."""
    label = rng.choices(list(EVENTS), [share for share, _ in EVENTS.values()])[0]
    template = rng.choice(EVENTS[label][1]) + rng.choice(["", " {when}"])
    text = re.sub(r"\{(\w+)\}", lambda slot: rng.choice(FILLERS[slot[1]].split("|")), template)
    return [(part.split(), label if index % 2 else "") for index, part in enumerate(re.split(r"[\[\]]", text))]


def sentence(rng: random.Random) -> Record:
    stretches = clause(rng)
    if rng.random() < 0.4:
        stretches += [(rng.choice([", and", "after", "before", ", but", "while"]).split(), ""), *clause(rng)]
    tokens: list[str] = []
    spans = []
    for words, label in stretches:
        if label:
            spans.append((len(tokens), len(tokens) + len(words), label))
        tokens += words
    tokens = [tokens[0][0].upper() + tokens[0][1:], *tokens[1:], "."]
    return from_tokens("", tokens, spans, re.sub(r" ([,.])", r"\1", " ".join(tokens)))


def main() -> None:
    rng, seen = random.Random(0), set()
    config = freeze({"data": {"spacy_model": "en_core_web_sm"}})
    for split, size in SIZES.items():
        records: list[Record] = []
        while len(records) < size:
            record = sentence(rng)
            if record.text not in seen:
                seen.add(record.text)
                records.append(dataclasses.replace(record, id=f"{split}-{len(records) + 1}"))
        lines = b"".join(json_lines(annotate(records, config, split, EVERYTHING)))
        write_bytes(DEMO_FOLDER / f"{split}.jsonl.gz", gzip.compress(lines, mtime=0))


if __name__ == "__main__":
    main()
