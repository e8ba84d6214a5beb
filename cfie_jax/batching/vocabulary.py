"""What a model knows of its training data: words, characters, features, labels and their counts."""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from cfie_jax.batching.pairing import Pairing
from cfie_jax.batching.structure import Bound, Links, SpanShapes
from cfie_jax.config.schema import ModelConfig, Scheme, ScoreConfig
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.survey import group_limits
from cfie_jax.support.files import digest

MAX_CHARS = 20
"""The model reads only this many characters of a word."""
SHARED_BITS = 15
"""A word's hash has twice this many bits, which choose its two rows in a shared table."""
_FEWEST_SHARED_ROWS = 1024
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class TagSet:
    """The numbering of tags. Tag 0 is O, and label k has B, I (and under `bioes` E, S) from 1 + k * width on.

    A relation's label has one tag, as has a label of the span model. Under `open`, O is the negative label; under
    `closed` there is none, and O is never chosen.
    """

    labels: Sequence[str]
    scheme: Literal[Scheme, "open", "closed"]

    @property
    def width(self) -> int:
        return {"bio": 2, "bioes": 4}.get(self.scheme, 1)

    @property
    def size(self) -> int:
        return 1 + self.width * len(self.labels)

    def span_tags(self, label: int, length: int) -> list[int]:
        """Returns the tags of a span with this label and length."""
        begin = 1 + self.width * label
        if self.scheme != "bioes":
            return [begin] + [begin + 1] * (length - 1)
        return [begin + 3] if length == 1 else [begin, *[begin + 1] * (length - 2), begin + 2]

    def may_follow(self) -> np.ndarray:
        """Returns [tags, tags], where [i, j] says whether tag j may follow tag i."""
        label, prefix = np.divmod(np.arange(self.size) - 1, self.width)
        is_open, continues = (label >= 0) & (prefix <= 1), (label >= 0) & ((prefix == 1) | (prefix == 2))
        may_stop = ~is_open | (self.scheme == "bio")
        return np.where(continues, is_open[:, None] & (label[:, None] == label), may_stop[:, None])


