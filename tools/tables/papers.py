"""The tables that test the two papers' claims."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tools.tables.parts import Row, gain_and_interval, markdown, mean_and_deviation, over_seeds, read

TITLES = {
    "few.macro_f1": "Few MF1",
    "mean_recall": "MR",
    "macro_f1": "MF1",
    "micro_f1": "Micro-F1",
    "official.macro_f1": "Official MF1",
    "domains.ai.micro_f1": "AI",
    "domains.literature.micro_f1": "Literature",
    "domains.music.micro_f1": "Music",
}
MAIN_FIGURES = ("few.macro_f1", "mean_recall", "macro_f1", "micro_f1")
TAGGING = {"maven": "maven-subset", "atis": "atis-authors"}
"""Each corpus's key in published.json, and how its result files' names begin."""


@dataclass(frozen=True)
class Score:
    """One system's figures in one result file."""

    name: str
    """The system as a config names it, which is also its key in published.json."""
    figures: Mapping[str, Any]
    gain: Mapping[str, Any]
    """The gains over the file's baseline, or none."""
    note: str = ""

    @property
    def label(self) -> str:
        return f"`{self.name}`{self.note}"


def systems(*files: str) -> dict[str, Score]:
    """The systems of some files that `cfie compare` wrote."""
    return {
        system["name"]: Score(system["name"], system["figures"], system.get("gain", {}))
        for file in files
        for system in read(file)["systems"]
    }


def rules(file: str) -> dict[str, Score]:
    """The rules of a file that `benchmarks.accuracy` wrote."""
    return {
        rule: Score(f"rules.rule={rule}", {key: over_seeds(seeds) for key, seeds in figures.items()}, {})
        for rule, figures in read(file)["test"].items()
    }


def with_backbone(backbone: str, *files: str) -> list[Score]:
    """The systems of a comparison of CoCo's generators, named as variants that follow the backbone."""
    return [
        replace(score, name=backbone, note=" alone")
        if name == "backbone"
        else replace(score, name=f"{backbone},{name}")
        for name, score in systems(*files).items()
    ]


def corpus_table(scores: Sequence[Score], figures: Sequence[str], gain: str, published: str | None = None) -> str:
    """One row for each score.

    Args:
        scores: The rows.
        figures: The keys of the columns.
        gain: The figure whose gain follows its own column.
        published: The key of the corpus in published.json, whose columns come last.
    """
    paper = read("published")[published] if published else {"columns": [], "systems": {}}
    after, titles, rows = figures.index(gain) + 1, [TITLES[key] for key in figures], []
    for score in scores:
        cells = [mean_and_deviation(score.figures.get(key)) for key in figures]
        cells.insert(after, gain_and_interval(score.gain.get(gain)))
        rows.append([score.label, *cells, *(f"{value:.1f}" for value in paper["systems"].get(score.name, ()))])
    return markdown(["System", *titles[:after], "Gain", *titles[after:], *paper["columns"]], rows)


def tagging_table(by_corpus: Sequence[Mapping[str, Score]], names: Sequence[str]) -> str:
    """MAVEN and ATIS side by side. The pooled macro-F1 has the paper's in brackets."""

    def cells(corpus: str, score: Score) -> Row:
        published = read("published")[corpus]["systems"].get(score.name)
        pooled = f"{score.figures['pooled.macro_f1']['mean']:.1f}" + (f" ({published[1]:.1f})" if published else "")
        return [*(mean_and_deviation(score.figures[key]) for key in ("few.macro_f1", "macro_f1", "micro_f1")), pooled]

    rows = [
        [
            by_corpus[0][name].label,
            *(cell for corpus, scores in zip(TAGGING, by_corpus, strict=True) for cell in cells(corpus, scores[name])),
        ]
        for name in names
    ]
    columns = ["MF1", "Micro-F1", "Pooled MF1"]
    return markdown(["System", "MAVEN: Few MF1", *columns, "ATIS: Few MF1", *columns], rows)


