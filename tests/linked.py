"""Corpora for the span model, in which the words decide nested spans, their several labels, and the links."""

import numpy as np

from cfie_jax.corpus.records import UNTYPED, from_relations, write_records
from tests.builders import FILLERS, tiny_config

SETTINGS = {"model__span_size": 24, "model__edge_size": 12, "model__char_size": 0, "model__heads": ("x", "s")}
SETTINGS |= {f"model__{name}_dropout": 0.0 for name in ("word", "input", "hidden")}
SETTINGS |= {"train__epochs": 12, "train__learning_rate": 0.03, "train__patience": 0, "train__keep": "last"}


def span_config(task, **changes):
    return tiny_config(task=task, **SETTINGS | changes)


def linked_records(count, task="joint", seed=0):
    """Sentences around "Ada joined Bank of Sorn", "Acme hired Bo" or "Ada near Acme"."""
    rng, records = np.random.default_rng(seed), []
    for number in range(count):
        person, verb = str(rng.choice(["Ada", "Bo"])), str(rng.choice(["joined", "hired", "near"]))
        firm = [["Acme"], ["Bank", "of", "Sorn"]][rng.integers(2)]
        before, after = (rng.choice(FILLERS[:4], size).tolist() for size in (1 + seed % 2, 3 - seed))
        at = len(before)
        middle = [*firm, verb, person] if verb == "hired" else [person, verb, *firm]
        tokens = [*before, *middle, *after]
        who, act, start = (at + middle.index(word) for word in (person, verb, firm[0]))
        per, org = (who, who + 1, "PER"), (start, start + len(firm), "ORG")
        spans = [per, org, (*org[:2], "BRAND") if len(firm) == 1 else (start + 2, start + 3, "LOC")]
        links = [
            ((per, org), label)
            for label in {"joined": ["works_for", "member_of"], "hired": ["works_for"]}.get(verb, [])
        ]
        if task == "events":
            trigger, who, firm = (act, act + 1, verb.title()), (*per[:2], UNTYPED), (*org[:2], UNTYPED)
            roles = {"joined": [(who, "Member"), (firm, "Group")], "hired": [(who, "Employee"), (firm, "Employer")]}
            links, spans = [((trigger, argument), role) for argument, role in roles.get(verb, [])], []
        columns = {"heads": [act] * len(tokens), "deprels": ["dep"] * len(tokens)}
        records.append(from_relations(f"s{number}", tokens, links, spans, labelled=True, **columns))
    return records


def write_linked_corpus(folder, task="joint"):
    for seed, (name, size) in enumerate({"train": 96, "dev": 16, "test": 16}.items()):
        write_records(folder / f"{name}.jsonl", linked_records(size, task, seed))
    return folder


def labelled_links(record):
    """Each link with its spans' words and types."""
    ends = [(span.text, span.label) for span in record.spans]
    return sorted((link.label, *(ends[index] for index in link.args)) for link in record.relations)
