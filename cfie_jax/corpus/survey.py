"""What `check` finds in a corpus: its labels, its lengths, and what is likely to be a mistake."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from cfie_jax.corpus.records import Record, Span, finds_links, finds_spans, labels_in, layer_name, layers_of
from cfie_jax.corpus.splits.overlap import text_key
from cfie_jax.corpus.splits.recurring import sentence_keys
from cfie_jax.support.messages import some

RARE = 5
"""With up to this many examples a label is rare, however small the corpus."""
_OVERLAPPING = (
    "Spans that overlap another (a tagger learns only the longer; if 3% or more of the training spans overlap a "
    "longer one, training switches to a span model, which learns both)"
)


@dataclass(frozen=True)
class Labels:
    """The labels of one kind: those of spans, or of the links between them."""

    title: str
    counts: dict[str, Counter[str]]
    """Each split's labels. The first split is the one that would be trained on."""
    limits: tuple[int, int]


@dataclass(frozen=True)
class Survey:
    labels: list[Labels]
    records: dict[str, int]
    lengths: dict[str, list[int]]
    """Each split's sentence lengths, in rising order."""
    findings: list[str]


def group_limits(counts: Iterable[int]) -> tuple[int, int]:
    """Returns the largest count of a Few label and the least of a Many one: thirds of their range on a log scale."""
    seen = [count for count in counts if count] or [1]
    least, most = min(seen), max(seen)
    if most < 2 * least:  # Nothing is rare beside the rest.
        return least - 1, most + 1
    few = round(least * (most / least) ** (1 / 3))
    return few, max(few + 1, round(least * (most / least) ** (2 / 3)))


def case_variants(labels: Iterable[str]) -> list[str]:
    """Sets of labels that differ only in case, spaces, hyphens or underscores."""
    alike = defaultdict(list)
    for label in sorted(set(labels)):
        alike[re.sub(r"[\s_-]+", " ", label.casefold())].append(label)
    return [" / ".join(spellings) for spellings in alike.values() if len(spellings) > 1]


def survey(splits: Mapping[str, Sequence[Record]], task: str) -> Survey:
    """Counts the labels and lengths, and looks for likely mistakes. The records must have tokens."""
    layers, labels = layers_of(task), []
    found: dict[str, list[str]] = {}
    for layer in layers:
        counts = {
            name: Counter(label for each in split for label in labels_in(each, layer)) for name, split in splits.items()
        }
        title = f"{layer_name(layer, task).removesuffix('s').capitalize()} labels" if len(layers) > 1 else "Labels"
        labels.append(Labels(title, counts, group_limits(next(iter(counts.values())).values())))
        found |= _label_findings(labels[-1])
    for name, records in splits.items():
        found |= {f"{what} in {name}": ids for what, ids in _faults(records, task).items()}
    sentences = {name: [(each, sentence_keys(each)) for each in records] for name, records in splits.items()}
    for name, keyed in sentences.items():
        holders = Counter(key for keys in {_words(each): set(keys) for each, keys in keyed}.values() for key in keys)
        found[f"Leakage, if split: records of {name} with a sentence that another text there has too"] = [
            each.id for each, keys in keyed if len(splits) == 1 and any(holders[key] > 1 for key in keys)
        ]
    for (one, ours), (other, theirs) in combinations(splits.items(), 2):
        texts, documents = set(map(_words, ours)), {record.doc_id for record in ours} - {None}
        found[f"Leakage: records of {other} whose text is in {one}"] = [
            each.id for each in theirs if _words(each) in texts
        ]
        known = {key for _, keys in sentences[one] for key in keys}
        found[f"Leakage: records of {other} with a sentence of another text in {one}"] = [
            each.id for each, keys in sentences[other] if _words(each) not in texts and not known.isdisjoint(keys)
        ]
        found[f"Leakage: documents in both {one} and {other}"] = sorted(
            {each.doc_id for each in theirs if each.doc_id in documents and each.doc_id}
        )
    return Survey(
        labels,
        {name: len(split) for name, split in splits.items()},
        {
            name: sorted(end - start for each in split for start, end in each.sentences())
            for name, split in splits.items()
        },
        [f"{what} ({len(items)}): {some(items, 12)}" for what, items in found.items() if items],
    )


def _words(record: Record) -> str:
    return text_key(record.text)


def _label_findings(labels: Labels) -> dict[str, list[str]]:
    (first, trained), *others = labels.counts.items()
    most, title = max(labels.limits[0], RARE), labels.title
    rare = [label for label, count in trained.most_common()[::-1] if count <= most]
    every = (label for counts in labels.counts.values() for label in counts)
    found = {
        f"Rare {title.lower()}, with at most {most} in {first}": rare,
        f"{title} that differ only in case or separators": case_variants(every),
    }
    for name, counts in ((name, counts) for name, counts in others if counts):
        found[f"{title} of {name} that are unseen in {first}"] = sorted(counts.keys() - trained.keys())
        found[f"{title} of {first} that {name} lacks, and cannot score"] = sorted(trained.keys() - counts.keys())
    return found


def _faults(records: Sequence[Record], task: str) -> dict[str, list[str]]:
    seen: dict[object, object] = {}
    duplicates: list[str] = []
    conflicts: list[str] = []
    for record in (each for each in records if each.labelled):
        spans = {(span.token_range, span.label) for span in record.spans if finds_spans(task)}
        links = {
            (tuple(record.spans[at].token_range for at in each.args), each.label)
            for each in (record.relations if finds_links(task) else ())
        }
        # Where the pairs are given, a sentence that comes once for each of them is no duplicate.
        key = (_words(record), None if finds_spans(task) else frozenset(pair for pair, _ in links))
        if key in seen:
            (duplicates if seen[key] == (spans, links) else conflicts).append(record.id)
        seen.setdefault(key, (spans, links))
    found = {
        "Unlabelled records": [record.id for record in records if not record.labelled],
        "Duplicate records": duplicates,
        "Duplicate texts with other labels": conflicts,
    }
    if not finds_links(task):
        found[_OVERLAPPING] = [record.id for record in records for _ in range(_overlapping(record))]
    if finds_spans(task):
        found["Spans that cross sentences, which the model cannot learn,"] = [
            record.id for record in records for span in record.spans if _cross_sentences(record, [span])
        ]
    if finds_spans(task) and finds_links(task):
        found["Links that cross sentences"] = [
            record.id
            for record in records
            for link in record.relations
            if _cross_sentences(record, [record.spans[at] for at in link.args])
        ]
    return found


def _overlapping(record: Record) -> int:
    """Counts the spans that begin inside an earlier one."""
    count = reach = 0
    for start, end in sorted(span.token_range for span in record.spans):
        count, reach = count + (start < reach), max(reach, end)
    return count


def _cross_sentences(record: Record, spans: Sequence[Span]) -> bool:
    """Returns whether no single sentence holds all of the spans."""
    edges = [edge for span in spans for edge in span.token_range]
    starts = record.sentence_starts or [0]
    return bisect_right(starts, min(edges)) != bisect_right(starts, max(edges) - 1)
