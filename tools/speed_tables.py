"""The tables of speed and memory, for result_tables.py."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

from tools.table_parts import Row, hardware, markdown, read


def median_and_range(ratio: Mapping[str, float]) -> str:
    return f"{ratio['median']:.2f} [{ratio['least']:.2f},{ratio['most']:.2f}]"


def tokens_per_second(value: float) -> str:
    """Three significant digits, which is more than the rounds agree on."""
    return f"{float(f'{value:.3g}'):,.0f}"


def speed_row(label: str, results: Mapping[str, Any], job: str, pytorch_job: str, ratio: str) -> Row:
    speeds = (results["real_tokens_per_second"][name]["median"] for name in (job, f"pytorch_{pytorch_job}"))
    return [label, *map(tokens_per_second, speeds), median_and_range(results["spread"][f"{ratio}_over_pytorch_tuned"])]


def headline_speed() -> str:
    results = read("throughput")
    jobs = {"train": "Training", "plain": "Plain inference", "counterfactual": "Counterfactual inference"}
    rows = [speed_row(label, results, job, job, job) for job, label in jobs.items()]
    table = markdown(["CFIE's tagger", "Tokens/s", "In PyTorch", "Speed-up [range]"], rows)
    rounds = results["workload"]["rounds"]
    return f"These are medians of {rounds} rounds on the MAVEN subset, on {hardware(results)}.\n\n{table}"


def throughput() -> str:
    results = read("throughput")
    relations = results["relations"]

    def tagger_row(label: str, job: str, pytorch_job: str) -> Row:
        costs = (results["compilation"][job]["seconds"], results["peak_memory_mb"][job])
        return [*speed_row(label, results, job, pytorch_job, job), *(f"{cost:.0f}" for cost in costs)]

    rows = [
        tagger_row("Tagger training", "train", "train"),
        tagger_row("Plain inference", "plain", "plain"),
        tagger_row("Counterfactuals, resumed path", "counterfactual", "counterfactual"),
        tagger_row("Counterfactuals, general step", "general", "counterfactual"),
        speed_row("C-GCN training", relations, "train", "train", "cgcn_train"),
        speed_row("Relation counterfactuals", relations, "counterfactual", "counterfactual", "path_counterfactual"),
    ]
    table = markdown(["Job", "Tokens/s", "In PyTorch", "Speed-up", "Compiling, s", "Step's MB"], rows)
    difference = max(*results["largest_logit_difference"].values(), *relations["largest_logit_difference"].values())
    return (
        f"{table}\n\nThese are {results['workload']['rounds']} rounds on {hardware(results)}, at commit "
        f"{results['commit']}.\nThe resumed path takes {results['counterfactual_over_plain']:.1f} times as long as "
        f"plain inference, the general step {results['general_over_plain']:.1f} times, and a relation's counterfactual "
        f"{relations['path_counterfactual_over_plain']:.1f} times.\n"
        f"Padding is {results['padding_share']['train_epoch']:.0%} of the tagger's epoch, "
        f"and the logits differ from PyTorch's by at most {difference:.1e}."
    )


def throughput_by_model() -> str:
    results = read("throughput-full")

    def cells(job: Mapping[str, Any]) -> Row:
        speed, share = tokens_per_second(job["tokens_per_second"]), job["share_of_peak"]["median"]
        return [speed, median_and_range(job["speed_up"]), f"{share:.0%}"]

    rows = [
        [run["model"], str(run["batch"]), *cells(run["training"]), *cells(run["inference"])] for run in results["full"]
    ]
    header = [
        "Model",
        "Batch",
        "Training, tokens/s",
        "Speed-up",
        "Of peak",
        "Inference, tokens/s",
        "Speed-up",
        "Of peak",
    ]
    return f"{markdown(header, rows)}\n\nThese are 3 rounds on {hardware(results)}."


def scaling() -> str:
    results = read("scaling")
    rows = [["Starting `maven:subset` from the cache", f"{statistics.median(results['later_starts_seconds']):g}"]]
    runs = {f"A whole one-epoch run on ATIS \N{MULTIPLICATION SIGN}{run['copies']}": run for run in results["corpus"]}
    for key, step in (("long_resumed", "resumed path"), ("long_general", "general step")):
        runs[f"A {results[key]['tokens']:,}-token sentence, {step}"] = results[key]
    rows += [[label, f"{run['seconds']:g}", f"{run['mb']:,}"] for label, run in runs.items()]
    table = markdown(["Job", "Seconds", "Peak MB"], rows)
    return f"{table}\n\nThese are from {hardware(results)}. All but the first include compiling."


def throughput_spans() -> str:
    results = read("throughput-spans")
    own = results["spans"]
    rows = [
        [
            title,
            *(
                tokens_per_second(own["real_tokens_per_second"][f"{name}_{job}"]["median"])
                for name in ("joint", "tagger")
            ),
            "{median:.2f} [{least:.2f},{most:.2f}]".format(**own["spread"][f"joint_{job}_over_tagger"]),
            f"{own['compilation'][f'joint_{job}']['seconds']:.0f}",
        ]
        for job, title in {"train": "Training", "inference": "Inference, with decoding"}.items()
    ]
    table = markdown(["Job", "Tokens/s", "The tagger's", "Time over the tagger's", "Compiling, s"], rows)
    return f"{table}\n\nThese are {own['workload']['rounds']} rounds on {hardware(results)}."


def serving() -> str:
    results = read("serving")
    workload, systems = results["workload"], results["systems"]
    titles = {
        "light": "`light`",
        "spacy": f"spaCy's `{workload['pipeline']}`",
        "spacy_ner": "Its entity recogniser alone",
        "best": "`best`",
        "transformers": "transformers' pipeline",
    }
    rows = [
        [
            titles[name],
            f"{system['start_seconds']['median']:.1f}",
            f"{system['peak_mb']['median']:,.0f}",
            f"{system['first_ever_start_seconds']:.1f}",
            f"{system['warm_up_seconds']:.0f}",
            f"{system['latency_ms']:.0f} ({system['slowest_latency_ms']:.0f})",
            tokens_per_second(system["words_per_second"]),
        ]
        for name, system in systems.items()
    ]
    header = ["System", "Start, s", "Peak MB", "First start, s", "Warm-up, s", "One sentence, ms", "Words/s"]
    notes = (
        f"These are from {hardware(results)}, on the test sentences of `{workload['corpus']}`. A start is the "
        f"median of {workload['rounds']}.\nOne sentence is the median, and the slowest, of {workload['texts']}. "
        f"Words a second are of one call with {systems['light']['words']:,} words."
    )
    if encoder := workload["encoder"]:
        notes += (
            f"\nThe last two run {encoder['layers']} layers of `{encoder['name']}` in "
            f"{'bf16' if encoder['precision'] == 'bf16' else 'f32'}, on {systems['best']['words']:,} words."
        )
    return f"{markdown(header, rows)}\n\n{notes}"


SPEED_TABLES: dict[str, Callable[[], str]] = {
    "headline-speed": headline_speed,
    "throughput": throughput,
    "throughput-by-model": throughput_by_model,
    "throughput-spans": throughput_spans,
    "scaling": scaling,
    "serving": serving,
}
