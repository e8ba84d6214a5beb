"""Rewrites the tables of results in README.md and docs/ from benchmarks/results/: python tools/result_tables.py

A page marks a table's place with the lines <!--table:NAME--> and <!--/table-->, where NAME is a key of `TABLES`.
"""

import argparse
import re
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # So that it runs as a script too.

from tools.coco_tables import COCO_TABLES
from tools.parser_tables import PARSER_TABLES
from tools.recipe_tables import RECIPE_TABLES, figures_of
from tools.speed_tables import SPEED_TABLES
from tools.table_parts import ROOT, Row, gain_and_interval, hardware, markdown, mean_and_deviation, over_seeds, read

MARKED = re.compile(r"<!--table:(?P<name>[\w-]+)-->\n.*?<!--/table-->", re.DOTALL)

TITLES = {
    "few.macro_f1": "Few MF1",
    "mean_recall": "MR",
    "macro_f1": "MF1",
    "micro_f1": "Micro-F1",
    "pooled.macro_f1": "Pooled MF1",
    "official.macro_f1": "Official MF1",
    "domains.ai.micro_f1": "AI",
    "domains.literature.micro_f1": "Literature",
    "domains.music.micro_f1": "Music",
}
MAIN_FIGURES = ("few.macro_f1", "mean_recall", "macro_f1", "micro_f1")
ON_XEON = {"maven-subset", "maven-subset-table", "atis-authors-rebalancing"}
"""The corpus tables mark these files' rows with a dagger. `cfie compare` does not store the processor."""


# Accuracy


@dataclass(frozen=True)
class Score:
    """One system's figures in one result file."""

    name: str
    """The system as a config names it, which is also its key in published.json."""
    file: str
    figures: Mapping[str, Any]
    gain: Mapping[str, Any]
    """The gains over the file's baseline, or none."""
    note: str = ""

    @property
    def label(self) -> str:
        return f"`{self.name}`{'†' * (self.file in ON_XEON)}{self.note}"


def systems(file: str) -> dict[str, Score]:
    """The systems of a file that `cfie compare` wrote."""
    return {
        system["name"]: Score(system["name"], file, system["figures"], system.get("gain", {}))
        for system in read(file)["systems"]
    }


def rules(file: str) -> dict[str, Score]:
    """The rules of a file that `benchmarks.accuracy` wrote."""
    return {
        rule: Score(f"rules.rule={rule}", file, {key: over_seeds(seeds) for key, seeds in figures.items()}, {})
        for rule, figures in read(file)["test"].items()
    }


def pick(scores: Mapping[str, Score], names: str) -> list[Score]:
    return [scores[name] for name in names.split()]


def with_backbone(backbone: str, *files: str) -> list[Score]:
    """The systems of a comparison of CoCo's generators, named as variants that follow the backbone."""
    scores = {name: score for file in files for name, score in systems(file).items()}
    return [
        replace(score, name=backbone, note=" alone")
        if name == "backbone"
        else replace(score, name=f"{backbone},{name}")
        for name, score in scores.items()
    ]


def corpus_table(
    groups: Mapping[str, Sequence[Score]], figures: Sequence[str], gain: str, published: str | None = None
) -> str:
    """One row for each score, under the title of its group.

    Args:
        groups: The scores by title. An empty title gets no row.
        figures: The keys of the columns.
        gain: The figure whose gain follows its own column.
        published: The key of the corpus in published.json, whose columns come last.
    """
    paper = read("published")[published] if published else {"columns": [], "systems": {}}
    after = figures.index(gain) + 1
    titles = [TITLES[key] for key in figures]
    rows: list[Row] = []
    for title, scores in groups.items():
        if title:
            rows.append([f"**{title}**"])
        for score in scores:
            cells = [mean_and_deviation(score.figures.get(key)) for key in figures]
            cells.insert(after, gain_and_interval(score.gain.get(gain)))
            rows.append([score.label, *cells, *(f"{value:.1f}" for value in paper["systems"].get(score.name, ()))])
    return markdown(["System", *titles[:after], "Gain", *titles[after:], *paper["columns"]], rows)


def recipes(corpus: str) -> dict[str, Score]:
    """Our recipes, as far as `benchmarks.recipe` has run them."""
    found = {name: figures for name in ("frozen", "best") if (figures := figures_of(name, corpus))}
    return {name: Score(name, f"{name}-{corpus}", figures, {}) for name, figures in found.items()}


def maven_systems() -> dict[str, Score]:
    files = ("baselines", "networks", "table")
    scores = {name: score for file in files for name, score in systems(f"maven-subset-{file}").items()}
    return scores | recipes("maven")


