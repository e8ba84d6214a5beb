"""The tables of our own recipes, and of the span model."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tools.tables.parts import RESULTS, gain_and_interval, markdown, mean_and_deviation, over_seeds, read

_WHOLE = {
    "maven": "MAVEN subset",
    "atis": "ATIS",
    "semeval": "SemEval",
    "wnut17": "WNUT-17",
    "gum": "GUM",
    "phee": "PHEE",
    "scierc": "SciERC's entities",
}
CORPORA = _WHOLE | {f"{name}-500": f"{title}, 500 sentences" for name, title in _WHOLE.items()}
MAIN = ("few.macro_f1", "macro_f1", "micro_f1")


def figures_of(system: str, corpus: str) -> dict[str, Any]:
    """Returns a system's test figures over its seeds, or none if it was not run."""
    if not (RESULTS / f"{system}-{corpus}.json").exists():
        return {}
    runs = [run["figures"] for run in read(f"{system}-{corpus}")["runs"]]
    return {key: over_seeds([run[key] for run in runs]) for key in runs[0]}


def _measured(system: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    return ((name, title, figures) for name, title in CORPORA.items() if (figures := figures_of(system, name)))


def _pair(figures: Mapping[str, Any]) -> str:
    return ", ".join(f"{figures[key]['mean']:.1f}" for key in MAIN[1:]) if figures else ""


def _in_full(figures: Mapping[str, Any]) -> list[str]:
    return [*(mean_and_deviation(figures[key]) for key in MAIN), f"{figures['calibration_error']['mean']:.3f}"]


def best() -> str:
    rows = [
        [title, *_in_full(figures), _pair(figures_of("anchor", name))] for name, title, figures in _measured("best")
    ]
    rows += [[f"{title}, with `data.unlabelled`", *_in_full(figures)] for _, title, figures in _measured("unlabelled")]
    return markdown(["Corpus", "Few MF1", "MF1", "Micro-F1", "Calibration error", "Fine-tuning"], rows)


def beside_fine_tuning() -> str:
    names = ("wnut17", "gum", "scierc")
    rows = [[CORPORA[name], *(_pair(figures_of(system, name)) for system in ("best", "anchor"))] for name in names]
    return markdown(["Macro-F1, micro-F1", "`ner`", "Fine-tuning RoBERTa-base"], rows)


def frozen() -> str:
    def lead_over(baseline: Mapping[str, Any] | None) -> str:
        behind = baseline and baseline["gain"]["macro_f1"]
        return gain_and_interval(behind and {"mean": -behind["mean"], "low": -behind["high"], "high": -behind["low"]})

    rows = [
        [title, *_in_full(figures), *(lead_over(baselines.get(system)) for system in ("plain", "bilstm"))]
        for name, title, figures in _measured("frozen")
        for baselines in [read(f"frozen-{name}")["baselines"]]
    ]
    header = ["Corpus", "Few MF1", "MF1", "Micro-F1", "Calibration error", "MF1 over `plain`", "MF1 over `bilstm`"]
    return markdown(header, rows)


def fast() -> str:
    rows = []
    for name, title, figures in _measured("fast"):
        results = read(f"fast-{name}")
        speeds, teacher = results["speed"], results["runs"][0]["distilled"]["teacher"]
        others = [
            f"{speeds[peer]['ours_over_it']['median']:.1f}" for peer in ("best", "spaCy's NER", "ONNX Runtime, int8")
        ]
        rows.append(
            [
                title,
                ", ".join(f"{teacher[key]:.1f}" for key in MAIN[1:]),
                _pair(figures),
                f"{speeds['fast']['words_per_second']:,.0f}",
                *others,
            ]
        )
    return markdown(
        ["Corpus", "Teacher", "Student", "Words/s", "Over the teacher", "Over spaCy's NER", "Over ONNX int8"], rows
    )


def real_text() -> str:
    scores = read("real-text")["micro_f1"]
    changes = [*next(iter(scores.values()))]
    rows = [[CORPORA[name], *(f"{own[change]:.1f}" for change in changes)] for name, own in scores.items()]
    return markdown(["Micro-F1", *map(str.capitalize, changes)], rows)


def applying() -> str:
    files, rows = {name: read(f"applying-{name}") for name in ("best", "fast")}, []
    for name, results in files.items():
        speeds, peaks = results["words_per_second"], results["peak_mb"].items()
        memory = "; ".join(f"{size:,} for {int(count):,} rows" for count, size in peaks)
        rates = [f"{speeds[way]['median']:,.0f}" for way in ("predict", "serve")]
        rows.append([f"`{name}`", *rates, f"{speeds['ratio']['median']:.0%}", memory])
    return markdown(["Model", "One call, words/s", "`serve`, words/s", "Share", "`predict`'s peak, MB"], rows)


def end_to_end() -> str:
    corpora = {"genia": "GENIA", "scierc": "SciERC", "geneva": "GENEVA", "phee": "PHEE"}
    systems = {"span_model": "span model", "tagger": "tagger", "two_models": "two models"}
    rows = []
    for corpus, title in corpora.items():
        results: dict[str, Any] = {}
        for path in sorted(RESULTS.glob(f"end-to-end-{corpus}*.json")):
            results |= read(path.stem)
        for own, name in ((results[key], name) for key, name in systems.items() if key in results):
            keys = ("micro_f1", "strict.micro_f1", "spans.micro_f1", "inner.recall", "macro_f1")
            figures = [f"{own['figures'][key]:.1f}" if key in own["figures"] else "" for key in keys]
            few = "{macro_f1:.1f} ({types}, {mentions})".format(**own["few"]) if own["few"]["types"] else ""
            lost = [*own.get("lost", {}).values()][-1:]
            shares = [f"{(sum(each.values()) - each['gold']) / each['gold']:.0%}" for each in lost]
            note = "" if own.get("encoder") == "tuned" else ", frozen"
            rows.append([f"{title}, {name}{note}", *figures, few, *shares])
    header = ["", "Micro-F1", "Strict", "Spans", "Inner recall", "MF1", "Few MF1 (labels, mentions)", "Lost"]
    return markdown(header, rows)


def new_label() -> str:
    results = read("new-label")
    titles = {"start": "The start", "run": "From the run", "model": "From the model alone", "control": "Without replay"}
    rows = [
        [titles[name], *(f"{model['test'][key]:.1f}" for key in ("old_labels_f1", "new_label_f1"))]
        for name, model in results["models"].items()
    ]
    return markdown(["Model", "Old labels' micro-F1", "New label's F1"], rows)


RECIPE_TABLES: dict[str, Callable[[], str]] = {
    "best": best,
    "beside-fine-tuning": beside_fine_tuning,
    "frozen": frozen,
    "fast": fast,
    "real-text": real_text,
    "applying": applying,
    "end-to-end": end_to_end,
    "new-label": new_label,
}
