"""What a task must provide.

A task divides records into units, which get one label each: tokens for a tagger, and pairs of spans for relations.
The span model chooses its own units, and may give each several labels.
Between `encode` and `with_predictions`, the same trainer, rules and decoder serve every task.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cfie_jax.batching.contexts import Range
from cfie_jax.batching.encoding import Sentences, as_sentences, with_features
from cfie_jax.batching.rows import Spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.rules import rule_names
from cfie_jax.config.schema import Config, DataConfig, Scope
from cfie_jax.corpus.records import Record, Span
from cfie_jax.effects import Rule
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.pretrained.encoders import START, Pretrained
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.syntax.needs import Needs, columns_read
from cfie_jax.syntax.spelling import Split
from cfie_jax.syntax.tokens import Tokens

FindSpans = Callable[[Sequence[Record]], list[Record]]
Subject = tuple[Sequence[int], str | None]
"""A prediction to explain: the indices of its spans, and its label."""
Place = tuple[int, ...]
"""One of a scorer's rows without its label."""
LINK_KINDS = ("relation", "argument")


def recasing(config: Config, encoder: Pretrained | None) -> Split | None:
    return encoder.split if encoder and config.model.recase else None


class Annotation(NamedTuple):
    """A span or a link of any task, be it gold or predicted."""

    kind: str
    """`span`, `trigger`, `relation` or `argument`."""
    label: str
    score: float | None
    spans: Sequence[Span]


@dataclass(frozen=True)
class Excerpt:
    """The sentence around a span or a pair, for display. A word outside the tree is its own head."""

    tokens: Sequence[str]
    heads: Sequence[int]
    pos: Sequence[str]
    deprels: Sequence[str]
    focus: Sequence[Range]

    @classmethod
    def of(cls, record: Record, focus: Sequence[Range]) -> "Excerpt":
        heads = [word if head < 0 else head for word, head in enumerate(record.heads or ())]
        tokens, blank = ["[CLS]" if token == START else token for token in record.tokens], [""] * len(heads)
        return cls(tokens, heads, record.pos or blank, record.deprels or blank, focus)