def atis_systems() -> dict[str, Score]:
    return systems("atis-authors-rebalancing") | systems("atis-authors-table") | recipes("atis")


def tagging_table(corpus: str, static: Sequence[Score], by_rule: Mapping[str, Score], bert: Mapping[str, Score]) -> str:
    """The systems, CFIE's network under its other rules, and the tuned encoders."""
    samples = [
        replace(bert["cfie_bert x_only score.sample=500"], name="cfie_bert,x_only", gain={}),
        replace(
            bert["cfie_bert mask.scope=one_hop mask.site=input score.sample=500"],
            name="cfie_bert mask.scope=one_hop mask.site=input",
            gain={},
        ),
    ]
    x_only = replace(bert["cfie_bert x_only"], name="cfie_bert,x_only")
    groups = {
        "Systems, three seeds": static,
        "CFIE's network under other rules": pick(
            by_rule, "plain offset_only logit_adjusted tde_zero tde x_and_s tail auto"
        ),
        "Tuned encoders, one seed": [*pick(bert, "bert roberta bert_gcn"), x_only, bert["cfie_bert"]],
        "A sample of 500 sentences": samples,
    }
    return corpus_table(groups, (*MAIN_FIGURES, "pooled.macro_f1"), "macro_f1", corpus)


def maven() -> str:
    names = "word_list bilstm bilstm_crf cgcn dglstm focal balanced_softmax crt tau_norm lws logit_adjusted tde"
    files = ("bert", "encoders", "bert-gcn", "site")
    bert = {name: score for file in files for name, score in systems(f"maven-subset-{file}").items()}
    return tagging_table(
        "maven", pick(maven_systems(), f"{names} x_only cfie frozen best"), rules("maven-subset"), bert
    )


def atis() -> str:
    scores = atis_systems()
    static = [
        *pick(scores, "bilstm word_list bilstm_crf cgcn dglstm focal x_only cfie frozen"),
        *systems("atis-authors-rebalancing").values(),
    ]
    return tagging_table("atis", static, rules("atis-authors"), systems("atis-authors-bert"))


def semeval() -> str:
    generators = with_backbone("palstm", "semeval-coco-ablations", "semeval-coco-attacks")
    groups = {
        "Backbones, three seeds": list(systems("semeval").values()),
        "CoCo, three seeds": [*with_backbone("palstm", "semeval-coco"), *with_backbone("aggcn", "semeval-coco-aggcn")],
        "R-BERT, one seed": [
            *systems("semeval-rbert").values(),
            *(replace(score, note=" on MiniLM") for score in with_backbone("rbert", "semeval-coco-rbert")),
        ],
        "Each generator, one seed": generators,
        "Two rivals, one seed": with_backbone("palstm", "semeval-coco-closs", "semeval-coco-gan"),
    }
    figures = ("few.macro_f1", "macro_f1", "micro_f1", "official.macro_f1")
    return corpus_table(groups, figures, "official.macro_f1", "semeval")


def relation_systems(file: str, published: str | None = None) -> str:
    return corpus_table({"": list(systems(file).values())}, MAIN_FIGURES, "macro_f1", published)


def crossre() -> str:
    domains = [key for key in TITLES if key.startswith("domains.")]
    return corpus_table({"": with_backbone("palstm", "crossre-coco")}, ("macro_f1", "micro_f1", *domains), "micro_f1")


def pubmed() -> str:
    paper = read("published")["pubmed"]
    folds = [with_backbone("palstm", f"pubmed-coco-fold{fold}") for fold in range(5)]
    aggcn = read("pubmed-aggcn")["test"]

    def row(label: str, accuracies: Sequence[float], name: str = "") -> Row:
        values = (*accuracies, statistics.mean(accuracies), *paper["systems"].get(name, ()))
        return [label, *(f"{value:.1f}" for value in values)]

    rows = [
        row("Lookup of the arguments' names", read("pubmed-names")["accuracy"]["folds"]),
        row("`aggcn`", aggcn["accuracy"]["folds"], "aggcn"),
        row("`aggcn`, single sentences", aggcn["single_sentence_accuracy"]["folds"]),
    ]
    for scores in zip(*folds, strict=True):
        rows.append(row(scores[0].label, [score.figures["accuracy"]["mean"] for score in scores], scores[0].name))
    return markdown(["Accuracy in fold", *"01234", "Mean", *paper["columns"]], rows)


