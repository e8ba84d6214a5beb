"""The splitter: it deals documents to train, dev and test, or to folds, in the same way for every seed and task."""

import dataclasses
import itertools
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cfie_jax.corpus.records import Record, labels_of
from cfie_jax.corpus.splits.overlap import PASSAGE_END, text_key
from cfie_jax.support.files import digest
from cfie_jax.support.messages import CfieError, warn

_FEW_DOCUMENTS = 5

Sides = dict[str, str]
"""The split of each group of records."""


class Item(NamedTuple):
    """A record, and the reading of it whose spans and relations guide the split."""

    record: Record
    guide: Record


def split(
    items: Sequence[Item], shares: Mapping[str, float], spread_labels: bool, balanced: bool = True
) -> dict[str, list[Item]]:
    """Returns the items of each split. The shares add up to 1, and the first split takes what no other has room for.

    Documents stay whole, and their copies with them. With `spread_labels`, rare labels go to every split where they
    can; without it there must be two splits. Without `balanced`, neither copies nor sizes are looked at.
    """
    groups = _groups(items, balanced)
    if spread_labels and (documents := len(set(groups))) < _FEW_DOCUMENTS:
        items = [piece for item in items for piece in _passages(item)]
        groups = _groups([Item(dataclasses.replace(record, doc_id=None), guide) for record, guide in items], balanced)
        if len(set(groups)) > documents:
            warn(f"The data has {documents} document(s), so it is split by sentence. Scores will be too hopeful.")
    if (count := len(set(groups))) < len(shares):
        raise CfieError(f"The data has {count} distinct document(s), too few to split. Add more, or give data.dev.")

    labels, sizes = _labels_by_group(groups, [guide for _, guide in items]), Counter[str]()
    for group, (_, guide) in zip(groups, items, strict=True):
        sizes[group] += len(guide.text)
    sides = _by_label(labels, shares) if spread_labels else _by_hash(list(labels), shares)
    if balanced:
        _balance(sides, sizes, labels, shares)
    return {name: [item for item, group in zip(items, groups, strict=True) if sides[group] == name] for name in shares}


def deal_folds(records: Sequence[Record], count: int) -> list[int] | None:
    """Returns each record's fold, with every label spread over the folds. None if the folds would be very uneven.

    Documents stay whole if they can. Otherwise only the copies of a text stay together.
    """
    shares = {str(fold): 1 / count for fold in range(count)}
    for groups in (_groups([Item(each, each) for each in records], True), [text_key(each.text) for each in records]):
        sides, sizes = _by_label(_labels_by_group(groups, records), shares), [0] * count
        folds = [int(sides[group]) for group in groups]
        for fold, record in zip(folds, records, strict=True):
            sizes[fold] += len(record.text)
        if min(sizes) > 0 and max(sizes) <= min(2 / count, 2 / 3) * sum(sizes):
            return folds
    return None


def _labels_by_group(groups: Sequence[str], records: Sequence[Record]) -> dict[str, Counter[str]]:
    """Counts each group's span and relation labels. The groups come in the order of their hashes."""
    labels: dict[str, Counter[str]] = {group: Counter() for group in sorted(set(groups), key=digest)}
    for group, record in zip(groups, records, strict=True):
        labels[group].update(labels_of(record, "joint"))
    return labels


def _groups(items: Sequence[Item], joins_copies: bool) -> list[str]:
    """Returns what keeps each record together with others: its document, or its text where it has none.

    A document is a copy of a longer one if that has half of its text. Sharing "Thanks." does not make it one.
    """
    documents = [record.doc_id or record.text for record, _ in items]
    texts: dict[str, set[str]] = defaultdict(set)
    for document, (record, _) in zip(documents, items, strict=True):
        texts[document].add(text_key(record.text) if joins_copies else document)
    original: dict[str, str] = {}
    owners: dict[str, str] = {}
    for document in sorted(texts, key=lambda each: (-sum(map(len, texts[each])), each)):
        shared: Counter[str] = Counter()
        for text in sorted(each for each in texts[document] if each in owners):
            shared[owners[text]] += len(text)
        [(other, size)] = shared.most_common(1) or [(document, 0)]
        original[document] = other if 2 * size >= sum(map(len, texts[document])) else document
        for text in texts[document]:
            owners.setdefault(text, original[document])
    return [original[document] for document in documents]


def _by_hash(groups: Sequence[str], shares: Mapping[str, float]) -> Sides:
    rest, held = shares
    count = min(max(1, round(shares[held] * len(groups))), len(groups) - 1)
    return {group: held if place < count else rest for place, group in enumerate(groups)}


