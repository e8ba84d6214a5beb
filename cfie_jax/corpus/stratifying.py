"""Splitting a corpus by document, so that rare labels are on every side wherever they can be."""

import dataclasses
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from cfie_jax.corpus.records import Record, labels_of
from cfie_jax.files import digest
from cfie_jax.messages import CfieError, warn

_FEW_DOCUMENTS = 5


def stratified(records: Sequence[Record], shares: Mapping[str, float], task: str) -> dict[str, list[Record]]:
    """`train`, and a split for each share, in the same way for every seed.

    The labels are dealt from the rarest up. A label's first documents go to train and then to each other split
    that lacks it, and the rest to whichever is furthest below its share.
    """
    records, groups = _grouped(records, len(shares) + 1)
    wanted = {"train": 1 - sum(shares.values()), **shares}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for group, record in zip(groups, records, strict=True):
        counts[group].update(labels_of(record, task))
    holders: dict[str, list[str]] = defaultdict(list)
    for group in sorted(counts, key=digest):
        for label in counts[group] or [""]:
            holders[label].append(group)

    sides: dict[str, str] = {}
    held: dict[str, Counter[str]] = {name: Counter() for name in wanted}
    for label in sorted(holders, key=lambda label: (not label, len(holders[label]), label)):
        for group in (each for each in holders[label] if each not in sides):
            # Half a document's head start keeps the larger splits from waiting for the smaller ones.
            lacking = {name: (bool(held[name][label]), (held[name][label] + 0.5) / wanted[name]) for name in wanted}
            sides[group] = min(wanted, key=lacking.__getitem__)
            held[sides[group]].update(counts[group] or [""])
    for name in (name for name in shares if not any(label for label in held[name])):
        spare = [group for group, side in sides.items() if side == "train" and counts[group]]
        if len(spare) > 1:
            sides[spare[-1]] = name
    return {
        name: [each for each, group in zip(records, groups, strict=True) if sides[group] == name] for name in wanted
    }


def _grouped(records: Sequence[Record], sides: int) -> tuple[Sequence[Record], list[str]]:
    """The records, and what keeps each together with others: its document, or its text where it has none."""
    groups = [record.doc_id or record.text for record in records]
    if (documents := len(set(groups))) < _FEW_DOCUMENTS:
        records = [piece for record in records for piece in _passages(record)]
        groups = [record.text for record in records]
        if len(set(groups)) > documents:
            warn(f"The data has {documents} document(s), so it is split by sentence. Scores will be too hopeful.")
    if len(set(groups)) < sides:
        raise CfieError(f"The data has {len(set(groups))} text(s), too few to split. Add more, or give data.dev.")
    return records, groups


def _passages(record: Record) -> list[Record]:
    """A raw text cut at line ends and full stops, but never through a span or a relation."""
    if record.tokens or record.sentence_starts:
        return [record]
    tied = [[span] for span in record.spans] + [[record.spans[at] for at in each.args] for each in record.relations]
    cuts = {match.end() for match in re.finditer(r"\n\s*|[.!?]\s+(?=[A-Z])", record.text)}
    for spans in tied:
        cuts -= set(range(min(each.start for each in spans) + 1, max(each.end for each in spans)))
    pieces = []
    for start, end in itertools.pairwise(sorted({0, *cuts, len(record.text)})):
        own = {at: span for at, span in enumerate(record.spans) if start <= span.start < end}
        places = {at: place for place, at in enumerate(own)}
        piece = dataclasses.replace(
            record,
            id=f"{record.id}:{start}",
            text=record.text[start:end],
            spans=[dataclasses.replace(span, start=span.start - start, end=span.end - start) for span in own.values()],
            relations=[
                dataclasses.replace(each, args=tuple(places[at] for at in each.args))
                for each in record.relations
                if each.args[0] in own
            ],
        )
        pieces += [piece] if piece.text.strip() else []
    return pieces
