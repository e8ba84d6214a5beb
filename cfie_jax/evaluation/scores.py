"""Span scores, in percent. A span is right if its boundaries and its label both are."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cfie_jax.batching.contexts import Range
from cfie_jax.batching.rows import Spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Metric, ScoreConfig
from cfie_jax.corpus.records import Record, fits_tokens
from cfie_jax.syntax.tokens import record_starts, sentence_starts

GROUPS = ("few", "medium", "many")


def percent(part: Any, whole: Any) -> Any:
    """Returns 100 * part / whole, or 0 where the whole is 0."""
    return 100 * np.asarray(part) / np.maximum(whole, 1)


def precision_recall_f1(right: Any, predicted: Any, gold: Any) -> dict[str, Any]:
    return {
        "precision": percent(right, predicted),
        "recall": percent(right, gold),
        "f1": percent(2 * right, predicted + gold),
    }


def correct_spans(predicted: Spans, gold: Spans) -> Spans:
    """Returns the predicted spans that are in the gold."""
    return predicted[is_among(predicted, gold)]


def is_among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns whether each row of non-negative integers is one of the `others`."""
    both = np.concatenate([rows, others])
    keys = np.zeros(len(both), np.int64)
    for column in both.T:
        size = int(column.max(initial=0)) + 1
        if int(keys.max(initial=0)) >= (1 << 62) // size:  # Renumbered, so that the next column fits.
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * size + column
    return np.isin(keys[: len(rows)], keys[len(rows) :])


def span_places(records: Sequence[Record]) -> Iterator[list[tuple[int, int]]]:
    """Yields the token ranges of each record's spans, counted through the corpus.

    A span that begins or ends inside a word gets an end that no prediction has.
    """
    beyond = 1 + sum(len(record.tokens) for record in records)
    for offset, record in zip(record_starts(records).tolist(), records, strict=False):
        misfits: dict[tuple[int, int], int] = {}
        places = []
        for span in record.spans:
            start, end = (offset + token for token in span.token_range)
            if not fits_tokens(record, span):
                end = beyond + misfits.setdefault((span.start, span.end), len(misfits))
            places.append((start, end))
        yield places


def inner_scores(predicted: Spans, gold: Spans) -> dict[str, Any]:
    """Returns the recall of the gold spans that lie within a longer one, if there are any."""
    ranges = np.unique(gold[:, :2] * [1, -1], axis=0) * [1, -1]  # By start, and the longest first.
    inner = gold[is_among(gold[:, :2], ranges[1:][ranges[1:, 1] <= np.maximum.accumulate(ranges[:-1, 1])])]
    found = float(percent(is_among(inner, predicted).sum(), len(inner)))
    return {"inner": {"recall": found, "support": len(inner)}} if len(inner) else {}


def _metrics(macro: Any, micro: Any) -> dict[str, Any]:
    return {"macro_f1": macro, "micro_f1": micro, "mean_f1": (macro + micro) / 2}


def figure_in(report: Mapping[str, Any], name: str) -> Any:
    """Returns a report's figure by a name such as `micro_f1`, `few.macro_f1` or `domains.news.micro_f1`."""
    part, _, key = name.rpartition(".")
    if part.startswith("domains."):
        return report["domains"][part.removeprefix("domains.")][key]
    return (report[part] if part else report)[key]


class Gold(NamedTuple):
    spans: set[tuple[Any, ...]]
    """Start, end and label, and for a link the further columns of its row."""
    starts: Sequence[int]
    """Where each sentence begins. The bootstrap draws whole ones."""
    domains: Sequence[Any]
    """Each sentence's domain, if it has one."""


class Mention(NamedTuple):
    """The words that a span, a relation or a link is about, with its label."""

    label: str
    stem: str
    """The label without any direction such as `(e2,e1)`."""
    ranges: tuple[Range, ...]
    """The span, or the arguments in their true order, in tokens that count through the corpus."""
    types: tuple[str, ...] = ()
    """The labels of a link's spans, as far as the score compares them."""
    whole_words: bool = True
    """False for gold that begins or ends inside a word, and so differs from a prediction of the same tokens."""


