"""POS tags, entity tags and trees from spaCy, for sentences that are already split into words."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cfie_jax.support.messages import CfieError, progress
from cfie_jax.syntax import cache
from cfie_jax.syntax.pipelines import load_parser, locate
from cfie_jax.syntax.trees import repair

Parse = dict[str, list[Any]]
"""One sentence's columns, under the names that a Record gives them."""

SENTENCES_PER_CHUNK = 1000
TOKENS_PER_PROCESS = 50_000
"""Loading a pipeline takes about as long as parsing this many tokens."""
MAX_PROCESSES = 8


def parse(sentences: Sequence[Sequence[str]], pipeline: str, use_cache: bool = True) -> list[Parse]:
    """Returns each sentence's parse. A chunk is cached as soon as it is done, so an interrupted run can resume."""
    chunks = [sentences[at : at + SENTENCES_PER_CHUNK] for at in range(0, len(sentences), SENTENCES_PER_CHUNK)]
    entries = [cache.entry("parses", pipeline, chunk) for chunk in chunks]
    results = [_sharing_tags(cache.fetch(entry)) if use_cache else None for entry in entries]
    missing = [index for index, result in enumerate(results) if result is None]
    if missing:
        folder = locate(pipeline)
        with progress("parsing", sum(len(chunks[index]) for index in missing), " sentences") as bar:
            for index, parsed in zip(missing, _parse_chunks([chunks[i] for i in missing], folder), strict=True):
                results[index] = _sharing_tags(parsed)
                if use_cache:
                    cache.store(entries[index], parsed)
                bar.update(len(parsed))
    return [sentence for result in results for sentence in result or ()]


def _sharing_tags(parses: list[Parse] | None) -> list[Parse] | None:
    """Makes equal tags one string. A string for each token's tags would outweigh the rest of the corpus."""
    for sentence in parses or ():
        sentence.update({name: list(map(sys.intern, tags)) for name, tags in sentence.items() if name != "heads"})
    return parses


def readable(text: str) -> str:
    """Replaces lone surrogates, which spaCy cannot hash, and keeps the text's length."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _parse_chunks(chunks: Sequence[Sequence[Sequence[str]]], folder: Path) -> Iterator[list[Parse]]:
    if len(chunks) == 1:
        return iter([_parse_chunk(chunks[0], folder)])
    import joblib  # It would delay the start of every prediction.

    tokens = sum(len(words) for chunk in chunks for words in chunk)
    processes = max(1, min(joblib.cpu_count(), MAX_PROCESSES, len(chunks), tokens // TOKENS_PER_PROCESS))
    workers = joblib.Parallel(processes, return_as="generator", idle_worker_timeout=5)
    return workers(joblib.delayed(_parse_chunk)(chunk, folder) for chunk in chunks)


def _parse_chunk(sentences: Sequence[Sequence[str]], folder: Path) -> list[Parse]:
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
    return [
        {
            "pos": [token.tag_ or token.pos_ for token in doc],
            "entity_tags": [token.ent_type_ or "O" for token in doc],
            "heads": repair([token.head.i for token in doc]),
            "deprels": [token.dep_ for token in doc],
        }
        for doc in nlp.pipe(docs, batch_size=64)
    ]
