"""Model-labelled training records: a model's own confident answers on `data.unlabelled`, or a teacher's answers."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cfie_jax.config.schema import Config
from cfie_jax.corpus.readers import ReadOptions, read_in_parts
from cfie_jax.corpus.readers.opening import options_beside
from cfie_jax.corpus.records import Record, finds_spans, from_tokens, labels_of
from cfie_jax.corpus.splits.loading import Splits
from cfie_jax.corpus.splits.recurring import sentence_keys, without_punctuation
from cfie_jax.inference.extractor import Extractor
from cfie_jax.support.files import input_path
from cfie_jax.support.messages import inform
from cfie_jax.syntax.annotate import annotate

OWN_SHARE = 1
"""For each annotated sentence, a model adds at most this many that it labelled itself."""
READ_SHARE = 10
"""And at most this many are read from `data.unlabelled`, for a student too."""
DOUBTFUL, SURE = 0.25, 0.6
"""A sentence is left out if any of its candidates has a chance between these."""
VARIATIONS, REPLACED_WORDS = 4, 0.15
"""How many altered copies of each training sentence a teacher labels, and the share of other words that change."""
_SHARED_WORDS = 8
"""A sentence that has this many words in a row in common with a held-out one counts as that one."""


def unlabelled_sentences(config: Config, splits: Splits) -> list[Record]:
    """Returns the first distinct sentences of `data.unlabelled` that no split has, as a record each."""
    if not config.data.unlabelled:
        return []
    path, options = input_path(config.data.unlabelled), ReadOptions.of(config.task, config.data)
    options = options_beside(path, dataclasses.replace(options, format=None, empty_texts="unlabelled"))
    known = {key for records in splits.values() for record in records for key in sentence_keys(record)}
    held = {run for name in splits.keys() - {"train"} for record in splits[name] for run in _runs(record)}
    most, found, read = READ_SHARE * sum(len(each.sentences()) for each in splits["train"]), list[Record](), 0
    for part in read_in_parts(path, options):
        bare = [dataclasses.replace(each, spans=() if finds_spans(config.task) else each.spans) for each in part]
        for sentence in _sentences(annotate(bare, config, str(path), frozenset(), use_cache=False)):
            [key], read = sentence_keys(sentence), read + 1
            if key not in known and held.isdisjoint(_runs(sentence)) and len(found) < most:
                found.append(dataclasses.replace(sentence, labelled=False))
                known.add(key)
        if len(found) >= most:
            break
    inform(f"Took {len(found):,} of the {read:,} sentences read from {path}. None repeats a text of any split.")
    return found


def _runs(record: Record) -> Iterator[tuple[str, ...]]:
    words = [without_punctuation(word.casefold()) for word in record.tokens if any(map(str.isalnum, word))]
    return zip(*(words[start:] for start in range(_SHARED_WORDS)), strict=False)


def _sentences(records: Iterable[Record]) -> Iterator[Record]:
    """Yields each sentence as a record, with its spans and without relations."""
    for record in records:
        for start, end in record.sentences():
            ranges = ((*span.token_range, span.label) for span in record.spans)
            spans = [
                (first - start, last - start, label) for first, last, label in ranges if start <= first < last <= end
            ]
            yield from_tokens(f"{record.id}:{start}", record.tokens[start:end], spans)


def confident(model: Extractor, sentences: Sequence[Record], train: Sequence[Record], config: Config) -> list[Record]:
    """Returns the sentences of which the model is sure, with its labels. Those with the rarest labels come first.

    It is surest where it finds nothing, so such sentences get no larger a share than they have in training.
    """
    answers = model(sentences, threshold=DOUBTFUL) if sentences else []
    sure = [each for each in answers if _least_score(each) >= SURE]
    counts = Counter(label for record in train for label in labels_of(record, config.task))
    annotated = list(_sentences(train))
    empty_share = sum(not each.spans for each in annotated) / len(annotated)
    labelled = [each for each in sure if each.spans]
    labelled.sort(
        key=lambda each: min((counts[label] for label in labels_of(each, config.task)), default=counts.total())
    )
    kept = labelled[: round(OWN_SHARE * len(annotated) * (1 - empty_share))]
    empty = [each for each in sure if not each.spans][: round(len(kept) * empty_share / max(1 - empty_share, 0.01))]
    inform(f"The model is sure of {len(sure):,} unlabelled sentences, and trains on {len(kept) + len(empty):,}.")
    return kept + empty


def _least_score(record: Record) -> float:
    return min([span.score or 1 for span in record.spans] + [link.score or 1 for link in record.relations], default=1)


def variations(train: Sequence[Record], seed: int) -> list[Record]:
    """Returns unlabelled copies of the training sentences, in which a teacher has something new to show.

    Half the mentions become another of the same label, and some other words become any word of the same case.
    """
    sentences, rng = list(_sentences(train)), np.random.default_rng(seed)
    mentions, words = defaultdict(list), defaultdict(list)
    for sentence in sentences:
        for span in sentence.spans:
            mentions[span.label].append(sentence.tokens[slice(*span.token_range)])
        for word in filter(str.isalpha, sentence.tokens):
            words[word[0].isupper()].append(word)

    def drawn(items: Sequence) -> Sequence[str]:
        return items[int(rng.integers(len(items)))]

    def varied(sentence: Record) -> Iterator[str]:
        starts, at = {span.token_range[0]: span for span in sentence.spans}, 0
        while at < len(sentence.tokens):
            word, span = sentence.tokens[at], starts.get(at)
            if span:
                yield from (
                    drawn(mentions[span.label]) if rng.random() < 0.5 else sentence.tokens[slice(*span.token_range)]
                )
            else:
                yield str(drawn(words[word[0].isupper()])) if word.isalpha() and rng.random() < REPLACED_WORDS else word
            at = span.token_range[1] if span else at + 1

    copies = itertools.product(range(VARIATIONS), sentences)
    return [from_tokens(f"{each.id}:{copy}", list(varied(each)), labelled=False) for copy, each in copies]
