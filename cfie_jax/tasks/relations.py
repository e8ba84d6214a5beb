"""Relations: each pair of spans gets a label. To the model a pair is a sentence with one unit."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from cfie_jax.batching.contexts import contexts_of, excerpt_of
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.pairing import Pair, Pairing, originals
from cfie_jax.batching.rows import Spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.coco_schema import RECOMBINING
from cfie_jax.config.schema import Config, DataConfig, Scope
from cfie_jax.corpus.records import UNTYPED, Record, Relation, is_generated, labels_in
from cfie_jax.evaluation.relation_scores import RelationScorer
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.support.messages import CfieError, some, warn
from cfie_jax.syntax.mentions import with_mentions
from cfie_jax.syntax.tokens import Tokens
from cfie_jax.tasks.protocol import Excerpt, FindSpans, Place, Subject, Task


def _repeats_words(record: Record) -> bool:
    """Whether the record is recombined from others. Counting its words would make every rare word seem frequent."""
    return is_generated(record) and str(record.extra["generator"]).startswith(RECOMBINING)


class RelationTask(Task):
    preferred_rules = ("plain",)  # The X head alone does not see the arguments' types, which often settle the label.
    runner_up_shifts = (-1000.0, 1000.0)  # Every pair's best label, and then its negative one.
    explained_scopes: ClassVar[Mapping[str, Scope]] = {
        "the arguments": "token",
        "1-hop": "one_hop",
        "2-hop": "two_hop",
        "path": "path",
    }

    @staticmethod
    def learn_vocabulary(records: Sequence[Record], config: Config) -> Vocabulary:
        pairing = Pairing.learn(records, config.data)
        examples = pairing.examples(records, config.data.negatives)
        pairs = ((record, relation.args) for record, relation in examples if not _repeats_words(record))
        trained = Counter(relation.label for _, relation in examples if relation.label)
        annotated = Counter(relation.label for _, relation in pairing.examples(originals(records), 0))
        labels = sorted(trained)
        return dataclasses.replace(
            Vocabulary.build(contexts_of(pairs, config.model.arguments, pairing.arity).records, config.model),
            labels=labels,
            mentions=[trained[label] for label in labels],
            tokens=[trained[label] for label in labels],
            annotated=[annotated[label] or trained[label] for label in labels],
            pairing=pairing,
        )

    @property
    def pairing(self) -> Pairing:
        assert self.vocabulary.pairing is not None
        return self.vocabulary.pairing

    @property
    def negative_label(self) -> str | None:
        return self.pairing.negative

    @property
    def arity(self) -> int:
        return self.pairing.arity

    @property
    def labels_by_kind(self) -> dict[str, Vocabulary]:
        return {"relation": self.vocabulary}

    @property
    def reads_single_sentences(self) -> bool:
        return False

    def learnt_as(self, label: str) -> str:
        return self.pairing.merged or label

    def continued(self, data: DataConfig, train: Sequence[Record]) -> DataConfig:
        if data.pairs == "auto":
            data = dataclasses.replace(data, pairs="all" if self.pairing.all_pairs else "listed")
        is_listed = any(self.pairing.negative in labels_in(record, "relations") for record in train)
        return super().continued(data, train) if data.pairs == "all" or is_listed else data

    def training_words(self, records: Sequence[Record]) -> Iterable[str]:
        """A pair's context may have words for its arguments that no record has."""
        pairs = ((record, link.args) for record, link in self.pairing.examples(records, self.config.data.negatives))
        return super().training_words(contexts_of(pairs, self.config.model.arguments, self.pairing.arity).records)

    def training_set(self, records: Sequence[Record]) -> tuple[Sentences, np.ndarray]:
        examples = self.pairing.examples(records, self.config.data.negatives)
        tags = {None: 0} | {label: tag for tag, label in enumerate(self.vocabulary.labels, 1)}
        gold = np.array([tags[relation.label] for _, relation in examples], np.int32)
        return self._encode_pairs((record, relation.args) for record, relation in examples), gold

    def training_sizes(self, records: Sequence[Record]) -> np.ndarray:
        return self.training_set(records)[0].sizes

    def owners(self, records: Sequence[Record]) -> np.ndarray:
        return np.repeat(np.arange(len(records)), [len(self.pairing.pairs(record)) for record in records])

    def training_owners(self, records: Sequence[Record]) -> np.ndarray:
        numbers = {id(record): number for number, record in enumerate(records)}
        return np.array([numbers[id(each)] for each, _ in self.pairing.examples(records, self.config.data.negatives)])

    def describe(self, train: Sequence[Record]) -> list[str]:
        pairing = self.pairing
        notes = [f"The negative label is {pairing.negative}." if pairing.negative else "There is no negative label."]
        if pairing.all_pairs:
            notes += ["A pair of spans that is not listed counts as negative. To change that, set data.pairs=listed."]
        if several := sum(len(labels) > 1 for record in train for labels in pairing.listed(record).values()):
            notes += [f"{several} training pair(s) have several labels, and are learnt under each."]
        return notes

    def lacks_arguments(self, record: Record) -> bool:
        return not record.spans and not record.labelled

    def unanswered(self, record: Record) -> Record:
        return dataclasses.replace(record, labelled=False) if record.labelled and not record.relations else record

    def prediction_inputs(self, records: Sequence[Record], found: Collection[int], by_tags: bool) -> Sequence[Record]:
        pairing, types = self.pairing, {label for slot in self.pairing.types for label in slot}
        inputs = list(records)
        for index in found:
            record = inputs[index]
            record = with_mentions(record, types, pairing.common_nouns) if by_tags and record.tokens else record
            inputs[index] = dataclasses.replace(record, labelled=False)

        unknown = sorted({span.label for record in inputs for span in record.spans} - types)
        if unknown and types != {UNTYPED}:
            warn(f"The model's arguments never had the span label(s) {some(unknown)}, so predictions may be worse.")
        for index, record in enumerate(inputs):
            allowed = 0 if index in found else 1  # Where the user's spans make one pair, that is the pair they mean.
            if not pairing.negative and not record.relations and len(pairing.pairs(record)) > allowed:
                raise CfieError(
                    f"Record {record.id} does not list the pairs to classify. This model has never seen an unrelated "
                    'pair, so it would relate them all. List them under "relations", or train a model with examples '
                    "that have no relation, or with --config.data.pairs=all."
                )
        return inputs

    def check_limits(self, records: Sequence[Record]) -> None:
        for record in records:
            self.pairing.pairs(record)

    def inputs(self, records: Sequence[Record], tokens: Tokens | None = None) -> Sentences:
        return self._of_pairs((record, pair) for record in records for pair in self.pairing.pairs(record))

    def with_predictions(
        self, records: Sequence[Record], predicted: Spans, scores: Sequence[float], tokens: Tokens | None = None
    ) -> list[Record]:
        """A listed pair always gets its answer, even the negative label. Of all pairs, the related ones are kept.

        A model without a negative label has no answer below a threshold, and such a pair gets no label and no score.
        """
        labels, result = [*self.vocabulary.labels, self.pairing.negative], []
        by_place = dict(zip(predicted[:, 0].tolist(), zip(predicted[:, 2].tolist(), scores, strict=True), strict=True))
        answers = (by_place.get(place, (-1, None)) for place in itertools.count())
        for record in records:
            listed = self.pairing.uses_listed_pairs(record)
            extras = {tuple(relation.args): relation.extra for relation in record.relations}
            relations = [
                Relation(pair, labels[label], score, extras[pair] if listed else {})
                for pair, (label, score) in zip(self.pairing.pairs(record), answers, strict=False)
                if listed or label >= 0
            ]
            result.append(dataclasses.replace(record, relations=relations, labelled=True))
        return result

    def predictions_in(self, predicted: Sequence[Record], gold: Sequence[Record]) -> Spans:
        numbers = {label: number for number, label in enumerate(self.vocabulary.labels)}
        labels = []
        for answer, record in zip(predicted, gold, strict=True):
            by_pair = {relation.args: numbers.get(relation.label or "", -1) for relation in answer.relations}
            labels += [by_pair.get(pair, -1) for pair in self.pairing.pairs(record)]
        spans = [(place, place + 1, label) for place, label in enumerate(labels) if label >= 0]
        return np.array(spans, np.int64).reshape(-1, 3)

    def scorer(self, records: Sequence[Record]) -> Scorer:
        return RelationScorer(records, self.vocabulary, self.config.score, not self.config.data.is_benchmark)

    def scoring_notes(self) -> dict[str, Any]:
        return {"pairs": "all" if self.pairing.all_pairs else "listed"}

    def excerpts(self, records: Sequence[Record], places: Sequence[Place]) -> list[Excerpt]:
        pairs = [(record, pair) for record in records for pair in self.pairing.pairs(record)]
        return [
            Excerpt.of(*excerpt_of(record, [record.spans[index].token_range for index in pair]))
            for record, pair in (pairs[start] for start, _ in places)
        ]

    def subjects(self, asked: Record, predict: FindSpans, find_spans: FindSpans | None) -> tuple[Record, list[Subject]]:
        if spans := asked.spans:
            if len(spans) != self.pairing.arity:
                arity = self.pairing.arity
                raise CfieError(f"This model's relations have {arity} arguments, and --args names {len(spans)}.")
            types = {(each.start, each.end): each.label for each in find_spans([asked])[0].spans} if find_spans else {}
            spans = [dataclasses.replace(span, label=types.get((span.start, span.end), span.label)) for span in spans]
            asked = dataclasses.replace(asked, spans=spans, relations=[Relation(tuple(range(len(spans))))])
        [predicted] = predict([asked])
        return predicted, [(relation.args, relation.label) for relation in predicted.relations]

    def single_input(self, record: Record, spans: Sequence[int]) -> tuple[Excerpt, Sentences, slice]:
        contexts = contexts_of([(record, spans)], self.config.model.arguments, self.pairing.arity)
        focus = [(start, end) for start, end in contexts.arguments[0].tolist()]
        return Excerpt.of(contexts.records[0], focus), self._encode_pairs([(record, tuple(spans))]), slice(1)

    def _encode_pairs(self, pairs: Iterable[tuple[Record, Pair]]) -> Sentences:
        return self._with_features(self._of_pairs(pairs))

    def _of_pairs(self, pairs: Iterable[tuple[Record, Pair]]) -> Sentences:
        contexts = contexts_of(pairs, self.config.model.arguments, self.pairing.arity)
        sentences = self._as_sentences(contexts.records)
        starts, lengths = sentences.starts[contexts.owners], sentences.lengths[contexts.owners]
        return dataclasses.replace(sentences, starts=starts, lengths=lengths, arguments=contexts.arguments)