def headline_accuracy() -> str:
    corpora = [
        maven_systems() | {"auto": rules("maven-subset")["auto"]},
        atis_systems() | {"auto": rules("atis-authors")["auto"]},
    ]
    labels = {
        "word_list": "A word list",
        "bilstm": "A BiLSTM",
        "x_only": "CFIE without its correction",
        "cfie": "CFIE",
        "auto": "CFIE's network, with the rule chosen on dev",
        "frozen": "Our recipe, on a frozen encoder",
    }
    figures = ("few.macro_f1", "macro_f1")
    rows = [
        [label, *(f"{scores[name].figures[key]['mean']:.1f}" for scores in corpora for key in figures)]
        for name, label in labels.items()
    ]
    return markdown(["Macro-F1", "MAVEN, rare labels", "MAVEN, all", "ATIS, rare labels", "ATIS, all"], rows)


def ablation(variant: str) -> str:
    """One ablation of the CFIE paper, on both corpora side by side."""
    corpora = [systems(f"{corpus}-{variant}") for corpus in ("maven-subset", "atis-authors")]

    def cells(score: Score) -> Row:
        figures = [mean_and_deviation(score.figures[key]) for key in ("few.macro_f1", "macro_f1")]
        return [*figures, gain_and_interval(score.gain.get("macro_f1"))]

    rows = [[name, *(cell for scores in corpora for cell in cells(scores[name]))] for name in corpora[0]]
    return markdown(["System", "MAVEN Few", "MF1", "Gain", "ATIS Few", "MF1", "Gain"], rows)


def end_to_end() -> str:
    corpora = {"genia": "GENIA", "scierc": "SciERC", "geneva": "GENEVA", "phee": "PHEE"}
    systems = {"span_model": "span model", "tagger": "tagger", "two_models": "two models"}
    rows = []
    for corpus, title in corpora.items():
        results = read(f"end-to-end-{corpus}")
        for own, name in ((results[key], name) for key, name in systems.items() if key in results):
            keys = ("micro_f1", "strict.micro_f1", "spans.micro_f1", "inner.recall", "macro_f1")
            figures = [f"{own['figures'][key]:.1f}" if key in own["figures"] else "" for key in keys]
            few = "{macro_f1:.1f} ({types}, {mentions})".format(**own["few"]) if own["few"]["types"] else ""
            lost = [*own.get("lost", {}).values()][-1:]
            shares = [f"{(sum(each.values()) - each['gold']) / each['gold']:.0%}" for each in lost]
            rows.append([f"{title}, {name}", *figures, few, *shares])
    header = ["", "Micro-F1", "Strict", "Spans", "Inner recall", "MF1", "Few MF1 (labels, mentions)", "Lost"]
    notes = f"These are test scores with seed 0, on {hardware(results)}, with the encoder in bf16."
    return f"{markdown(header, rows)}\n\n{notes}"


def new_label() -> str:
    results = read("new-label")
    titles = {"start": "The start", "run": "From the run", "model": "From the model alone", "control": "Without replay"}
    rows = [
        [titles[name], *(f"{model['test'][key]:.1f}" for key in ("old_labels_f1", "new_label_f1"))]
        for name, model in results["models"].items()
    ]
    return markdown(["Model", "Old labels' micro-F1", "New label's F1"], rows) + (
        f"\n\n`{results['command']}` trains a small BiLSTM on {results['old_records']:,} ATIS records, and then on "
        f"{results['new_records']} that are annotated only for a new label.\nThese are test scores with seed "
        f"{results['seed']}, on {hardware(results)}."
    )


TABLES: dict[str, Callable[[], str]] = {
    "headline-accuracy": headline_accuracy,
    "end-to-end": end_to_end,
    "new-label": new_label,
    "maven": maven,
    "atis": atis,
    "semeval": semeval,
    "nyt24": partial(relation_systems, "nyt24-subset", published="nyt24"),
    "webnlg": partial(relation_systems, "webnlg"),
    "crossre": crossre,
    "pubmed": pubmed,
    **{name: partial(ablation, name) for name in ("syntax", "scopes", "interventions", "heads", "alphas")},
    **COCO_TABLES,
    **RECIPE_TABLES,
    **PARSER_TABLES,
    **SPEED_TABLES,
}


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def with_fresh_tables(page: str) -> str:
    """The text of a page, with each marked table made anew."""
    return MARKED.sub(lambda found: f"<!--table:{found['name']}-->\n\n{TABLES[found['name']]()}\n\n<!--/table-->", page)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for path in pages():
        page = path.read_text(encoding="utf-8")
        if (fresh := with_fresh_tables(page)) != page:
            path.write_text(fresh, encoding="utf-8")
            print(f"Rewrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