class Scorer:
    """Scores predictions against the gold of some records.

    Positions count tokens through the whole corpus, so a span can only match within its own sentence.
    Labels that training never saw are numbered after the model's, and are always missed. They count in the means, as
    Few labels, unless `counts_unseen` is false. Tuning leaves them out, since no choice can change them.

    Where predictions mix spans and links, the methods take what `rows` makes of them.
    """

    columns = 3
    error_kinds: tuple[str, ...] = ("wrong_label", "wrong_bounds", "wrong_bounds_and_label")
    """The ways in which a prediction may be nearly right, the nearest first. `errors` explains them."""

    def __init__(
        self, records: Sequence[Record], vocabulary: Vocabulary, config: ScoreConfig, counts_unseen: bool = True
    ) -> None:
        self.records, gold = records, self._read_gold(records)
        self.unseen = sorted({label for _, _, label, *_ in gold.spans} - set(vocabulary.labels))
        self.labels = [*vocabulary.labels, *self.unseen]
        counts, most, least = vocabulary.groups(config)
        self._trained = np.array([*counts, *[0] * len(self.unseen)])
        few, many = self._trained <= most, self._trained >= least
        self._groups = np.select([self._trained == 0, few, many], ["unseen", "few", "many"], "medium")
        self._in_means = (self._trained > 0) | counts_unseen
        self._members = {"few": few | (self._trained == 0), **{name: self._groups == name for name in GROUPS[1:]}}
        self._with_pooled = config.pooled
        self._draws: dict[int, np.ndarray] = {}

        numbers = {label: number for number, label in enumerate(self.labels)}
        spans = sorted((start, end, numbers[label], *others) for start, end, label, *others in gold.spans)
        self.gold, self._sentence_starts = np.array(spans, np.int64).reshape(-1, self.columns), np.array(gold.starts)
        domains = np.array([domain if isinstance(domain, str) else "" for domain in gold.domains])
        self._domains = {name: domains == name for name in np.unique(domains).tolist() if name}

    def _read_gold(self, records: Sequence[Record]) -> Gold:
        spans = {
            (*place, span.label)
            for record, places in zip(records, span_places(records), strict=True)
            for span, place in zip(record.spans, places, strict=True)
        }
        starts = sentence_starts(records)
        return Gold(spans, starts, [record.extra.get("domain") for record in records for _ in record.sentences()])

    def mention(self, row: Sequence[int]) -> Mention:
        """Reads one row, of the gold or of the predictions."""
        place, label = (row[0], row[1]), self.labels[row[2]]
        return Mention(label, label, (self._true_ranges.get(place, place),), (), place not in self._true_ranges)

    @cached_property
    def _true_ranges(self) -> dict[Range, Range]:
        """The tokens of each span to which `span_places` gives an end that no prediction has."""
        records, offsets = self.records, record_starts(self.records).tolist()
        return {
            place: true
            for offset, record, places in zip(offsets, records, span_places(records), strict=False)
            for span, place in zip(record.spans, places, strict=True)
            if (true := (offset + span.token_range[0], offset + span.token_range[1])) != place
        }

    def concerns(self, predicted: Spans) -> np.ndarray:
        """Marks the predictions that this scorer judges."""
        return np.ones(len(predicted), bool)

    def rows(self, predicted: Spans) -> Spans:
        """Returns those predictions in the form of `gold`."""
        return predicted

    @property
    def answers(self) -> Spans:
        """The gold in the form of the predictions."""
        return self.gold

    @property
    def of_spans(self) -> "Scorer":
        """The scorer of all that is predicted apart from links."""
        return self

    @property
    def parts(self) -> dict[str, "Scorer"]:
        """Further scorers of the same predictions, by their keys in metrics.json."""
        return {}

    def metric(self, predicted: Spans, name: Metric) -> float:
        right, proposed, _ = self._counts(predicted, self.gold)
        return self.metric_of_counts(right, proposed, np.zeros(0), name)

    def label_counts(self, predicted: Spans) -> np.ndarray:
        """Returns what `metric_of_counts` takes, as [3, the model's labels]."""
        kinds = (
            correct_spans(predicted, self.gold),
            predicted,
            predicted[is_among(predicted[:, :2], self.gold[:, :2])],
        )
        return np.stack([np.bincount(spans[:, 2], minlength=len(self.labels) - len(self.unseen)) for spans in kinds])

    def metric_of_counts(self, right: np.ndarray, predicted: np.ndarray, placed: np.ndarray, name: Metric) -> float:
        """Returns a metric from each label's counts of right spans, predicted spans, and those with gold bounds."""
        padded = (np.pad(row, (0, len(self.labels) - len(row))) for row in (right, predicted))
        counts = np.stack([*padded, np.bincount(self.gold[:, 2], minlength=len(self.labels))])
        summary = self._summary(counts, self._trained > 0)
        return _metrics(summary["macro_f1"] or 0.0, summary["micro_f1"])[name]

    def resampled(self, predicted: Spans, draws: int) -> dict[str, np.ndarray]:
        """Returns each metric on bootstrap draws of the sentences. The draws are fixed, so systems are paired."""
        right, proposed, gold = self._drawn_counts(predicted, draws)
        f1, scored = percent(2 * right, proposed + gold), (gold > 0) & self._in_means
        macro, few = (
            (f1 * kept).sum(1) / np.maximum(kept.sum(1), 1) for kept in (scored, scored & self._members["few"])
        )
        return _metrics(macro, percent(2 * right.sum(1), (proposed + gold).sum(1))) | {"few.macro_f1": few}

    def mended(self, predicted: Spans, other: Spans) -> int:
        """Returns how many mistakes of `other` are not made in `predicted`: misses, or false alarms if more."""
        found, dropped = ~is_among(predicted, other), ~is_among(other, predicted)
        return int(max(is_among(predicted[found], self.gold).sum(), (~is_among(other[dropped], self.gold)).sum()))

    def label_intervals(self, predicted: Spans, draws: int) -> dict[str, tuple[float, float]]:
        """Returns a 95% bootstrap interval for each gold label's F1, over the draws that have the label."""
        right, proposed, gold = self._drawn_counts(predicted, draws)
        f1 = percent(2 * right, proposed + gold)
        return {
            label: tuple(np.percentile(f1[drawn, number], [2.5, 97.5]).tolist())
            for number, label in enumerate(self.labels)
            if (drawn := gold[:, number] > 0).any()
        }

    def resampled_domains(self, predicted: Spans, draws: int) -> dict[str, np.ndarray]:
        """Returns each domain's micro-F1 on the draws of `resampled`."""
        weights, (right, proposed, gold) = self._draw_weights(draws), self._sentence_counts(predicted)
        return {
            f"domains.{domain}.micro_f1": percent(weights @ (2 * right * mask), weights @ ((proposed + gold) * mask))
            for domain, mask in self._domains.items()
        }

    def summary(self, predicted: Spans) -> dict[str, Any]:
        """Returns the micro scores and the means over labels."""
        return self._summary(self._counts(predicted, self.gold))

    def classes(self, predicted: Spans) -> dict[str, dict[str, Any]]:
        """Returns the scores and counts of every label, even one without gold or predictions."""
        counts = self._counts(predicted, self.gold)
        per_label = precision_recall_f1(*counts)
        return {
            label: {name: float(values[number]) for name, values in per_label.items()}
            | {
                "support": int(counts[2, number]),
                "predicted": int(counts[1, number]),
                "train": int(self._trained[number]),
                "group": str(self._groups[number]),
            }
            for number, label in enumerate(self.labels)
        }

    def report(self, predicted: Spans) -> dict[str, Any]:
        """Returns the scores that metrics.json holds for one rule on one split."""
        classes = {label: row for label, row in self.classes(predicted).items() if row["support"] or row["predicted"]}
        report = self.summary(predicted) | {"classes": classes}
        if self._with_pooled:
            pooled = self._counts(self._pool(predicted), self._pool(self.gold))
            report["pooled"] = self._summary(pooled * (pooled[2] > 0))
        for domain, mask in self._domains.items():
            in_domain = (spans[mask[self._sentence_of(spans)]] for spans in (predicted, self.gold))
            report.setdefault("domains", {})[domain] = self._summary(self._counts(*in_domain))
        return report

    def _draw_weights(self, draws: int) -> np.ndarray:
        """Returns how often each bootstrap draw takes each sentence, as [draws, sentences]."""
        if draws not in self._draws:
            count = len(self._sentence_starts)
            drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)
            self._draws = {draws: drawn.astype(float, order="F")}  # In this order a sparse product does not copy it.
        return self._draws[draws]

    def _drawn_counts(self, predicted: Spans, draws: int) -> np.ndarray:
        """Returns the counts of right, predicted and gold spans in each draw, as [3, draws, labels]."""
        import scipy.sparse  # It would delay the start of every prediction.

        weights, shape = self._draw_weights(draws), (len(self._sentence_starts), len(self.labels))
        cells = (
            scipy.sparse.csr_array((np.ones(len(spans)), (self._sentence_of(spans), spans[:, 2])), shape)
            for spans in (correct_spans(predicted, self.gold), predicted, self.gold)
        )
        return np.stack([weights @ counts for counts in cells])

    def _pool(self, spans: Spans) -> Spans:
        """Drops each span's sentence and keeps its place within it, as the authors' scorer does."""
        return np.unique(spans - self._sentence_starts[self._sentence_of(spans), None].astype(int) * [1, 1, 0], axis=0)

    def _sentence_of(self, spans: Spans) -> np.ndarray:
        return np.searchsorted(self._sentence_starts, spans[:, 0], side="right") - 1

    def _sentence_counts(self, predicted: Spans) -> list[np.ndarray]:
        """Returns the counts of right, predicted and gold spans in each sentence."""
        kinds = (correct_spans(predicted, self.gold), predicted, self.gold)
        return [np.bincount(self._sentence_of(spans), minlength=len(self._sentence_starts)) for spans in kinds]

    def _counts(self, predicted: Spans, gold: Spans) -> np.ndarray:
        """Returns the counts of right, predicted and gold spans, as [3, labels]."""
        kinds = (correct_spans(predicted, gold), predicted, gold)
        return np.stack([np.bincount(spans[:, 2], minlength=len(self.labels)) for spans in kinds])

    def _summary(self, counts: np.ndarray, counted: np.ndarray | None = None) -> dict[str, Any]:
        """Returns the micro scores over every span, and the means over the gold's labels, or over those `counted`."""
        per_label = precision_recall_f1(*counts)
        scored = (counts[2] > 0) & (self._in_means if counted is None else counted)

        def means(chosen: np.ndarray) -> dict[str, Any]:
            names = {"mean_precision": "precision", "mean_recall": "recall", "macro_f1": "f1"}
            types = int(chosen.sum())
            figures = {key: float(per_label[name][chosen].mean()) if types else None for key, name in names.items()}
            return figures | {"types": types, "mentions": int(counts[2, chosen].sum())}

        micro = {f"micro_{name}": float(value) for name, value in precision_recall_f1(*counts.sum(1)).items()}
        return micro | means(scored) | {group: means(scored & self._members[group]) for group in GROUPS}
