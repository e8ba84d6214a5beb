"""The page on which generated records are reviewed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from cfie_jax.corpus.records import Record
from cfie_jax.reporting.pages import render

MAX_ROWS = 5000
CONTEXT = 30
"""The words shown on each side of an edit or an argument."""


def review_page(records: Sequence[Record], steps: Mapping[str, Mapping[str, int]]) -> bytes:
    shown = records[:: max(1, math.ceil(len(records) / MAX_ROWS))]
    return render("counterfactuals.html", rows=list(map(_row, shown)), total=len(records), steps=steps)


def _row(record: Record) -> dict[str, Any]:
    source, args = record.extra["source"], record.extra["source_args"]
    words = [[("", token)] for token in source["tokens"]]
    for number, index in enumerate(args, 1):
        for at in range(source["spans"][index]["token_start"], source["spans"][index]["token_end"]):
            words[at] = [(f"arg{number}", source["tokens"][at])]
    for edit in record.extra["edits"]:
        start, end = edit["token_start"], edit["token_end"]
        words[start:end] = [[("del", token)] for token in source["tokens"][start:end]]
        added = [("ins", token) for token in edit["tokens"]]
        words[max(0, end - 1)] = words[end - 1] + added if end else added + words[0]
    near = {at + step for at, word in enumerate(words) if word[0][0] for step in range(-CONTEXT, CONTEXT + 1)}
    parts = []
    for at, word in enumerate(words):
        if at in near:
            parts += word
        elif at - 1 in near or at == 0:
            parts.append(("", "…"))
    labels = [relation["label"] for relation in source["relations"] if relation["args"] == args]
    return {
        "id": record.id,
        "generator": record.extra["generator"],
        "donor": record.extra["donor_id"] or "",
        "before": ", ".join(labels) or "(unrelated)",
        "after": record.relations[0].label,
        "parts": parts,
    }
