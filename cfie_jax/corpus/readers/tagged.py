"""Records from sentences with a tag for each word. Columns, tables and JSON all end here."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tags import (
    NO_SPAN,
    OUTSIDE,
    UNKNOWN,
    Dialect,
    TokenSpan,
    are_integers,
    is_tag,
    other_outside,
    tag_columns,
)
from cfie_jax.corpus.records import UNTYPED, Record, finds_spans, from_relations, from_tokens
from cfie_jax.support.messages import CfieError, some

_MOST_DISTINCT = 20_000
"""A column with more distinct cells holds words, and needs no further counting."""

Pair = tuple[Sequence[tuple[int, int]], str]
"""A relation: the token ranges of its arguments, and its label."""


class Sentence(NamedTuple):
    id: str
    words: Sequence[str]
    columns: Mapping[str, Sequence[str]]
    """The lists that may be tags, by name."""
    places: Sequence[int] | str
    """The line of each word, or the one place of them all."""
    named: str = ""
    """The column that should hold the tags."""
    fields: Mapping[str, Any] = {}
    """Other fields of its Record."""
    pairs: Sequence[Pair] | None = None
    """Its relations, if they are wanted and its file lists any."""

    def place(self, word: int) -> str:
        return self.places if isinstance(self.places, str) else f"line {self.places[word]}"


def count_cells(counts: Counter[str], cells: Iterable[str]) -> None:
    if len(counts) < _MOST_DISTINCT:
        counts.update(cells)


def typed(pairs: Iterable[Pair], spans: Iterable[TokenSpan]) -> list[tuple[list[TokenSpan], str]]:
    """Gives each argument the label of the last span that has its words."""
    types = {(start, end): label for start, end, label in spans}
    return [([(*words, types.get(words, UNTYPED)) for words in ranges], label) for ranges, label in pairs]


def tag_layers(sentences: Iterable[Sentence], named: str) -> dict[str, Counter[str]]:
    """Returns the columns that hold tags, with how often each tag occurs."""
    columns: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence in sentences:
        for name, cells in sentence.columns.items():
            count_cells(columns[name], cells)
    return {name: columns[name] for name in tag_columns(columns, named)}


def tagged_records(source: Source, sentences: Iterable[Sentence], layers: dict[str, Counter[str]]) -> Iterator[Record]:
    """Yields a record for each sentence, with the spans of all the layers."""
    readers = {name: _Layer(source, name, counts) for name, counts in layers.items() if counts.keys() - {"", "_", "-"}}
    if len(readers) > 1:
        source.report.note("several columns hold tags, and all were read as spans", some(list(readers)))
    for sentence in sentences:
        with source.skipping():
            given = [(layer, sentence.columns[name]) for name, layer in readers.items() if name in sentence.columns]
            spans = {span for layer, tags in given for span in layer.spans(tags, sentence)}
            labelled = any(not tags or set(tags) != {UNKNOWN} or not layer.has_outside for layer, tags in given)
            if sentence.pairs is None:
                labelled = labelled and not source.reads_links
                yield from_tokens(sentence.id, sentence.words, spans, labelled=labelled, **sentence.fields)
            else:
                relations = typed(sentence.pairs, sorted(spans))
                yield from_relations(sentence.id, sentence.words, relations, spans, **sentence.fields)
    for layer in readers.values():
        layer.finish()


def without_empty_words(source: Source, sentence: Sentence, tag_names: Iterable[str]) -> Sentence:
    """Returns the sentence without its empty words. One that has a label is a fault."""
    if all(sentence.words):
        return sentence
    for at in (at for at, word in enumerate(sentence.words) if not word):
        if any(sentence.columns[name][at] not in NO_SPAN for name in tag_names if name in sentence.columns):
            raise CfieError(f"{source.path}, {sentence.place(at)}: the word is empty. Fill it in.")
        source.note("an empty word outside every span was left out", sentence.place(at))

    def kept(cells: Iterable[Any]) -> list[Any]:
        return list(itertools.compress(cells, sentence.words))

    columns = {name: kept(cells) for name, cells in sentence.columns.items()}
    return sentence._replace(words=kept(sentence.words), columns=columns, places=kept(sentence.places))


def integer_names(source: Source, numbers: Iterable[int], called: str) -> dict[str, str]:
    """Returns the user's name for each integer. For prediction, which reads no label, a missing name is O."""
    given = source.survey("names", lambda _: dict(enumerate(source.options.tags.names())))
    names = {str(number): given.get(number, "") for number in sorted(numbers)}
    unnamed = [number for number, name in names.items() if not name]
    if unnamed and (not source.options.predicting or not finds_spans(source.task)):
        raise CfieError(
            f"{source.path}: {called} are integers, and no name was given for {some(unnamed)}. Name them with --labels "
            "(data.labels in a config): in order from 0, as in O,B-PER,I-PER, or by number, as in 4=PER,5=LOC."
        )
    return dict.fromkeys(names, "O") if unnamed else names


