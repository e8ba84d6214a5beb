"""From both sides' times to the published figures, and whether each aim is met."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from benchmarks.common.measuring import spread
from cfie_jax.evaluation.scores import correct_spans

LEAST_AGREEMENT = 0.7
"""PyTorch's time counts only if this share of the spans are ours. Rounding to bf16 moves those near a tie."""
LARGEST_DIFFERENCE = 1e-4
"""Or if its logits, in f32, differ from ours by at most this share of the largest."""


def job_figures(ours: Mapping[str, Any], theirs: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """One job's figures, from our result and that of each of PyTorch's setups. A speed-up is a ratio for each round."""
    if "error" in ours:
        return dict(ours)
    median, setups = statistics.median(ours["seconds"]), {}
    figures = {key: ours[key] for key in ("real_tokens", "compiled", "bytes_to_host") if key in ours}
    figures |= {"seconds": spread(ours["seconds"]), "tokens_per_second": ours["real_tokens"] / median}
    figures |= {"tflops": ours["flops"] / median / 1e12} if "flops" in ours else {}
    for setup, own in theirs.items():
        setups[setup] = {key: own[key] for key in ("error", "torch") if key in own}
        if own.get("output") is not None:
            setups[setup] |= _agreement(ours["output"], own["output"])
        if "error" not in setups[setup]:
            setups[setup]["tokens_per_second"] = ours["real_tokens"] / statistics.median(own["seconds"])
    if rates := {setup: own["tokens_per_second"] for setup, own in setups.items() if "error" not in own}:
        fastest = max(rates, key=rates.__getitem__)
        ratios = np.divide(theirs[fastest]["seconds"], ours["seconds"]).tolist()
        figures |= {"fastest_pytorch": fastest, "over_pytorch": spread(ratios)}
    return figures | {"pytorch": setups}


def _agreement(ours: Any, theirs: Any) -> dict[str, Any]:
    """Compares two jobs' spans, or their logits, which are lists of arrays by name."""
    if isinstance(ours, np.ndarray):
        share = 2 * len(correct_spans(theirs, ours)) / max(1, len(theirs) + len(ours))
        return {"same_spans": share} | ({"error": "Its spans are not ours."} if share < LEAST_AGREEMENT else {})
    own, other = (np.concatenate([array for name in ours for array in each[name]]) for each in (ours, theirs))
    difference = float(np.abs(own - other).max() / np.abs(own).max())
    error = {} if difference <= LARGEST_DIFFERENCE else {"error": f"Its logits differ from ours by {difference:.1g}."}
    return {"logit_difference": difference} | error


def aims(runs: Mapping[str, Any], jobs: Mapping[str, Any], batches: Mapping[str, tuple[int, int]]) -> list[dict]:
    """The aims for one H100. `batches` has each model's small and large batch. A figure that is missing is None."""

    def aim(name: str, figure: Callable[[], float], least: float | None = None, most: float | None = None) -> dict:
        bound = {"at_least": least} if most is None else {"at_most": most}
        try:
            value = figure()
        except KeyError:
            return {"aim": name, **bound, "measured": None, "met": None}
        return {"aim": name, **bound, "measured": value, "met": (least or 0) <= value <= (most or value)}

    def of(job: str, key: str, least: float) -> dict:
        return aim(
            f"{job}: {key}", lambda: jobs[job][key]["median"] if key == "over_pytorch" else jobs[job][key], least
        )

    def cost(batch: int) -> float:
        plain, counterfactual = (jobs[f"tagger {work} at {batch}"] for work in ("inference", "counterfactual"))
        return plain["tokens_per_second"] / counterfactual["tokens_per_second"]

    small, large = batches["tagger"]
    return [
        aim("whole run with nothing compiled: seconds", lambda: runs["cold"]["seconds"], most=30),
        aim("whole run after that: seconds", lambda: runs["warm"]["seconds"], most=15),
        aim("whole run: programs", lambda: runs["cold"]["timings"]["programs"]["count"], most=16),
        of(f"tagger training at {small}", "tokens_per_second", 750_000),
        of(f"tagger training at {large}", "tokens_per_second", 4_500_000),
        of(f"tagger inference at {large}", "tokens_per_second", 6_000_000),
        *(of(f"{model} inference at {batch}", "over_pytorch", 1) for model in batches for batch in batches[model]),
        *(
            aim(f"counterfactual over plain at {batch}: time", lambda batch=batch: cost(batch), most=2)  # type: ignore[misc]
            for batch in (small, large)
        ),
        of(f"bert training at {batches['bert'][1]}", "tflops", 250),
    ]
