"""The tables on trees and graphs, from the files that `benchmarks.trees` wrote."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tools.tables.parts import markdown, mean_and_deviation, over_seeds, read

_CASES = {
    "joint": "`joint`, SciERC",
    "events": "`events`, PHEE",
    "events-geneva": "`events`, GENEVA",
    "re": "`semeval:frozen`",
    "light-gum": "`ner:light`, GUM",
    "light-gum-500": "`ner:light`, 500 of GUM's sentences",
    "light-scierc": "`joint:light`, SciERC",
    "maven": "`maven:subset`",
}


def parser() -> str:
    runs, figures = read("trees-ewt")["runs"], ("uas", "las", "pos", "edge_f1")
    rows = [[f"UD English EWT, {split}", *(f"{runs[split][key]:.1f}" for key in figures)] for split in ("dev", "test")]
    table = markdown(["From gold tokens", "Unlabelled attachment", "Labelled", "POS", "Enhanced edges' F1"], rows)
    return f"{table}\n\nTraining took {runs['seconds'] / 60:.0f} minutes."


def graphs() -> str:
    runs, titles = (
        read("trees-graphs")["runs"],
        {"derived": "Our rules", "tree": "spaCy's tree", "learnt": "A parser of EWT's graphs"},
    )
    return markdown(list(titles.values()), [[f"{runs[name]['f1']:.1f}" for name in titles]])


def trees() -> str:
    def cell(runs: Sequence[Mapping[str, Any]]) -> str:
        scores = [run.get("test", run["dev"]) for run in runs]
        return ", ".join(
            mean_and_deviation(over_seeds([each[key] for each in scores])) for key in ("macro_f1", "micro_f1")
        )

    rows = []
    for name, title in _CASES.items():
        runs = read(f"trees-{name}")["runs"]
        cells = [cell(runs[kind]) if kind in runs else "" for kind in ("spacy", "none", "learnt")]
        agreement = f"{runs['learnt'][0]['parser']['uas']:.1f}" if "learnt" in runs else ""
        rows.append([title, str(len(runs["spacy"])), *cells, agreement])
    return markdown(["System", "Seeds", "spaCy's trees", "No trees", "Learnt trees", "Heads as spaCy's, %"], rows)


def speed() -> str:
    runs, rows = read("trees-speed")["runs"], []
    for name, title in {"learnt": "Learnt trees", "spacy": "spaCy's trees", "spaCy's pipeline": "spaCy alone"}.items():
        one, many = runs[name].values()
        lead = f"{many['ours_over_it']['median']:.2f}" if "ours_over_it" in many else ""
        rows.append([title, f"{one['ms_per_call']:.1f}", f"{many['words_per_second']:,.0f}", lead])
    table = markdown(["", "One sentence, ms", "1,500 sentences, words/s", "Learnt over it"], rows)
    ceiling = round(runs["ceiling"]["long stream"]["words_per_second"], -3)
    return f"{table}\n\nWith a device that answers at once, one core feeds the learnt model {ceiling:,.0f} words/s."


PARSER_TABLES: dict[str, Callable[[], str]] = {
    "parser": parser,
    "graphs": graphs,
    "trees": trees,
    "parser-speed": speed,
}
