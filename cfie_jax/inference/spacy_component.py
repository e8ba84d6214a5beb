"""The spaCy component `cfie`. spaCy imports this module whenever it makes a pipeline, so JAX is imported late."""

import dataclasses
from collections.abc import Iterable, Iterator

from spacy.language import Language
from spacy.pipeline import Sentencizer
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans, minibatch

from cfie_jax.corpus.records import Record, from_tokens
from cfie_jax.support.messages import CfieError

Doc.set_extension("cfie_relations", default=None, force=True)


@Language.factory("cfie", default_config={"model": None, "rule": None, "set_ents": True, "threshold": None})
def make_component(
    nlp: Language, name: str, model: str | None, rule: str | None, set_ents: bool, threshold: float | None
) -> "Component":
    if model is None:
        raise CfieError('Name the model: nlp.add_pipe("cfie", config={"model": DIR}).')
    return Component(name, model, rule, set_ents, threshold)


class Component:
    """Puts the spans in `doc.spans[name]`, and relations or events' arguments in `doc._.cfie_relations`.

    Entities and triggers also go to `doc.ents`, which takes the longest of those that overlap.

    The words are the Doc's. The tags and the tree come from the model's own parser, as in training.
    """

    def __init__(self, name: str, model: str, rule: str | None, set_ents: bool, threshold: float | None) -> None:
        from cfie_jax.evaluation.thresholds import check_threshold
        from cfie_jax.inference.extractor import load

        check_threshold(threshold)
        self.name, self._rule, self._set_ents, self._threshold = name, rule, set_ents, threshold
        self._extractor = load(model)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            words = [[token.i for token in doc if not token.is_space] for doc in batch]
            predicted = self._extractor(map(self._record, batch, words), self._rule, self._threshold)
            yield from map(self._annotated, batch, words, predicted)

    def _record(self, doc: Doc, words: list[int]) -> Record:
        """Returns the Doc as a Record. `words` are the positions of its tokens that are not white space."""
        places = {word: place for place, word in enumerate(words)}
        marked = doc.has_annotation("SENT_START")
        opens = [bool(token.is_sent_start) for token in doc] if marked else Sentencizer().predict([doc])[0]
        starts = [at for at, word in enumerate(words) if not at or any(opens[words[at - 1] + 1 : word + 1])]
        entities = [([places[each.i] for each in span if each.i in places], span.label_) for span in doc.ents]
        spans = [(tokens[0], tokens[-1] + 1, label) for tokens, label in entities if tokens]
        record = from_tokens("doc", [doc[word].text for word in words], spans, doc.text, sentence_starts=starts)
        return dataclasses.replace(record, labelled=False)

    def _annotated(self, doc: Doc, words: list[int], predicted: Record) -> Doc:
        spans = [
            Span(doc, words[each.token_range[0]], words[each.token_range[1] - 1] + 1, each.label)
            for each in predicted.spans
        ]
        doc.spans[self.name] = SpanGroup(
            doc, name=self.name, attrs={"scores": [each.score for each in predicted.spans]}, spans=spans
        )
        task = self._extractor.task
        if task not in ("ner", "ed"):
            doc._.cfie_relations = [relation.to_json() for relation in predicted.relations]
        if task != "re" and self._set_ents:
            spans = [span for span in spans if span.label_ in self._extractor.labels]  # An event's arguments are not.
            taken = {token.i for span in spans for token in span}
            kept = [span for span in doc.ents if taken.isdisjoint(range(span.start, span.end))]
            doc.set_ents(filter_spans([*spans, *kept]))
        return doc
