"""The tables of speed."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from tools.tables.parts import Row, markdown, read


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
    systems = read("throughput-text")["text"]["systems"]
    peers = {"ner": ("transformers, f32", "transformers, bf16", "ONNX Runtime, int8"), "maven:subset": ("spaCy's NER",)}
    rows = [
        [f"`{ours}`", per_second(own["words_per_second"]), name, median_and_range(theirs["ours_over_it"])]
        for ours, names in peers.items()
        for name in names
        for own, theirs in [(systems[f"{ours}, Python"]["short texts"], systems[name]["short texts"])]
    ]
    return markdown(["Model", "Words/s", "Peer", "Speed-up [range]"], rows)


def from_text() -> str:
    results = read("throughput-text")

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
    return markdown(["System", "One sentence, ms", "Short texts, words/s", "Documents, words/s"], rows)


def ceilings() -> str:
    results = read("throughput-text")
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
    results = read("throughput-steps")
    rows = [
        [
            *steps_row(name, job),
            f"{job['share_of_peak']:.0%}" if "share_of_peak" in job else "",
            f"{job['compiled']['seconds']:.0f}",
        ]
        for name, job in results["jobs"].items()
    ]
    return markdown(["Job and batch size", "Tokens/s", "In PyTorch", "Speed-up", "Of peak", "Compiling, s"], rows)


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
    return markdown(["Rules / spaCy", "F1 of sentence starts", "Gold spans cut", "\N{MICRO SIGN}s a word"], rows)


def h100() -> str:
    rows = []
    for title, name in (("Training `maven:subset`", "maven-subset"), ("Predicting with `ner`", "ner")):
        results = read(f"h100-{name}")
        seconds = [f"{results['seconds'][part]:.1f}" for part in ("tracing", "host", "compiling")]
        rows.append([title, f"{results['seconds']['device']:.2f}", *seconds, str(len(results["programs"]))])
    header = ["Seconds", "Device, estimated", "Tracing", "Other host work", "Compiling", "Programs"]
    return markdown(header, rows)


SPEED_TABLES: dict[str, Callable[[], str]] = {
    "headline-speed": headline_speed,
    "from-text": from_text,
    "ceilings": ceilings,
    "sentences": sentences,
    "steps": steps,
    "h100": h100,
}
