"""One system of `benchmarks.serving`, in a process that imports nothing else. It reads its job from stdin."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Predict = Callable[[list[str]], object]
WarmUp = Callable[[], object]


def cfie(job: dict[str, Any]) -> tuple[Predict, WarmUp]:
    import cfie_jax

    extractor = cfie_jax.load(job["source"])
    return extractor, extractor.warm_up


def spacy(job: dict[str, Any], **options: Any) -> tuple[Predict, WarmUp]:
    import spacy

    nlp = spacy.load(job["source"], **options)
    return lambda texts: [doc.ents for doc in nlp.pipe(texts)], lambda: None


def spacy_ner(job: dict[str, Any]) -> tuple[Predict, WarmUp]:
    """The entity recogniser alone. In spaCy's English pipelines it shares nothing with the other components."""
    return spacy(job, exclude=["tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer"])


def transformers(job: dict[str, Any]) -> tuple[Predict, WarmUp]:
    """The layers that our model runs, at its precision, under an untrained head that mostly says O, as trained ones do.

    Many texts are sorted by length and batched, which is the pipeline's fastest use on a CPU.
    """
    import torch
    import transformers

    transformers.logging.set_verbosity_error()  # It would list the layers that are left out.
    names = dict(enumerate(["O", *(f"B-{tag}" for tag in range(1, job["tags"]))]))
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        job["source"],
        id2label=names,
        num_hidden_layers=job["layers"],
        dtype=torch.bfloat16 if job["half"] else torch.float32,
    )
    model.classifier.bias.data[0] = 10
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["source"])
    pipeline = transformers.pipeline("token-classification", model, tokenizer=tokenizer, aggregation_strategy="simple")
    return lambda texts: pipeline(sorted(texts, key=len), batch_size=min(16, len(texts))), lambda: None


def peak_mb() -> float:
    """Linux's `ru_maxrss` starts at the size of the process that forked this one, so its own count is read."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def seconds(work: Callable, *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def main() -> None:
    job = json.load(sys.stdin)
    predict, warm_up = {each.__name__: each for each in (cfie, spacy, spacy_ner, transformers)}[job["kind"]](job)
    predict([job["first"]])
    figures: dict[str, Any] = {"answered_at": time.time(), "cpu_seconds": time.process_time(), "peak_mb": peak_mb()}
    if "many" in job:
        figures["warm_up_seconds"] = seconds(warm_up)
        figures["latencies"] = [seconds(predict, [text]) for text in job["single"]]
        predict(job["many"])
        figures["many_seconds"] = seconds(predict, job["many"])
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
