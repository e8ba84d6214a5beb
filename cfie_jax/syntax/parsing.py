"""POS tags, entity tags and trees from spaCy, for sentences that are already split into words."""

import math
import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cfie_jax.corpus.records import COLUMNS
from cfie_jax.support.messages import CfieError, progress
from cfie_jax.syntax import cache
from cfie_jax.syntax.pipelines import BLANK, load_parser, locate, needed_components
from cfie_jax.syntax.trees import repair
from cfie_jax.syntax.workers import in_workers

Parse = dict[str, list[Any]]
"""One sentence's columns, under the names that a Record gives them."""

SENTENCES_PER_CHUNK = 1000


def parse(
    sentences: Sequence[Sequence[str]], pipeline: str, use_cache: bool = True, entities: bool = True
) -> list[Parse]:
    """Returns each sentence's parse. A chunk is cached as soon as it is done, so an interrupted run can resume.

    Without `entities` there are no entity tags, which take half the time.
    """
    chunks = [sentences[at : at + SENTENCES_PER_CHUNK] for at in range(0, len(sentences), SENTENCES_PER_CHUNK)]
    results = [_cached(chunk, pipeline, entities) if use_cache else None for chunk in chunks]
    if missing := [index for index, result in enumerate(results) if result is None]:
        folder = parser_folder(pipeline)
        jobs = ((index, partial(_parse_chunk, chunks[index], folder, entities)) for index in missing)
        total = sum(len(chunks[index]) for index in missing)
        with progress("parsing", total, " sentences", delay=1 if len(missing) > 1 else math.inf) as bar:
            for index, parsed in in_workers(jobs, partial(load_parser, folder)):
                results[index] = _sharing_tags(parsed)
                if use_cache:
                    cache.store(_entry(chunks[index], pipeline, entities), parsed)
                bar.update(len(parsed))
    return [sentence for result in results for sentence in result or ()]


def parser_folder(pipeline: str) -> Path:
    if pipeline.startswith(BLANK):
        raise CfieError(
            f"This needs dependency trees or tags, and {pipeline} has only a tokenizer. Set data.spacy_model to a "
            "pipeline that has a parser, or data.trees to a parser that the config parser has trained on a treebank, "
            "or train a tagger that reads none: the default of the configs ner and ed, with model.span_model=never if "
            "spans overlap."
        )
    return locate(pipeline)


def _entry(chunk: Sequence[Sequence[str]], pipeline: str, entities: bool) -> Path:
    return cache.entry("parses", pipeline, chunk if entities else {"without entities": chunk})


def _cached(chunk: Sequence[Sequence[str]], pipeline: str, entities: bool) -> list[Parse] | None:
    """Parses with entity tags also serve where none are wanted."""
    found = cache.fetch(_entry(chunk, pipeline, entities))
    if found is None and not entities:
        found = cache.fetch(_entry(chunk, pipeline, True))
        for sentence in found or ():
            del sentence["entity_tags"]
    return _sharing_tags(found)


def _sharing_tags(parses: list[Parse] | None) -> list[Parse] | None:
    """Makes equal tags one string. A string for each token's tags would outweigh the rest of the corpus."""
    for sentence in parses or ():
        sentence.update({name: list(map(sys.intern, tags)) for name, tags in sentence.items() if name != "heads"})
    return parses


def readable(text: str) -> str:
    """Replaces lone surrogates, which spaCy cannot hash, and keeps the text's length."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _parse_chunk(sentences: Sequence[Sequence[str]], folder: Path, entities: bool) -> list[Parse]:
    nlp = load_parser(folder)  # It imports spaCy faster than a plain import does.
    from spacy.tokens import Doc

    if "parser" not in nlp.pipe_names:
        raise CfieError(f"The spaCy pipeline in {folder} has no dependency parser. Choose one that has.")
    docs = (
        # spaCy refuses empty words, and attaches blank ones without regard to sentence starts.
        Doc(
            nlp.vocab,
            words=[readable(word) if word.strip() else "_" for word in words],
            sent_starts=[index == 0 for index in range(len(words))],
        )
        for words in sentences
    )
    needed = needed_components(nlp, [column for column in COLUMNS if entities or column != "entity_tags"])
    return [
        {
            "pos": [token.tag_ or token.pos_ for token in doc],
            "heads": repair([token.head.i for token in doc]),
            "deprels": [token.dep_ for token in doc],
        }
        | ({"entity_tags": [token.ent_type_ or "O" for token in doc]} if entities else {})
        for doc in nlp.pipe(docs, batch_size=64, disable=[name for name in nlp.pipe_names if name not in needed])
    ]
