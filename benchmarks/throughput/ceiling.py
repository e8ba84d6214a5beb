"""How many words a second the host could feed a tagger's device that took no time, beside spaCy's bare tokenizer.

    python -m benchmarks.throughput.ceiling MODEL TEXTS CORES

It runs as on an accelerator, in a process of its own that is held to so many cores. The device answers that every
tenth word is a span. The `first pass` meets each word for the first time, and the `long stream` repeats the texts.
"""

import dataclasses
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

STARTING_SECONDS, STREAM_SECONDS = 10, 8
"""The long stream is timed once any workers have had the time to start."""


def answering_at_once(program: Any, *arguments: Any) -> Future:
    """Stands in for compiling a Program."""
    import jax
    import numpy as np

    from cfie_jax.inference.decoding.trees import Parsed

    def answer(*given: Any) -> Any:
        if program.name != "predict":
            return given[1]  # The table that it would have written into.
        lengths, places = np.asarray(given[-1].ranges)[:, :1, 1:], np.arange(given[-1].width)
        tags = ((places % 10 == 5) & (places < lengths)).astype(np.uint16)
        results = jax.device_put((tags, np.full(tags.shape, 0.9, np.float32)))
        if given[2].of_parser is None:
            return results, None, None
        return results, None, Parsed(jax.device_put(np.ones((len(tags), len(places), 4), np.int32)), None)

    done: Future = Future()
    done.set_result(answer)
    return done


def first_pass(words_in: Callable[[Iterable[str]], Iterable[int]], texts: list[str]) -> float:
    started = time.perf_counter()
    return sum(words_in(texts)) / (time.perf_counter() - started)


def long_stream(words: Iterator[int], starting: float, seconds: float) -> float:
    """Results come in chunks, so the timing runs from one wait for a chunk to another."""

    def after(least: float) -> float:
        started = before = time.perf_counter()
        total = 0
        for count in words:
            now = time.perf_counter()
            if now - started > least and now - before > 0.01:
                break
            total, before = total + count, now
        return total / (now - started)

    after(starting)
    return after(seconds)


def main() -> None:
    folder, path, cores = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    os.environ["JAX_PLATFORMS"] = "cpu"
    import spacy

    from cfie_jax.devices.programs import Program
    from cfie_jax.inference.extractor import Extractor
    from cfie_jax.storage.model_folder import load_model
    from cfie_jax.syntax.pipelines import locate

    Program._compile = answering_at_once  # type: ignore[method-assign, assignment]
    model, texts = load_model(folder), Path(path).read_text(encoding="utf-8").splitlines()
    extractor = Extractor(dataclasses.replace(model, config=dataclasses.replace(model.config, hardware="accelerator")))
    extractor(texts[0])
    tokenizer: Any = spacy.load(locate(model.config.data.spacy_model), exclude=["vectors"]).tokenizer

    def ours(stream: Iterable[str]) -> Iterator[int]:
        return (len(record.tokens) for record in extractor.pipe(stream))

    def bare(stream: Iterable[str]) -> Iterator[int]:
        return (len(doc) for doc in tokenizer.pipe(stream))

    figures, peer = {}, [first_pass(bare, texts) for _ in range(2)]
    if model.parser or not model.task.needs([model.rule]):  # spaCy's parser would take a minute over it.
        figures["first pass"] = {"words_per_second": first_pass(ours, texts), "tokenizer_words_per_second": peer[0]}
    speed = long_stream(ours(itertools.cycle(texts)), STARTING_SECONDS, STREAM_SECONDS)
    figures["long stream"] = {"words_per_second": speed, "tokenizer_words_per_second": peer[1]}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