def tagging() -> str:
    """CFIE beside two baselines, and its network under other rules."""
    by_corpus = [rules(start) | systems(f"{start}-main") for start in TAGGING.values()]
    names = "word_list bilstm x_only cfie plain offset_only logit_adjusted tde x_and_s tail auto"
    return tagging_table(by_corpus, names.split())


def tagging_baselines() -> str:
    maven = systems(
        *(f"maven-subset-{name}" for name in ["baselines", "networks", "table", "bert", "encoders", "bert-gcn"])
    )
    atis = systems(*(f"atis-authors-{name}" for name in ("table", "rebalancing", "bert")))
    names = "bilstm_crf cgcn dglstm focal balanced_softmax crt tau_norm lws logit_adjusted tde"
    return tagging_table([maven, atis], [*names.split(), "bert", "roberta", "bert_gcn", "cfie_bert"])


def semeval(scores: Sequence[Score]) -> str:
    return corpus_table(scores, ("macro_f1", "micro_f1", "official.macro_f1"), "official.macro_f1", "semeval")


def semeval_backbones() -> str:
    scores = systems("semeval", "semeval-rbert")
    rows = [
        [scores[name].label, mean_and_deviation(scores[name].figures["official.macro_f1"]), *map(str, published)]
        for name in ("cgcn", "aggcn", "rbert")
        for published in [read("published")["semeval"]["systems"].get(name, ())]
    ]
    return markdown(["Backbone", "Official MF1", "Published"], rows)


def semeval_generators() -> str:
    """Each generator's gain over the backbone of its own comparison."""
    published, rows = read("published")["semeval"]["systems"], []
    files = {"aggcn": ["-aggcn"], "rbert": ["-rbert"], "palstm": ["", "-ablations", "-attacks", "-closs", "-gan"]}
    for backbone, file in ((backbone, f"semeval-coco{end}") for backbone, ends in files.items() for end in ends):
        for score in with_backbone(backbone, file):
            if score.gain and score.name != "palstm,coco":
                paper = [f"{each - published[backbone][0]:+.1f}" for each in published.get(score.name, ())]
                gain = gain_and_interval(score.gain["official.macro_f1"])
                rows.append([score.label, str(len(read(file)["seeds"])), gain, *paper])
    return markdown(["System", "Seeds", "Gain in official MF1", "Published gain"], rows)


def relation_systems(file: str, published: str | None = None) -> str:
    return corpus_table(list(systems(file).values()), MAIN_FIGURES, "macro_f1", published)


def crossre() -> str:
    domains = [key for key in TITLES if key.startswith("domains.")]
    return corpus_table(with_backbone("palstm", "crossre-coco"), ("macro_f1", "micro_f1", *domains), "micro_f1")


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


def ablation(variant: str) -> str:
    """One ablation of the CFIE paper: each system's gain over the first, on both corpora."""
    corpora = [systems(f"{start}-{variant}") for start in TAGGING.values()]
    first, *others = corpora[0]
    rows = [[name, *(gain_and_interval(scores[name].gain["macro_f1"]) for scores in corpora)] for name in others]
    return markdown([f"Against: {first}", "MAVEN", "ATIS"], rows)


PAPER_TABLES: dict[str, Callable[[], str]] = {
    "tagging": tagging,
    "tagging-baselines": tagging_baselines,
    "semeval": lambda: semeval(with_backbone("palstm", "semeval-main")),
    "semeval-backbones": semeval_backbones,
    "semeval-generators": semeval_generators,
    "nyt24": partial(relation_systems, "nyt24-subset", published="nyt24"),
    "webnlg": partial(relation_systems, "webnlg"),
    "crossre": crossre,
    "pubmed": pubmed,
    **{name: partial(ablation, name) for name in ("syntax", "scopes", "interventions", "heads", "alphas")},
}