def _by_label(labels: Mapping[str, Counter[str]], shares: Mapping[str, float]) -> Sides:
    """Deals the documents by their labels, from the rarest up.

    A label's first documents go to each split that lacks it, and the rest to whichever is furthest below its share.
    """
    holders: dict[str, list[str]] = defaultdict(list)
    for group, counts in labels.items():
        for label in counts or [""]:
            holders[label].append(group)
    sides: Sides = {}
    held: dict[str, Counter[str]] = {name: Counter() for name in shares}
    for label in sorted(holders, key=lambda label: (not label, len(holders[label]), label)):
        for group in (each for each in holders[label] if each not in sides):
            # Half a document's head start keeps the larger splits from waiting for the smaller ones.
            lacking = {name: (bool(held[name][label]), (held[name][label] + 0.5) / shares[name]) for name in shares}
            sides[group] = min(shares, key=lacking.__getitem__)
            held[sides[group]].update(labels[group] or [""])
    first, *others = shares
    for name in (name for name in others if not any(held[name])):
        spare = [group for group, side in sides.items() if side == first and labels[group]]
        if len(spare) > 1:
            sides[spare[-1]] = name
    return sides


def _balance(
    sides: Sides, sizes: Mapping[str, int], labels: Mapping[str, Counter[str]], shares: Mapping[str, float]
) -> None:
    """Moves documents until no split has over 1.5 times its share of the text, or under half, if whole ones allow it.

    Those with common labels move first, so that a split gets something to score. A label's only document moves last.
    """
    total, filled = sum(sizes.values()) or 1, Counter(dict.fromkeys(shares, 0))
    for group, side in sides.items():
        filled[side] += sizes[group]
    first, *others = shares
    holders = Counter(label for counts in labels.values() for label in counts)
    movable = sorted(labels, key=lambda group: -min((holders[label] for label in labels[group]), default=1.5))

    def fill(name: str, more: int = 0) -> float:
        """Returns the split's size, with `more` characters, over the size that its share would give it."""
        return (filled[name] + more) / (shares[name] * total)

    def move(group: str, name: str) -> None:
        filled[sides[group]] -= sizes[group]
        filled[name] += sizes[group]
        sides[group] = name

    for name in (name for name in others if fill(name) > 1.5):
        for group in sorted(movable, key=lambda group: sizes[group] <= shares[name] * total):
            if sides[group] == name and fill(name) > 1.5:
                move(group, first)
    # The emptiest split takes the next document, so that two small ones share what there is.
    for group in movable:
        name = min(others, key=fill)
        if fill(name) < 0.5 and fill(name, sizes[group]) <= 1.5 and fill(sides[group], -sizes[group]) >= 0.5:
            move(group, name)
    for needed in ([group for group in movable if labels[group]], movable):  # A document with labels, or at least any.
        for name in shares:
            members = Counter(sides[group] for group in needed)
            spare = [group for group in needed if members[sides[group]] > 1]
            if spare and not members[name]:
                move(min(spare, key=sizes.__getitem__), name)
    if uneven := [f"{name} has {filled[name] / total:.0%}" for name in shares if not 1 / 3 <= fill(name) <= 3]:
        warn(f"The documents are so few and so unlike in size that of the text, {' and '.join(uneven)}.")


def _passages(item: Item) -> list[Item]:
    """Returns a raw text cut at line ends and full stops, but never through a span or a relation."""
    record, guide = item
    if record.tokens or record.sentence_starts:
        return [item]
    tied = [[span] for span in (*record.spans, *guide.spans)]
    tied += [[reading.spans[at] for at in each.args] for reading in item for each in reading.relations]
    cuts = {match.end() for match in PASSAGE_END.finditer(record.text)}
    for spans in tied:
        cuts -= set(range(min(each.start for each in spans) + 1, max(each.end for each in spans)))
    bounds = sorted({0, *cuts, len(record.text)})
    passages = map(Item, _parts(record, bounds), _parts(guide, bounds))
    return [passage for passage in passages if passage[0].text.strip()]


def _parts(record: Record, bounds: Sequence[int]) -> Iterator[Record]:
    """Yields the record's text between each two bounds, with the spans and relations that start there."""
    spans, relations, places = defaultdict[int, list](list), defaultdict[int, list](list), []
    for span in record.spans:
        start = bounds[bisect_right(bounds, span.start) - 1]
        places.append((start, len(spans[start])))
        spans[start].append(dataclasses.replace(span, start=span.start - start, end=span.end - start))
    for each in record.relations:
        relations[places[each.args[0]][0]].append(
            dataclasses.replace(each, args=tuple(places[at][1] for at in each.args))
        )
    for start, end in itertools.pairwise(bounds):
        own = {"id": f"{record.id}:{start}", "text": record.text[start:end]}
        yield dataclasses.replace(record, spans=spans[start], relations=relations[start], **own)  # type: ignore[arg-type]
