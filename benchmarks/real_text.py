"""What real text costs a model: python -m benchmarks.real_text wnut17 gum --json FILE

It spoils the test texts of the runs of `benchmarks.recipe` in several ways, and predicts from the raw text.
docs/results.md quotes the figures.
"""

import argparse
import json
import random
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

import cfie_jax
from benchmarks.common.measuring import machine
from cfie_jax.corpus.records import Record
from cfie_jax.support.files import write_json

SHARE = 0.3
"""The share of the mentions that get a footnote or marks."""
Change = Callable[[Record, random.Random], list[str]]
"""Returns what takes the place of each character. What it adds after a mention, it adds to the next character."""


def footnotes(record: Record, rng: random.Random) -> list[str]:
    parts = [*record.text, ""]
    for span in (span for span in record.spans if rng.random() < SHARE):
        at = span.end + 2 * record.text.startswith((" .", " ,"), span.end)
        parts[at] = f"[{rng.randint(1, 30)}]{parts[at]}"
        parts[span.end] = parts[span.end] if at == span.end else ""
    return parts


def invisible_marks(record: Record, rng: random.Random) -> list[str]:
    parts = [*(unicodedata.normalize("NFD", each) for each in record.text), ""]
    for span in (span for span in record.spans if rng.random() < SHARE):
        parts[span.start - 1] += "\u200e" * bool(span.start)
        parts[span.start] += "\xad" * (span.end - span.start > 1)
        parts[span.end] = f"\u200e{parts[span.end]}"
    return parts


def wrapped(record: Record, rng: random.Random) -> list[str]:
    lines = textwrap.wrap(record.text, rng.choice([40, 60, 72]), break_long_words=False, break_on_hyphens=False)
    text = "\n".join(lines)
    return [*(text if len(text) == len(record.text) else record.text), ""]


CHANGES: dict[str, Change] = {
    "clean": lambda record, _: [*record.text, ""],
    "footnotes": footnotes,
    "invisible marks": invisible_marks,
    "wrapped": wrapped,
    "capitals": lambda record, _: [*map(str.upper, record.text), ""],
}


def micro_f1(extractor: cfie_jax.Extractor, records: Sequence[Record], change: Change) -> float:
    rng, right, total = random.Random(0), 0, 0
    changed = [change(record, rng) for record in records]
    for record, parts, found in zip(records, changed, extractor(map("".join, changed)), strict=True):
        gold = {(len("".join(parts[: s.start])), len("".join(parts[: s.end])), s.label) for s in record.spans}
        right += len(gold & {(span.start, span.end, span.label) for span in found.spans})
        total += len(gold) + len(found.spans)
    return round(200 * right / total, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", help="the names of the measurements, such as wnut17 or gum-500")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--recipe", type=Path, default=Path("runs/recipe"), help="the workdir of benchmarks.recipe")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags, scores = parser.parse_args(), {}
    for name in flags.corpora:
        run = flags.recipe / (name if name[-1] == "0" else f"{name}-whole") / "systems/best/seed0"
        extractor, records = cfie_jax.load(run), cfie_jax.read(run / f"learnt_from/{flags.split}.jsonl.gz", "ner")
        scores[name] = {title: micro_f1(extractor, records, change) for title, change in CHANGES.items()}
    command = f"python -m benchmarks.real_text {' '.join(flags.corpora)} --split {flags.split}"
    if flags.json:
        write_json(flags.json, {"format": 1, "command": command, "machine": machine("spacy"), "micro_f1": scores})
    print(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
