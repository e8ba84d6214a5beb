"""The section that starts from raw text: our models through each interface, beside their peers in the same rounds."""

import itertools
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cfie_jax
from benchmarks.common.measuring import in_rounds, say, spread
from benchmarks.throughput import peers, text_models
from benchmarks.throughput.peers import Predict
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.storage.model_folder import load_model
from cfie_jax.syntax.pipelines import load_parser, locate

WORDS, SINGLE_TEXTS, DOCUMENT_SENTENCES = 3000, 20, 60
"""The size of each input, how many sentences are sent one at a time, and how many make a document."""
SENTENCE = "one sentence"


def sentences(source: str, task: str, splits: Sequence[str] = ("test",)) -> list[str]:
    found = load_splits(resolve(task, {"data.source": source}))
    return [record.text for split in splits for record in found[split]]


def inputs() -> dict[str, list[str]]:
    """Sentences of MAVEN's test split, and documents that are joined from GENIA's."""

    def first_words(texts: Sequence[str]) -> list[str]:
        before = itertools.accumulate((len(text.split()) for text in texts), initial=0)
        return [text for text, count in zip(texts, before, strict=False) if count < WORDS]

    short, joined = sentences("maven/subset", "ed"), first_words(sentences("genia", "ner"))
    documents = [" ".join(joined[at : at + DOCUMENT_SENTENCES]) for at in range(0, len(joined), DOCUMENT_SENTENCES)]
    return {SENTENCE: short[-SINGLE_TEXTS:], "short texts": first_words(short), "documents": documents}


def measure(scratch: Path, full: bool, rounds: int) -> Iterator[dict[str, Any]]:
    """Yields all the figures so far, after each part."""
    texts, folders = inputs(), dict[str, Path]()
    figures: dict[str, Any] = {"rounds": rounds, "words": {name: _words(own) for name, own in texts.items()}}
    figures |= {"systems": {}, "ceilings": {}}
    for name in list(text_models.CONFIGS)[: None if full else 2]:
        say(f"Timing {name} from raw text")
        config = resolve(*text_models.CONFIGS[name])
        folders[name] = folder = text_models.write_model(config, texts[SENTENCE], scratch / f"model{len(folders)}")
        model, ours = load_model(folder), f"{name}, Python"
        systems: dict[str, Predict] = {ours: cfie_jax.load(folder)}
        systems |= {f"{name}, spaCy": _in_spacy(folder, config.data.spacy_model, config.task)} if full else {}
        systems |= {"ner": peers.with_encoder, "maven:subset": peers.of_spacy}.get(name, lambda *_: {})(model, scratch)
        figures["systems"] |= side_by_side(systems, texts, rounds, ours)
        if full:
            commands = {f"{name}, command line": partial(_by_command, folder, scratch)}
            figures["systems"] |= side_by_side(commands, texts | {SENTENCE: texts[SENTENCE][:1]}, 1)
        yield figures
    stream = scratch / "stream.txt"
    stream.write_text("\n".join(sentences("maven/subset", "ed", ("train", "dev", "test"))), encoding="utf-8")
    for name, cores in itertools.product(("ner", "maven:subset")[: 1 + full], (1, 2)):
        say(f"The host's ceiling for {name} on {cores} core(s)")
        command = [sys.executable, "-m", "benchmarks.throughput.ceiling", str(folders[name]), str(stream), str(cores)]
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        figures["ceilings"] |= {f"{name}, {cores} core(s), {part}": own for part, own in found.items()}
        yield figures


def side_by_side(
    systems: Mapping[str, Predict], texts: Mapping[str, list[str]], rounds: int, ours: str | None = None
) -> dict[str, dict[str, Any]]:
    """Returns each system's speed on each input, and how many times as fast as it `ours` is within a round."""
    figures: dict[str, dict[str, Any]] = {name: {} for name in systems}
    for title, own in texts.items():
        calls = [[text] for text in own] if title == SENTENCE else [own]
        jobs: dict[str, Callable] = {name: partial(_each, predict, calls) for name, predict in systems.items()}
        in_rounds(jobs, 1)  # It compiles, and fills every cache.
        times = in_rounds(jobs, rounds)
        for name, seconds in times.items():
            median = statistics.median(seconds)
            figures[name][title] = {"words_per_second": _words(own) / median, "ms_per_call": 1000 * median / len(calls)}
            if ours not in (None, name):
                figures[name][title]["ours_over_it"] = spread(
                    [a / b for a, b in zip(seconds, times[ours], strict=True)]
                )
    return figures


def _each(predict: Predict, calls: Sequence[list[str]]) -> None:
    for texts in calls:
        predict(texts)


def _words(texts: Sequence[str]) -> int:
    return sum(len(text.split()) for text in texts)


def _in_spacy(folder: Path, pipeline: str, task: str) -> Predict:
    """A relation model pairs `doc.ents`, so spaCy's entity recogniser runs before it."""
    import spacy

    nlp = (
        spacy.load(locate(pipeline), enable=["ner"])
        if task == "re"
        else spacy.blank(load_parser(locate(pipeline)).lang)
    )
    nlp.add_pipe("cfie", config={"model": str(folder)})
    return lambda texts: list(nlp.pipe(texts))


def _by_command(folder: Path, scratch: Path, texts: list[str]) -> None:
    (scratch / "input.txt").write_text("\n".join(texts), encoding="utf-8")
    files = ["--input", str(scratch / "input.txt"), "--format", "lines", "--output", str(scratch / "output.jsonl")]
    subprocess.run([sys.executable, "-m", "cfie_jax.main", "predict", "--model", str(folder), *files], check=True)
