"""The throughput benchmark's part on the span model: what spans and links cost, over a tagger with the same encoder."""

from collections.abc import Callable
from typing import Any

from benchmarks.measuring import compilations, in_rounds, spread, time_ratios
from benchmarks.prepared import Prepared
from benchmarks.workload import Workload
from cfie_jax.decoding.findings import CorpusDecoder
from cfie_jax.decoding.on_host import HostDecoder
from cfie_jax.decoding.span_decoder import RankingPrograms, SpanDecoder
from cfie_jax.effects import Rule

RATIOS = {
    "joint_train_over_tagger": ("joint_train", "tagger_train"),
    "joint_inference_over_tagger": ("joint_inference", "tagger_inference"),
}
"""Ratios of times. Inference ends with the predictions on the host."""


def inference(work: Workload) -> Callable[[], Any]:
    vocabulary, runner, rule = work.architecture.vocabulary, work.runner(), Rule("plain")
    tags = vocabulary.tags(work.config.model.scheme)
    decoder: CorpusDecoder = HostDecoder(work.sample, tags, vocabulary.log_prior(tags), None)
    if vocabulary.shapes:
        decoder = SpanDecoder(RankingPrograms(vocabulary, work.mesh), work.sample, None)
    return lambda: decoder(runner.logits(work.weights, runner.load(work.sample), ["y"]), [rule]).spans(rule)


def measure(joint: Prepared, tagger: Prepared, steps: int, rounds: int) -> dict[str, Any]:
    jobs: dict[str, Callable[[], Any]] = {}
    tokens = {}
    for name, prepared in (("joint", joint), ("tagger", tagger)):
        work = Workload(prepared, steps, stride=1)
        jobs |= {f"{name}_train": work.our_training, f"{name}_inference": inference(work)}
        tokens[f"{name}_train"] = sum(int(work.schedule.batch(step)[0].lengths.sum()) for step in work.timed)
        tokens[f"{name}_inference"] = int(work.sample.lengths.sum())
    compiled = {}
    for name, job in jobs.items():
        with compilations() as durations:
            job()
        compiled[name] = {"programs": len(durations), "seconds": sum(durations)}
    times = in_rounds(jobs, rounds)
    ratios = time_ratios(times, RATIOS)
    return {name: each["median"] for name, each in ratios.items()} | {
        "spread": ratios,
        "real_tokens_per_second": {name: spread([tokens[name] / each for each in own]) for name, own in times.items()},
        "compilation": compiled,
        "workload": {
            "data": joint.config.data.source,
            "seed": joint.config.seed,
            "rounds": rounds,
            "real_tokens": tokens,
        },
    }
