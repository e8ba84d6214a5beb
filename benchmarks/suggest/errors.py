"""Errors planted in a sample of ATIS, and how many of them `cfie suggest` lists first."""

import dataclasses
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import Record, Span, spans_on_tokens, write_records
from cfie_jax.corpus.splits.loading import load_splits, sample
from cfie_jax.corpus.splits.overlap import text_key

SENTENCES, EACH_KIND = 1000, 25
KINDS = ("wrong_label", "wrong_bounds", "missing", "spurious")
DEPTHS = (25, 50, 100)


class Planted(NamedTuple):
    kind: str
    start: int
    end: int


def spoiled(record: Record, kind: str, labels: Sequence[str], rng: np.random.Generator) -> tuple[Record, Span] | None:
    """Returns the record with one error, and the span concerned; or None if it has no room for that kind.

    A new label is drawn from `labels`. Wrong bounds take in a neighbouring word, and a spurious span is any free word.
    """
    spans = [(*span.token_range, span.label, None) for span in record.spans]
    free = sorted(set(range(len(record.tokens))) - {at for start, end, *_ in spans for at in range(start, end)})
    if not spans or not free:
        return None
    old = spans[rng.integers(len(spans))]
    start, end, label, _ = old
    options = {
        "wrong_label": [(start, end, other, None) for other in labels if other != label],
        "wrong_bounds": [(min(start, at), max(end, at + 1), label, None) for at in (start - 1, end) if at in free],
        "missing": [old],
        "spurious": [(at, at + 1, labels[int(rng.integers(len(labels)))], None) for at in free],
    }[kind]
    if not options:
        return None
    new = options[rng.integers(len(options))]
    kept = [span for span in spans if span != old or kind == "spurious"] + [new] * (kind != "missing")
    changed = dataclasses.replace(record, spans=spans_on_tokens(record.text, record.tokens, kept))
    return changed, spans_on_tokens(record.text, record.tokens, [new])[0]


def plant(records: Sequence[Record], each_kind: int, seed: int) -> tuple[list[Record], dict[str, Planted]]:
    """Returns the records with errors in some, one in each, and those errors by the record's id."""
    rng, result, planted = np.random.default_rng(seed), list(records), {}
    labels, waiting = [span.label for record in records for span in record.spans], list(KINDS * each_kind)
    for index in rng.permutation(len(records)):
        if waiting and (made := spoiled(records[index], waiting[-1], labels, rng)):
            result[index], span = made
            planted[records[index].id] = Planted(waiting.pop(), span.start, span.end)
    return result, planted


def is_hit(line: dict[str, Any], planted: dict[str, Planted]) -> bool:
    """Returns whether the text's strongest doubt is about the words of a planted error."""
    error, doubt = planted.get(line["id"]), line["doubts"][0]
    places = [doubt[side] for side in ("annotated", "predicted") if side in doubt]
    return error is not None and any(each["start"] < error.end and error.start < each["end"] for each in places)


def measure(seed: int, precision: str, workdir: Path) -> dict[str, Any]:
    """Trains the config `ner:frozen` on the spoiled sample, and runs `cfie suggest` on the same file."""
    distinct = {text_key(each.text): each for each in load_splits(resolve("atis:authors"))["train"]}
    clean = [
        Record(str(number), each.text, each.tokens, each.spans)
        for number, each in enumerate(sample(list(distinct.values()), SENTENCES))
    ]
    records, planted = plant(clean, EACH_KIND, seed)
    workdir.mkdir(parents=True, exist_ok=True)
    data, run, listed = workdir / "spoiled.jsonl", workdir / "run", workdir / "doubts.jsonl"
    write_records(data, records)
    settings = {"seed": seed, "data.train": data, "data.test_share": 0, "model.bert_precision": precision}
    settings |= {"train.min_epoch_steps": 0, "train.buckets": 2, "rules.tried": "plain,x_and_s", "mask.scope": "none"}
    _cfie("--config", "ner:frozen", "--workdir", run, *(f"--config.{key}={value}" for key, value in settings.items()))
    _cfie("suggest", "--model", run, "--input", data, "--count", max(DEPTHS), "--output", listed)
    lines = [json.loads(line) for line in listed.read_text(encoding="utf-8").splitlines()]
    hits = [line for line in lines if is_hit(line, planted)]
    return {
        "sentences": len(records),
        "spans": sum(len(record.spans) for record in clean),
        "planted": dict.fromkeys(KINDS, EACH_KIND),
        "precision": {depth: sum(is_hit(line, planted) for line in lines[:depth]) / depth for depth in DEPTHS},
        "found": {kind: sum(planted[line["id"]].kind == kind for line in hits) for kind in KINDS},
        "found_with_their_kind": sum(line["doubts"][0]["kind"] == planted[line["id"]].kind for line in hits),
    }


def _cfie(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "cfie_jax.main", *map(str, arguments)], check=True, stdout=sys.stderr)
