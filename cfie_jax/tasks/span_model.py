"""The span model's tasks: spans that may overlap, and for `joint` and `events` the links between them."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cfie_jax.batching import rows
from cfie_jax.batching.batches import concatenate_ranges
from cfie_jax.batching.contexts import Range, excerpt_of
from cfie_jax.batching.encoding import Sentences, Windows
from cfie_jax.batching.rows import Rows
from cfie_jax.batching.structure import MAX_WIDTH, Links, SpanShapes, argument_types_of, flat_spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.batching.windows import in_windows, windows_of
from cfie_jax.config.schema import Config
from cfie_jax.corpus.pair_lists import negative_label
from cfie_jax.corpus.records import Record
from cfie_jax.effects import Rule
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.link_scores import LinkScorer
from cfie_jax.evaluation.predictions import with_links
from cfie_jax.evaluation.scores import Scorer, is_among
from cfie_jax.support.messages import CfieError, some, warn
from cfie_jax.syntax.tokens import Tokens, record_starts, sentence_starts
from cfie_jax.tasks.protocol import Excerpt, FindSpans, Subject
from cfie_jax.tasks.tagger import TaggerTask

OVERLAP_THAT_MATTERS = 0.03
"""`model.span_model=auto` chooses the span model where a tagger would lose this share of the training spans."""
LONG_SPAN, LONG_THAT_MATTERS = 4, 0.1
"""On a frozen encoder it also does so where this share has so many tokens or more, as it finds their bounds better."""


def hidden_share(records: Sequence[Record]) -> float:
    """Returns the share of the spans that a tagger cannot learn, since they overlap others."""
    by_record = [{(*span.token_range, span.label) for span in record.spans} for record in records]
    return sum(len(spans) - len(flat_spans(spans)) for spans in by_record) / max(1, sum(map(len, by_record)))


def has_long_spans(records: Sequence[Record]) -> bool:
    """Returns whether many spans are long, and yet hardly any is too wide for the span model."""
    widths = np.array([len(range(*span.token_range)) for record in records for span in record.spans] or [1])
    return bool((widths >= LONG_SPAN).mean() >= LONG_THAT_MATTERS and (widths > MAX_WIDTH).mean() < 0.005)


class SpanModelTask(TaggerTask):
    """Entities or triggers that may nest, overlap and have several labels."""

    runner_up_shifts = (-6.0,)
    allows_overlap = True

    @staticmethod
    def learn_vocabulary(records: Sequence[Record], config: Config) -> Vocabulary:
        shapes = SpanShapes.learn(records, config.model.span_width, ())
        return dataclasses.replace(Vocabulary.build(records, config.model), shapes=shapes)

    def grown(self, vocabulary: Vocabulary) -> Vocabulary:
        shapes, links, model = vocabulary.shapes, vocabulary.links, self.config.model
        if shapes and model.span_width:
            shapes = dataclasses.replace(shapes, width=model.span_width)
        if links and model.link_reach is not None:
            links = dataclasses.replace(links, reach=model.link_reach)
        return dataclasses.replace(vocabulary, shapes=shapes, links=links)

    @property
    def width(self) -> int:
        assert self.vocabulary.shapes is not None
        return self.vocabulary.shapes.width

    def _windows(self, records: Sequence[Record]) -> Windows:
        return windows_of(np.array(sentence_starts(records), int), record_starts(records), self.vocabulary.reach)

    def inputs(self, records: Sequence[Record], tokens: Tokens | None = None) -> Sentences:
        corpus, reach = super().inputs(records, tokens), self.vocabulary.reach
        text_starts = tokens.text_starts if tokens else record_starts(records)
        return in_windows(corpus, windows_of(corpus.starts, text_starts, reach)) if reach else corpus

    def owners(self, records: Sequence[Record]) -> np.ndarray:
        return np.searchsorted(record_starts(records), self._windows(records).starts, side="right") - 1

    def describe(self, train: Sequence[Record]) -> list[str]:
        notes = [f"A link's ends may be {self.vocabulary.reach} sentence(s) apart."] * bool(self.vocabulary.reach)
        if self.config.model.span_model == "auto" and self.vocabulary.links is None:
            reason = (
                f"a tagger could not learn the {hidden_share(train):.0%} of the training spans that overlap another"
            )
            reason = reason if hidden_share(train) >= OVERLAP_THAT_MATTERS else "many spans are long"
            notes.append(f"Using the span model, since {reason}. For a tagger, set model.span_model=never.")
        notes.append(f"Spans may have up to {self.width} tokens.")
        for kind, counts in self._lost(train, None).items():
            if counts["too_wide"] or counts["across_sentences"]:
                notes.append(
                    f"Of {counts['gold']:,} training {kind}, {counts['too_wide']:,} are lost to that width and "
                    f"{counts['across_sentences']:,} for crossing sentences."
                )
        return notes

    def training_set(self, records: Sequence[Record]) -> tuple[Sentences, np.ndarray]:
        sentences, gold = self.encode(records), rows.rows_of(records, self.vocabulary)
        lost = np.any(list(rows.beyond_bounds(gold, sentences.places, self.width).values()), axis=0)
        return sentences, rows.by_window(gold[~lost], sentences.places)

    def runners_up(self, rule: Rule) -> list[Rule]:
        return [
            dataclasses.replace(rule, offset=rule.offset + shift, link_offset=rule.link_offset + shift)
            for shift in self.runner_up_shifts
        ]

    def gather(self, decoded: Iterable[tuple[Rows, np.ndarray]]) -> Candidates:
        (chosen, _), *others = found = list(decoded)
        every, scores = found[-1]
        return Candidates(every, scores, is_among(every, chosen) if others else np.ones(len(every), bool))

    def lost(self, records: Sequence[Record], candidates: Candidates) -> dict[str, Any]:
        return {"lost": self._lost(records, candidates.considered)}

    def single_input(self, record: Record, spans: Sequence[int]) -> tuple[Excerpt, Sentences, slice]:
        ranges: list[Range] = [record.spans[index].token_range for index in spans]
        first, last = min(ranges)[0], max(end for _, end in ranges)
        if sum(first < start < last for start in record.sentence_starts or ()) > self.vocabulary.reach:
            raise CfieError("--args names words of different sentences, further apart than this model's links may be.")
        if (widest := max(end - start for start, end in ranges)) > self.width:
            raise CfieError(f"--args names {widest} tokens, and this model's spans have up to {self.width}.")
        context, focus = excerpt_of(dataclasses.replace(record, spans=(), relations=()), ranges)
        return Excerpt.of(context, focus), self.encode([context]), slice(*focus[0])

    def _lost(self, records: Sequence[Record], considered: Rows | None) -> dict[str, dict[str, int]]:
        """Counts the gold spans and links, and those that each bound puts out of reach."""
        gold = rows.rows_of(records, self.vocabulary)
        reasons = rows.beyond_bounds(gold, self._windows(records), self.width)
        if considered is not None:
            reasons["not_in_top"] = ~is_among(gold[:, rows.BOUNDS], considered) & ~np.any([*reasons.values()], axis=0)
        kinds = {"spans": ~rows.is_link(gold)} | ({"links": rows.is_link(gold)} if self.vocabulary.links else {})
        return {
            kind: {"gold": int(own.sum())} | {reason: int((own & lost).sum()) for reason, lost in reasons.items()}
            for kind, own in kinds.items()
        }


class LinkTask(SpanModelTask):
    """`joint`, entities with their relations, and `events`, triggers with their arguments."""

    @staticmethod
    def learn_vocabulary(records: Sequence[Record], config: Config) -> Vocabulary:
        negative = negative_label(records, config.data) if config.task == "joint" else None
        arguments = argument_types_of(records, negative) if config.task == "events" else []
        vocabulary = Vocabulary.build(records, config.model).with_last(arguments)
        return dataclasses.replace(
            vocabulary,
            shapes=SpanShapes.learn(records, config.model.span_width, arguments),
            links=Links.learn(records, negative, vocabulary.labels, len(arguments), config.model.link_reach),
        )

    @property
    def arity(self) -> int:
        return 2

    @property
    def scored(self) -> Vocabulary:
        return self.vocabulary.of_links()

    @property
    def labels_by_kind(self) -> dict[str, Vocabulary]:
        spans, links = ("trigger", "argument") if self.config.task == "events" else ("span", "relation")
        return {spans: self.vocabulary.of_spans(), links: self.vocabulary.of_links()}

    def describe(self, train: Sequence[Record]) -> list[str]:
        negative = self.vocabulary.links and self.vocabulary.links.negative
        note = f"The label {negative} counts as no relation. To learn it, set data.negative_label= to nothing."
        return super().describe(train) + [note] * bool(negative)

    def coherent(self, candidates: Candidates) -> Candidates:
        """A link scores no more than its spans, so that no threshold keeps it without them."""
        found, scores, links = candidates.spans, candidates.scores.copy(), rows.is_link(candidates.spans)
        of_span = dict(zip(map(tuple, found[~links, : rows.TYPE].tolist()), scores[~links].tolist(), strict=True))
        for end in rows.LINKED_SPANS:
            scores[links] = np.minimum(
                scores[links], [of_span.get(tuple(each), 1) for each in found[links][:, end].tolist()]
            )
        return candidates._replace(scores=scores)

    def with_predictions(
        self, records: Sequence[Record], predicted: Rows, scores: Sequence[float], tokens: Tokens | None = None
    ) -> list[Record]:
        answers = with_links(records, predicted, self.vocabulary, scores, tokens)
        if full := [record.id for record in answers if self._fills_its_bound(record)]:
            warn(f"A sentence has as many links as it may, so some may be missing: record {some(full)}. Split it.")
        return answers

    def _fills_its_bound(self, record: Record) -> bool:
        bound = self.vocabulary.bounds(self.config.model)[1]
        if len(record.relations) < bound.most(1):
            return False
        pairs = np.array([*{tuple(record.spans[at].token_range for at in link.args) for link in record.relations}])
        starts, _, ends = self._windows([record])
        held = np.searchsorted(starts, pairs.min((1, 2)), side="right") - np.searchsorted(ends, pairs.max((1, 2)))
        _, windows = concatenate_ranges(np.searchsorted(ends, pairs.max((1, 2))), np.maximum(held, 0))
        return any(count >= bound.most(ends[at] - starts[at]) for at, count in Counter(windows.tolist()).items())

    def predictions_in(self, predicted: Sequence[Record], gold: Sequence[Record]) -> Rows:
        return self.scorer(gold).rows(rows.rows_of(predicted, self.vocabulary))

    def scorer(self, records: Sequence[Record]) -> Scorer:
        config = self.config
        return LinkScorer(records, self.vocabulary, config.score, not config.data.is_benchmark, config.task)

    def report(self, records: Sequence[Record], scorer: Scorer, predicted: Rows) -> dict[str, Any]:
        return scorer.report(predicted)

    def subjects(self, asked: Record, predict: FindSpans, find_spans: FindSpans | None) -> tuple[Record, list[Subject]]:
        """Two named spans are explained as a link, and any other number each by itself."""
        record, spans = super().subjects(asked, predict, find_spans)
        if not asked.spans:
            alone = set(self.vocabulary.of_spans().labels)
            links: list[Subject] = [(link.args, link.label) for link in record.relations]
            return record, [*links, *((indices, label) for indices, label in spans if label in alone)]
        if len(asked.spans) != 2:
            return record, spans
        [predicted], ranges = predict([asked]), [span.token_range for span in asked.spans]
        found = [
            link for link in predicted.relations if [predicted.spans[at].token_range for at in link.args] == ranges
        ]
        return (predicted, [(link.args, link.label) for link in found]) if found else (record, [((0, 1), None)])