class _Layer:
    """Reads the spans of one column, and reports what is odd about its tags."""

    def __init__(self, source: Source, name: str, counts: Counter[str]) -> None:
        self._source, self._names = source, {}
        if are_integers(counts):
            names = integer_names(source, map(int, counts), f"the tags in {name}")
            self._names = {tag: names[str(int(tag))] for tag in counts}
            counts = Counter({self._names[tag]: count for tag, count in counts.items()})
        if outside := other_outside(counts):
            source.report.note(f"no tag is O, so the commonest, {outside!r}, was read as O", name)
            self._names = {
                tag: "O" if own == outside else own for tag, own in (self._names or {outside: outside}).items()
            }
            counts = Counter({"O" if tag == outside else tag: count for tag, count in counts.items()})
        self._dialect, self.has_outside = Dialect(counts), not OUTSIDE.isdisjoint(counts)
        self._lenient, self._runs, self._unopened = source.options.tags.mode == "lenient", 0, 0
        self._malformed = (
            f"malformed {'BIOES' if self._dialect.marks_ends else 'BIO'} tag run(s) in {name} were "
            f"{'read as spans' if self._lenient else 'dropped'} (tag mode {source.options.tags.mode})"
        )
        self._lists = {tag for tag in counts if sum(map(is_tag, tag.split())) > 2}
        plain = [tag for tag in counts if self._dialect.is_plain(tag)]
        self._oddities = {"": "no tag is O, so an empty tag was read as O"}
        if self.has_outside:
            self._oddities = {UNKNOWN: f"the tag {UNKNOWN} means unknown, and was read as no span"}
        if "O" in counts:
            self._oddities["0"] = "the tag 0 was read as O"
        if self._dialect.is_typed:
            self._oddities |= {tag: f"{tag!r} has no prefix such as B-, and was read as a label" for tag in plain[:9]}
        elif len(plain) == len(counts):
            source.report.note("no tag is O, so every word is in a span. Check these labels", some(plain))

    def spans(self, tags: Sequence[str], sentence: Sentence) -> Iterator[TokenSpan]:
        tags = [self._names.get(tag, tag) for tag in tags] if self._names else tags
        if self.has_outside and "" in tags:
            where = f"{self._source.path}, {sentence.place(tags.index(''))}"
            raise CfieError(f"{where}: the tag is empty. Write O for a word outside every span.")
        if self._lists and (listed := next((tag for tag in tags if tag in self._lists), None)):
            raise CfieError(
                f"{self._source.path}, {sentence.place(tags.index(listed))}: {listed[:80]!r} is several tags. Beside "
                "a sentence, give one tag for each word and nothing else, such as an intent."
            )
        for word, tag in enumerate(tags) if not self._oddities.keys().isdisjoint(tags) else ():
            if tag in self._oddities:
                self._source.note(self._oddities[tag], sentence.place(word))
        for span, opened, closed in self._dialect.runs(tags):
            self._runs, self._unopened = self._runs + 1, self._unopened + (not opened)
            if not (opened and closed):
                self._source.note(self._malformed, sentence.place(span[0]))
            if (opened and closed) or self._lenient:
                yield span

    def finish(self) -> None:
        """Withdraws the note about malformed runs if most open without B-, as they should in IOB1 and IO."""
        if self._lenient and not self._dialect.marks_ends and 2 * self._unopened > self._runs:
            del self._source.report.counts[self._malformed]
