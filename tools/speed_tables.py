"""The tables of speed and memory, for result_tables.py."""

import re
import statistics
from collections.abc import Callable, Mapping
from typing import Any

from tools.table_parts import Row, hardware, markdown, read


def median_and_range(ratio: Mapping[str, float]) -> str:
    return f"{ratio['median']:.2f} [{ratio['least']:.2f},{ratio['most']:.2f}]"


def per_second(value: float) -> str:
    """Three significant digits, which is more than the rounds agree on."""
    return f"{float(f'{value:.3g}'):,.0f}"


def steps_row(title: str, job: Mapping[str, Any]) -> Row:
    if "over_pytorch" not in job:
        return [title, per_second(job["tokens_per_second"]), "", ""]
    theirs = job["pytorch"][job["fastest_pytorch"]]["tokens_per_second"]
    return [title, per_second(job["tokens_per_second"]), per_second(theirs), median_and_range(job["over_pytorch"])]


def headline_speed() -> str:
    results = read("throughput")
    systems, jobs = results["text"]["systems"], results["jobs"]
    ours = systems["ner, Python"]["short texts"]["words_per_second"]
    rows: list[Row] = [
        [f"`ner` from raw text, beside {name}", per_second(ours), per_second(own["words_per_second"]), ratio]
        for name in ("transformers, f32", "transformers, bf16", "ONNX Runtime, int8")
        for own in [systems[name]["short texts"]]
        for ratio in [median_and_range(own["ours_over_it"])]
    ]
    rows += [
        steps_row(f"CFIE's {title} from arrays, beside PyTorch", jobs[job])
        for title, job in (("training", "tagger training at 32"), ("counterfactuals", "tagger counterfactual at 64"))
    ]
    table = markdown(["Job", "Words/s", "The peer's", "Speed-up [range]"], rows)
    return f"These are medians of {results['rounds']} rounds on MAVEN's sentences, on {hardware(results)}.\n\n{table}"


def from_text() -> str:
    results = read("throughput")

    def cell(own: Mapping[str, Any], figure: str) -> str:
        value = per_second(own[figure]) if figure == "words_per_second" else f"{own[figure]:,.0f}"
        return value + (f" ({own['ours_over_it']['median']:.2f})" if "ours_over_it" in own else "")

    columns = {"one sentence": "ms_per_call", "short texts": "words_per_second", "documents": "words_per_second"}
    rows = [
        [
            re.sub(r"^([\w:]+)(?=, (Python|spaCy|command))", r"`\1`", name),
            *(cell(own[texts], figure) for texts, figure in columns.items()),
        ]
        for name, own in results["text"]["systems"].items()
    ]
    table = markdown(["System", "One sentence, ms", "Short texts, words/s", "Documents, words/s"], rows)
    return f"{table}\n\nThese are medians of {results['text']['rounds']} rounds on {hardware(results)}."


def ceilings() -> str:
    results = read("throughput")
    rows = [
        [
            re.sub(r"^([\w:]+)", r"`\1`", name).replace("1 core(s)", "1 core").replace("(s)", "s"),
            *map(per_second, (ours, bare)),
            f"{ours / bare:.2f}",
        ]
        for name, own in results["text"]["ceilings"].items()
        for ours, bare in [(own["words_per_second"], own["tokenizer_words_per_second"])]
    ]
    return markdown(["The host's ceiling", "Words/s", "spaCy's bare tokenizer, on one core", "Ratio"], rows)


def steps() -> str:
    results = read("throughput")
    rows = [
        [
            *steps_row(name, job),
            f"{job['share_of_peak']:.0%}" if "share_of_peak" in job else "",
            f"{job['compiled']['seconds']:.0f}",
        ]
        for name, job in results["jobs"].items()
    ]
    table = markdown(["Job and batch size", "Tokens/s", "In PyTorch", "Speed-up", "Of peak", "Compiling, s"], rows)
    return (
        f"{table}\n\nThese are {results['rounds']} rounds on {hardware(results)}. The tagger's counterfactual takes "
        f"{results['counterfactual_over_plain']:.1f} times as long as its plain inference."
    )


def sentences() -> str:
    results = read("sentences")
    figures = {"f1": "{:.1f}", "spans_cut": "{}", "microseconds_per_word": "{:.1f}"}
    rows = [
        [
            name,
            *(
                " / ".join(form.format(own[splitter][figure]) for splitter in ("rules", "spacy"))
                if own["rules"]["spans"] or figure != "spans_cut"
                else ""
                for figure, form in figures.items()
            ),
        ]
        for name, own in results["corpora"].items()
    ]
    table = markdown(["Rules / spaCy", "F1 of sentence starts", "Gold spans cut", "\N{MICRO SIGN}s a word"], rows)
    return f"{table}\n\nThese are with `{results['pipeline']}`, on {hardware(results)}. The times include tokenizing."


def h100() -> str:
    rows = []
    for title, name in (("Training `maven:subset`", "maven-subset"), ("Predicting with `ner`", "ner")):
        results = read(f"h100-{name}")
        seconds = [f"{results['seconds'][part]:.1f}" for part in ("tracing", "host", "compiling")]
        rows.append([title, f"{results['seconds']['device']:.2f}", *seconds, str(len(results["programs"]))])
    header = ["Seconds", "Device, estimated", "Tracing", "Other host work", "Compiling", "Programs"]
    return markdown(header, rows)


def scaling() -> str:
    results = read("scaling")
    rows = [["Starting `maven:subset` from the cache", f"{statistics.median(results['later_starts_seconds']):g}"]]
    runs = {f"A whole one-epoch run on ATIS \N{MULTIPLICATION SIGN}{run['copies']}": run for run in results["corpus"]}
    for key, step in (("long_resumed", "resumed path"), ("long_general", "general step")):
        runs[f"A {results[key]['tokens']:,}-token sentence, {step}"] = results[key]
    rows += [[label, f"{run['seconds']:g}", f"{run['mb']:,}"] for label, run in runs.items()]
    table = markdown(["Job", "Seconds", "Peak MB"], rows)
    return f"{table}\n\nThese are from {hardware(results)}. All but the first include compiling."


SPEED_TABLES: dict[str, Callable[[], str]] = {
    "headline-speed": headline_speed,
    "from-text": from_text,
    "ceilings": ceilings,
    "sentences": sentences,
    "steps": steps,
    "h100": h100,
    "scaling": scaling,
}