@dataclass(frozen=True)
class Vocabulary:
    """The values that training saw. Each list is numbered from 1, with 0 for unknown, but labels are from 0.

    `words` has the hash of each lower-cased word that has a trained vector of its own. `mentions` and `tokens` count
    each label.
    """

    words: Sequence[str]
    chars: Sequence[str]
    pos: Sequence[str]
    entity_tags: Sequence[str]
    deprels: Sequence[str]
    labels: Sequence[str]
    mentions: Sequence[int]
    tokens: Sequence[int]
    pairing: Pairing | None = None
    annotated: Sequence[int] | None = None
    """For relations, each label's count without generated examples, so that those move no label out of Few."""

    salt: str = ""
    """Goes into every hash, so that a word has different hashes in different vocabularies."""
    shapes: SpanShapes | None = None
    """Set if the model is the span model."""
    links: Links | None = None
    shared_rows: int = 0
    """A power of two, or 0. Every word that is not in `words` takes the mean of two of this many trained vectors."""
    parses: Sequence[str] = ()
    """What a parser finds, among a Record's columns and its graph. It is empty for any other model."""

    @property
    def standalone_labels(self) -> int:
        """How many of the labels, from the first, are predicted by themselves, and not only as an event's argument."""
        return len(self.labels) - (self.links.argument_types if self.links else 0)

    @property
    def every_count(self) -> list[int]:
        """The training counts of the labels, and then of the links' labels."""
        return [*self.mentions, *(self.links.counts if self.links else ())]

    @property
    def every_label(self) -> set[str]:
        """The labels of the spans and of the links."""
        return {*self.labels, *(self.links.labels if self.links else ())}

    @property
    def scored_labels(self) -> set[str]:
        """The same without the mere arguments' types, which have no scores of their own."""
        return {*self.labels[: self.standalone_labels], *(self.links.labels if self.links else ())}

    @property
    def negative(self) -> str | None:
        """The label of a relation that says there is none."""
        relations = self.pairing or self.links
        return relations.negative if relations else None

    @property
    def reach(self) -> int:
        """How many sentences apart a link's ends may be."""
        return self.links.reach if self.links else 0

    def bounds(self, model: ModelConfig) -> tuple[Bound, Bound]:
        """Returns the span model's bounds on spans and on pairs: the config's, or more if the data needs it."""
        spans, pairs = (part.per_word if part else 0.0 for part in (self.shapes, self.links))
        return Bound(max(model.top_spans, spans), growth=2), Bound(max(model.top_links, pairs), growth=4)

    def with_last(self, labels: Sequence[str]) -> "Vocabulary":
        """Returns a copy in which these labels come after the others."""
        counted = sorted(zip(self.labels, self.mentions, self.tokens, strict=True), key=lambda row: row[0] in labels)
        names, mentions, tokens = map(list, zip(*counted, strict=True))
        return replace(self, labels=names, mentions=mentions, tokens=tokens)

    def of_spans(self) -> "Vocabulary":
        """Returns a copy that has only the standalone labels."""
        kept = slice(self.standalone_labels)
        return replace(
            self, labels=self.labels[kept], mentions=self.mentions[kept], tokens=self.tokens[kept], links=None
        )

    def of_links(self) -> "Vocabulary":
        """Returns a copy whose labels and counts are the links'."""
        assert self.links is not None
        return replace(self, labels=self.links.labels, mentions=self.links.counts, tokens=self.links.counts, links=None)

    def ids(self, name: str, values: Iterable[str]) -> np.ndarray:
        """Returns each value's position in the list `name`, counted from 1, or 0 if it is not there."""
        if name not in self._numbers:
            self._numbers[name] = {value: number for number, value in enumerate(getattr(self, name), 1)}
        return np.fromiter(map(self._numbers[name].get, values, itertools.repeat(0)), np.int32)

    @cached_property
    def _numbers(self) -> dict[str, dict[str, int]]:
        return {}

    def keys(self, words: Iterable[str]) -> list[str]:
        """Returns a salted hash of each lower-cased word. A model stores these and never the words."""
        salt, texts = self.salt.encode(), (word.lower().encode("utf-8", "surrogatepass") for word in words)
        return [hashlib.blake2b(text, digest_size=8, key=salt).hexdigest() for text in texts]

    def word_ids(self, words: Sequence[str]) -> np.ndarray:
        """Returns each word's position in `words`. For any other it is 0, or with shared rows its hash, after those.

        There all digits count as one, so that nothing is learnt about a single number.
        """
        own = self.ids("words", self.keys(words)) if self.words else np.zeros(len(words), np.int32)
        if not self.shared_rows:
            return own
        texts = (_DIGIT.sub("0", word.lower()).encode("utf-8", "surrogatepass") for word in words)
        hashes = np.frombuffer(b"".join([hashlib.blake2s(text, digest_size=4).digest() for text in texts]), "<u4")
        return np.where(own > 0, own, 1 + len(self.words) + hashes % (1 << 2 * SHARED_BITS)).astype(np.int32)

    def with_shared_rows(self) -> "Vocabulary":
        """Returns a copy without any trace of its words, and with about as many shared rows."""
        rows = 1 << min(SHARED_BITS, (max(len(self.words), _FEWEST_SHARED_ROWS) - 1).bit_length())
        return replace(self, words=[], salt="", shared_rows=rows)

    def hashed(self) -> "Vocabulary":
        """Returns a copy whose plain `words` are replaced by their hashes, in the same order."""
        salted = replace(self, salt=digest(list(self.words))[:32])
        return replace(salted, words=salted.keys(self.words))

    def groups(self, config: ScoreConfig) -> tuple[Sequence[int], int, int]:
        """Returns the labels' training counts, the highest count of a Few label, and the lowest of a Many label."""
        counts = self.annotated or getattr(self, config.count)
        few, many = group_limits(counts)
        few = min(few, (config.many or few + 1) - 1) if config.few is None else config.few
        return counts, few, config.many or max(many, few + 1)

    @classmethod
    def build(cls, records: Sequence[Record], model: ModelConfig) -> "Vocabulary":
        def column(name: str) -> list[str]:
            return sorted(set().union(*(getattr(record, name) or () for record in records)))

        words = [word for record in records for word in record.tokens]
        mentions: Counter[str] = Counter()
        tokens: Counter[str] = Counter()
        for record in records:
            for (start, end), label in {(span.token_range, span.label) for span in record.spans}:
                mentions[label] += 1
                tokens[label] += end - start
        labels, min_count = sorted(mentions), 1 if model.encoder == "word_list" else model.tune_words_from
        return cls(
            words=_frequent(map(str.lower, words), min_count) if min_count and model.reads_words else [],
            chars=_frequent("".join([word[:MAX_CHARS] for word in words]), 2),
            pos=column("pos"),
            entity_tags=column("entity_tags"),
            deprels=column("deprels"),
            labels=labels,
            mentions=[mentions[label] for label in labels],
            tokens=[tokens[label] for label in labels],
        ).hashed()

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Vocabulary":
        """The inverse of `dataclasses.asdict`."""
        parts: dict[str, type] = {"pairing": Pairing, "shapes": SpanShapes, "links": Links}
        stored = stored | {"parses": tuple(stored.get("parses", ()))}
        return cls(**stored | {key: kind(**stored[key]) for key, kind in parts.items() if stored.get(key)})

    def tags(self, scheme: Scheme) -> TagSet:
        if self.pairing is None:
            return TagSet(self.labels, "open" if self.shapes else scheme)
        return TagSet(self.labels, "open" if self.pairing.negative else "closed")

    def log_prior(self, tags: TagSet) -> np.ndarray:
        """Returns, for each tag, the log of its label's count divided by the commonest label's. It is 0 for O."""
        counts = np.maximum(self.mentions, 1)
        return np.concatenate([[0], np.repeat(np.log(counts / counts.max(initial=1)), tags.width)]).astype(np.float32)


def _frequent(values: Iterable[str], min_count: int) -> list[str]:
    return sorted(value for value, count in Counter(values).items() if count >= min_count)
