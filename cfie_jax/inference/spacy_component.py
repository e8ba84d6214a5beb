"""The spaCy component `cfie`. spaCy imports this module whenever it makes a pipeline, so JAX is imported late."""

import os
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.scorer import Scorer
from spacy.tokens import Doc, SpanGroup
from spacy.training import Example
from spacy.util import filter_spans, get_lang_class, minibatch

from cfie_jax.corpus.records import Record, spans_on_tokens
from cfie_jax.support.messages import CfieError

if TYPE_CHECKING:
    from cfie_jax.inference.extractor import Extractor

Doc.set_extension("cfie_relations", default=None, force=True)


@Language.factory(
    "cfie",
    default_config={"model": None, "rule": None, "set_ents": True, "threshold": None},
    assigns=["doc.spans", "doc.ents", "token.ent_iob", "token.ent_type", "doc._.cfie_relations"],
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_component(
    nlp: Language, name: str, model: str | None, rule: str | None, set_ents: bool, threshold: float | None
) -> "Component":
    component = Component(name, model, rule, set_ents, threshold)
    if model is not None and not _is_being_restored():
        component.initialize()
    return component


def _is_being_restored() -> bool:
    """Returns whether spaCy is building a pipeline from its config, as `spacy.load` does before it calls `from_disk`.

    The folder that such a config names may be long gone. spaCy does not tell a factory why it is called.
    """
    return any(frame.f_code.co_qualname == "Language.from_config" for frame, _ in traceback.walk_stack(None))


class Component:
    """Puts the spans in `doc.spans[name]`, and relations or events' arguments in `doc._.cfie_relations`.

    Entities and triggers also go to `doc.ents`, the longest first, where no other entity is.

    The words are the Doc's. The tags and the tree come from the model's own parser, as in training.
    """

    def __init__(self, name: str, model: str | None, rule: str | None, set_ents: bool, threshold: float | None) -> None:
        from cfie_jax.evaluation.thresholds import check_threshold

        check_threshold(threshold)
        self.name, self._rule, self._set_ents, self._threshold = name, rule, set_ents, threshold
        self._source, self._is_copy, self._weights = model, False, ""
        self._loaded: Extractor | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels of the spans, then those of the relations or roles. There are none until a model is loaded."""
        return () if self._loaded is None else tuple(dict.fromkeys([*self._loaded.labels, *self._loaded.link_labels]))

    @property
    def extractor(self) -> "Extractor":
        """The model, which is loaded if it has not been."""
        return self._loaded or self._load(self._named_source(), is_copy=False)

    def initialize(self, get_examples: Callable | None = None, *, nlp: Language | None = None) -> None:
        """Loads the model that the config names. spaCy's training calls this, and does not change the model."""
        self._loaded = self.extractor

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Writes the model with all that it needs, as `cfie export` does."""
        from cfie_jax.storage.saved_copies import write_copy

        write_copy(self._unchanged_source(), self._is_copy, Path(path))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Loads what `to_disk` wrote. A pipeline that was saved without its model has it where the config says."""
        is_copy = Path(path).exists() or self._source is None
        self._load(str(Path(path).absolute()) if is_copy else self._named_source(), is_copy)
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        from cfie_jax.storage.saved_copies import packed

        return packed(self._unchanged_source(), self._is_copy)

    def from_bytes(self, content: bytes, *, exclude: Iterable[str] = ()) -> Self:
        from cfie_jax.storage.saved_copies import unpacked

        return self.from_disk(unpacked(content))

    def __call__(self, doc: Doc) -> Doc:
        [doc] = self.pipe([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 256) -> Iterator[Doc]:
        waiting: deque[Doc] = deque()

        def records() -> Iterator[Record]:
            for batch in minibatch(docs, batch_size):
                waiting.extend(batch)
                yield from self._records(batch)

        for predicted in self.extractor.pipe(records(), self._rule, self._threshold):
            yield self._annotated(waiting.popleft(), predicted)

    def score(self, examples: Iterable[Example], **_: Any) -> dict[str, Any]:
        """Scores `doc.ents` for `nlp.evaluate`, if this component sets them."""
        return Scorer.score_spans(examples, "ents") if self._sets_ents else {}

    @property
    def _sets_ents(self) -> bool:
        return self._set_ents and self.extractor.task != "re"

    def _named_source(self) -> str:
        if self._source is None:
            raise CfieError('Name the model: nlp.add_pipe("cfie", config={"model": DIR}).')
        return self._source

    def _unchanged_source(self) -> str:
        """Returns where the model is saved from, which must still hold the model that was loaded."""
        from cfie_jax.storage.saved_copies import weights_in

        source = self._named_source()
        if self._weights and weights_in(source) != self._weights:
            raise CfieError(
                f"{source} holds another model than when it was loaded. Add the component again to save it."
            )
        return source

    def _load(self, source: str, is_copy: bool) -> "Extractor":
        from cfie_jax.inference.extractor import load
        from cfie_jax.storage.saved_copies import weights_in

        self._loaded, self._is_copy, self._weights = load(source), is_copy, weights_in(source)
        if self._loaded.task == "parser":
            raise CfieError(f"The component needs a model that finds spans or relations, and {source} is a parser.")
        self._source = os.path.abspath(source) if os.path.isdir(source) else source
        return self._loaded

    def _records(self, docs: Sequence[Doc]) -> Iterator[Record]:
        """Yields each Doc as a Record, without its white space. A relation model also gets its entities."""
        from cfie_jax.syntax.segmenting import tokens_of_docs

        texts = [doc.text for doc in docs]
        tokens = tokens_of_docs(docs, texts, get_lang_class(docs[0].lang_ or "xx"), self.extractor.sentences)
        for index, (doc, text, (words, starts)) in enumerate(zip(docs, texts, tokens.by_text(), strict=True)):
            spans = []
            if self.extractor.task == "re" and tokens.offsets is not None:
                firsts = tokens.offsets[tokens.text_starts[index] : tokens.text_starts[index + 1], 0]
                ranges = firsts.searchsorted([(each.start_char, each.end_char) for each in doc.ents]).tolist()
                found = ((start, end, each.label_, None) for (start, end), each in zip(ranges, doc.ents, strict=True))
                spans = spans_on_tokens(text, words, (each for each in found if each[0] < each[1]))
            yield Record("doc", text, words, spans, labelled=False, sentence_starts=starts)

    def _annotated(self, doc: Doc, predicted: Record) -> Doc:
        spans: list[Any] = [doc.char_span(each.start, each.end, each.label) for each in predicted.spans]
        doc.spans[self.name] = SpanGroup(
            doc, name=self.name, attrs={"scores": [each.score for each in predicted.spans]}, spans=spans
        )
        if self.extractor.task not in ("ner", "ed"):
            others = [each for each in doc._.cfie_relations or () if each.get("group", self.name) != self.name]
            doc._.cfie_relations = others + [each.to_json() | {"group": self.name} for each in predicted.relations]
        if self._sets_ents:
            spans = [span for span in spans if span.label_ in self.extractor.labels]  # An event's arguments are not.
            free = [span for span in spans if not any(token.ent_type for token in span)]
            doc.set_ents([*doc.ents, *filter_spans(free)])
        return doc