@dataclass(frozen=True)
class Task(ABC):
    config: Config
    vocabulary: Vocabulary
    vectors: Vectors | None = None
    encoder: Pretrained | None = None

    preferred_rules: ClassVar[Sequence[str]]
    """The first of these that the model has is the default rule."""
    runner_up_shifts: ClassVar[Sequence[float]]
    """Added to a rule's offset, in turn, to find the runners-up that a threshold may choose."""
    explained_scopes: ClassVar[Mapping[str, Scope]]
    """The masks that `explain` tries, under their titles."""
    allows_overlap: ClassVar[bool] = False
    """Whether the model can give several labels to the same words."""

    @staticmethod
    @abstractmethod
    def learn_vocabulary(records: Sequence[Record], config: Config) -> Vocabulary: ...

    def continued(self, data: DataConfig, train: Sequence[Record]) -> DataConfig:
        """Returns the settings of a run that starts from this model, with the model's choices in place of `auto`."""
        negative = self.vocabulary.negative
        return replace(data, negative_label=negative) if negative and data.negative_label == "auto" else data

    def grown(self, vocabulary: Vocabulary) -> Vocabulary:
        """Returns a vocabulary that has grown from a start model's, with any bounds that the config sets."""
        return vocabulary

    def training_words(self, records: Sequence[Record]) -> Iterable[str]:
        """Yields the words that the model reads in training."""
        return (word for record in records for word in record.tokens)

    def require_labels(self, purpose: str) -> None:  # noqa: B027  All but a parser have labels.
        """Raises a CfieError that begins with `purpose`, if the model finds neither spans nor relations."""

    @property
    def arity(self) -> int:
        """The most spans that a prediction has."""
        return 1

    @property
    def scored(self) -> Vocabulary:
        """The vocabulary whose labels a run's main score is about."""
        return self.vocabulary

    @property
    def labels_by_kind(self) -> dict[str, Vocabulary]:
        """The labels and counts of each kind of Annotation that the model predicts."""
        return {}

    def annotations(self, record: Record) -> Iterator[Annotation]:
        """Yields a record's spans and links, as far as the task has them. Negative pairs are among the links."""
        for kind, known in self.labels_by_kind.items():
            if kind in LINK_KINDS:
                links = (link for link in record.relations if link.label)
                yield from (
                    Annotation(kind, str(link.label), link.score, [record.spans[at] for at in link.args])
                    for link in links
                )
            else:
                arguments = self.vocabulary.labels[len(known.labels) :]
                spans = (span for span in record.spans if span.label not in arguments)
                yield from (Annotation(kind, span.label, span.score, [span]) for span in spans)

    def learnt_as(self, label: str) -> str:
        """Returns the model's name for a label of the data."""
        return label

    @property
    def reads_single_sentences(self) -> bool:
        """Whether each input is a sentence, and not a pair's context or a window of several."""
        return not self.vocabulary.reach

    @property
    def default_rule(self) -> str:
        """The rule that the config names, or for `auto` the one that is kept unless dev shows a better one."""
        names = rule_names(self.config)
        return next(name for name in (self.config.rules.rule, *self.preferred_rules, *names) if name in names)

    @property
    def recasing(self) -> Split | None:
        """What `as_shown` takes to recase sentences in capitals, if the model does that."""
        return recasing(self.config, self.encoder)

    @property
    def negative_label(self) -> str | None:
        """The name of tag 0, if the data has one."""
        return None

    @abstractmethod
    def training_set(self, records: Sequence[Record]) -> tuple[Sentences, np.ndarray]:
        """Returns the model's inputs, and each unit's gold tag, or for the span model each sentence's gold rows."""

    def training_sizes(self, records: Sequence[Record]) -> np.ndarray:
        """Returns the length of each training input, from which the buckets are chosen."""
        return (self.encode(records) if self.encoder else self.inputs(records)).sizes

    @abstractmethod
    def owners(self, records: Sequence[Record]) -> np.ndarray:
        """Returns the index of the record that each sentence of `encode` comes from."""

    def training_owners(self, records: Sequence[Record]) -> np.ndarray:
        """Returns the same for `training_set`."""
        return self.owners(records)

    def runners_up(self, rule: Rule) -> list[Rule]:
        return [replace(rule, offset=rule.offset + shift) for shift in self.runner_up_shifts]

    def gather(self, decoded: Iterable[tuple[Spans, np.ndarray]]) -> Candidates:
        """Joins what a rule predicts with what its `runners_up` do."""
        return Candidates.gather(decoded)

    def coherent(self, candidates: Candidates) -> Candidates:
        """Returns calibrated candidates with any contradictions among their scores removed."""
        return candidates

    def lost(self, records: Sequence[Record], candidates: Candidates) -> dict[str, Any]:
        """Returns the entry of a report that counts the gold which the model's bounds put out of reach, if any do."""
        return {}

    def describe(self, train: Sequence[Record]) -> list[str]:
        """Returns what was concluded from the training records, as sentences for the log."""
        return []

    def needs(self, rules: Iterable[str] | None = None) -> Needs:
        """Returns the parser's columns that these rules read: by default, any of the config's."""
        return columns_read(self.config, self.allows_overlap, rules)

    def lacks_arguments(self, record: Record) -> bool:
        """Returns whether spans must be found in a user's record before this model can read it."""
        return False

    @abstractmethod
    def unanswered(self, record: Record) -> Record:
        """Returns a user's record without the answers that would get in the way of predicting them."""

    def prediction_inputs(self, records: Sequence[Record], found: Collection[int], by_tags: bool) -> Sequence[Record]:
        """Returns annotated records ready for `inputs`.

        `found` are the indices of those that lacked arguments. With `by_tags` no tagger has given them any.
        """
        return records

    def check_limits(self, records: Sequence[Record]) -> None:  # noqa: B027  A task need have no limits.
        """Raises the CfieError that `encode` would raise for a record past a limit, without encoding anything."""

    @abstractmethod
    def inputs(self, records: Sequence[Record], tokens: Tokens | None = None) -> Sentences:
        """Returns what the model reads of the records, without its words' features. It reads no label.

        `tokens` are for plain texts that were split without being made records again.
        """

    def encode(self, records: Sequence[Record]) -> Sentences:
        """Returns the model's inputs for annotated records, with their words' features."""
        return self._with_features(self.inputs(records))

    def _as_sentences(self, records: Sequence[Record], tokens: Tokens | None = None) -> Sentences:
        return as_sentences(records, self.vocabulary, tokens, self.recasing)

    def _with_features(self, corpus: Sentences) -> Sentences:
        reads_chars = self.config.model.reads_words and self.config.model.char_size > 0
        return with_features(corpus, self.vocabulary, self.vectors, self.encoder, reads_chars)

    @abstractmethod
    def with_predictions(
        self, records: Sequence[Record], predicted: Spans, scores: Sequence[float], tokens: Tokens | None = None
    ) -> list[Record]:
        """Returns the records with the decoder's output in place of their own labels. `tokens` are as for `inputs`."""

    @abstractmethod
    def predictions_in(self, predicted: Sequence[Record], gold: Sequence[Record]) -> Spans:
        """The inverse of `with_predictions`: returns what the scorer of `gold` takes."""

    @abstractmethod
    def scorer(self, records: Sequence[Record]) -> Scorer: ...

    def report(self, records: Sequence[Record], scorer: Scorer, predicted: Spans) -> dict[str, Any]:
        """Returns one rule's scores, with those of the corpus's official scorer if it has one."""
        return scorer.report(predicted)

    def scoring_notes(self) -> dict[str, Any]:
        """Returns the task's own entries of metrics.json, which say what was scored."""
        return {}

    def submission(self, predicted: Sequence[Record], train: Sequence[Record]) -> dict[str, bytes]:
        """Returns the files that the corpus's leaderboard takes, by name."""
        return {}

    @abstractmethod
    def excerpts(self, records: Sequence[Record], places: Sequence[Place]) -> list[Excerpt]:
        """Returns the sentences around some of the scorer's places."""

    @abstractmethod
    def subjects(self, asked: Record, predict: FindSpans, find_spans: FindSpans | None) -> tuple[Record, list[Subject]]:
        """Returns the predictions to explain, and the record that they index. `asked` has any spans the user named."""

    @abstractmethod
    def single_input(self, record: Record, spans: Sequence[int]) -> tuple[Excerpt, Sentences, slice]:
        """Returns the sentence of one subject, for display and for the model, and the subject's units in it."""
