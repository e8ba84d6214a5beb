"""A blind reading of generated records: python -m benchmarks.reading --sheet FILE, and then --verdicts FILE --json FILE

It samples the records that `benchmarks.augmentation` left in its workdir, and shuffles them with original sentences
into one sheet, which does not say where a line came from. A reader answers QUESTION for each line. docs/coco.md quotes
the figures.
"""

import argparse
import random
from pathlib import Path
from typing import NamedTuple

from cfie_jax.corpus.records import Record
from cfie_jax.experiment.run_folder import RunFolder
from cfie_jax.support.files import absolute, write_json

QUESTION = """\
Each line has a number, a relation label, and a text with the arguments marked <e1> and <e2>. Answer with a line
`NUMBER G L`, where G and L are y or n.
G: Is the text grammatical English? Odd or false content, a headline's style and spaces around punctuation are no fault.
L: Does the text itself state or clearly imply the label for these arguments, in this direction, true or not? A label
with (e1,e2) or (e2,e1) names the arguments' roles in that order. Any other reads as "e1's LABEL is e2". Other means
none of Cause-Effect, Component-Whole, Content-Container, Entity-Destination, Entity-Origin, Instrument-Agency,
Member-Collection, Message-Topic and Product-Producer.
"""


class Group(NamedTuple):
    run: str
    """A run's folder within the workdir."""
    size: int


GROUPS = {
    "tenth: recombine": Group("tenth/systems/recombine/seed1", 100),
    "tenth: originals": Group("tenth/systems/duplicates/seed1", 50),
    "webnlg: recombine": Group("webnlg/systems/recombine/seed0", 100),
    "webnlg: originals": Group("webnlg/systems/duplicates/seed0", 50),
    "tries: recombine coco.judges=3": Group("tries/systems/recombine-coco.judges=3/seed0", 50),
    "tries: recombine coco.max_perplexity=1.5": Group("tries/systems/recombine-coco.max_perplexity=1.5/seed0", 50),
    "tries: coco_tail": Group("tries/systems/coco_tail/seed0", 50),
    "tries: new_context": Group("tries/systems/new_context/seed0", 50),
    "tries: new_context with judges": Group("tries/systems/new_context-with-judges/seed0", 50),
}
"""The control's records are original sentences, which show how strict the reader is."""


def shuffled(workdir: Path) -> list[tuple[str, Record]]:
    """Returns the sheet's records in order, each with its group."""
    rng, lines = random.Random(0), []
    for name, group in GROUPS.items():
        records = RunFolder(absolute(workdir / group.run)).read_generated()
        lines += [(name, record) for record in rng.sample(records, min(group.size, len(records)))]
    return rng.sample(lines, len(lines))


def marked(record: Record) -> str:
    """Returns the label and the text, with its arguments marked."""
    (relation,), text = record.relations, record.text
    for role, index in sorted(enumerate(relation.args, 1), key=lambda argument: -record.spans[argument[1]].start):
        span = record.spans[index]
        text = f"{text[: span.start]}<e{role}>{span.text}</e{role}>{text[span.end :]}"
    return f"{relation.label}\t{text}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", type=Path, default=Path("runs/augmentation"))
    parser.add_argument("--sheet", type=Path, help="where to write the question and the lines")
    parser.add_argument("--verdicts", type=Path, help="the reader's answers")
    parser.add_argument("--json", metavar="FILE", help="where to write each record's id and verdict")
    flags = parser.parse_args()
    if bool(flags.verdicts) != bool(flags.json) or not (flags.sheet or flags.json):
        parser.error("give --sheet, or --verdicts and --json")
    lines = shuffled(flags.workdir)
    if flags.sheet:
        sheet = [QUESTION, *(f"{number}\t{marked(record)}" for number, (_, record) in enumerate(lines))]
        flags.sheet.write_text("\n".join(sheet) + "\n", "utf-8")
    if flags.verdicts:
        verdicts = {
            int(number): answers for number, *answers in map(str.split, flags.verdicts.read_text().splitlines())
        }
        groups: dict[str, list] = {name: [] for name in GROUPS}
        for number, (name, record) in enumerate(lines):
            groups[name].append([record.id, *(answer == "y" for answer in verdicts[number])])
        header = {"format": 1, "command": "python -m benchmarks.reading", "labels": "model-labelled, in one reading"}
        write_json(
            flags.json, header | {"columns": ["id", "grammatical", "carries_label"], "groups": groups}, indent=None
        )


if __name__ == "__main__":
    main()
