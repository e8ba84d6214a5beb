"""Serving beside spaCy and transformers: python -m benchmarks.serving --light RUN --best RUN --json FILE

Each system runs in processes of its own, on raw sentences. docs/performance.md says how to train the two models.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.measuring import machine, say, spread
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.splits import load_splits
from cfie_jax.inference.model_folder import load_model
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.pipelines import locate

CACHE_LIMIT = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2"}
"""As the package sets it for its own cache of programs, in place of which each system gets an empty one."""


def sentences(config: str) -> list[str]:
    """The test sentences of a corpus, as raw texts."""
    records = load_splits(resolve(config))["test"]
    return [" ".join(record.tokens[start:end]) for record in records for start, end in record.sentences()]


def first_words(texts: Sequence[str], words: int) -> list[str]:
    """The first texts, until they have this many words."""
    before = itertools.accumulate((len(text.split()) for text in texts), initial=0)
    return [text for text, count in zip(texts, before, strict=False) if count < words]


def in_new_process(job: dict[str, Any], **variables: str) -> dict[str, Any]:
    """Runs `benchmarks.served`, and adds the seconds from the command to its first answer."""
    started, command = time.time(), [sys.executable, "-m", "benchmarks.served"]
    done = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True, env=os.environ | variables)
    if done.returncode:
        raise CfieError(f"{job['kind']} failed on {job['source']}.")
    figures = json.loads(done.stdout.splitlines()[-1])
    return figures | {"start_seconds": figures.pop("answered_at") - started}


def measure(systems: dict[str, dict[str, Any]], texts: Sequence[str], flags: argparse.Namespace) -> dict[str, Any]:
    results: dict[str, Any] = {name: {} for name in systems}
    with tempfile.TemporaryDirectory() as scratch:
        for name, system in systems.items():
            say(f"{name}: with nothing compiled, then warm")
            many = first_words(texts, flags.encoder_words if system["has_encoder"] else flags.words)
            job = system | {"first": texts[0], "single": texts[1 : 1 + flags.texts], "many": many}
            figures = in_new_process(job, JAX_COMPILATION_CACHE_DIR=f"{scratch}/{name}", **CACHE_LIMIT)
            latencies, words = figures["latencies"], sum(len(text.split()) for text in many)
            results[name] = {
                "first_ever_start_seconds": figures["start_seconds"],
                "warm_up_seconds": figures["warm_up_seconds"],
                "latency_ms": 1000 * statistics.median(latencies),
                "slowest_latency_ms": 1000 * max(latencies),
                "words": words,
                "words_per_second": words / figures["many_seconds"],
            }
        starts: dict[str, list[dict[str, Any]]] = {name: [] for name in systems}
        for number, name in itertools.product(range(flags.rounds), systems):
            say(f"{name}: start {number + 1}")
            job = systems[name] | {"first": texts[0]}
            starts[name].append(in_new_process(job, JAX_COMPILATION_CACHE_DIR=f"{scratch}/{name}"))
    for name, runs in starts.items():
        results[name] |= {
            key: spread([run[key] for run in runs]) for key in ("start_seconds", "cpu_seconds", "peak_mb")
        }
    return results


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--light", required=True, help="a tagger without an encoder; spaCy runs its pipeline")
    parser.add_argument("--best", help="a tagger with an encoder; transformers runs the same one")
    parser.add_argument("--config", default="maven:subset", help="the corpus whose test sentences are read")
    parser.add_argument("--words", type=int, default=20_000, help="the size of the large call")
    parser.add_argument("--encoder_words", type=int, default=5_000, help="the same, for the systems with an encoder")
    parser.add_argument("--texts", type=int, default=40, help="how many single sentences are timed")
    parser.add_argument("--rounds", type=int, default=3, help="how many starts are timed")
    parser.add_argument("--json", type=Path, required=True)
    flags = parser.parse_args(arguments)

    pipeline, encoder = load_model(flags.light).config.data.spacy_model, {}
    systems: dict[str, dict[str, Any]] = {
        "light": {"kind": "cfie", "source": flags.light, "has_encoder": False},
        "spacy": {"kind": "spacy", "source": str(locate(pipeline)), "has_encoder": False},
        "spacy_ner": {"kind": "spacy_ner", "source": str(locate(pipeline)), "has_encoder": False},
    }
    if flags.best:
        model = load_model(flags.best)
        if model.encoder is None:
            parser.error(f"--best {flags.best} has no encoder")
        settings = model.config.model
        depth = max(model.encoder.spec.layer_numbers(settings.bert_layers))
        encoder = {"name": Path(settings.bert).name, "layers": depth, "precision": settings.bert_precision}
        systems["best"] = {"kind": "cfie", "source": flags.best, "has_encoder": True}
        systems["transformers"] = {"kind": "transformers", "source": str(model.encoder.folder), "has_encoder": True}
        systems["transformers"] |= {"tags": model.tags.size, "layers": depth, "half": encoder["precision"] == "bf16"}
    workload = {"corpus": flags.config, "pipeline": Path(pipeline).name, "encoder": encoder}
    workload |= {"texts": flags.texts, "rounds": flags.rounds}
    results = measure(systems, sentences(flags.config), flags)
    write_json(flags.json, {"machine": machine("spacy", "transformers"), "workload": workload, "systems": results})


if __name__ == "__main__":
    main()
