"""A rare-label figure comes with its numbers of labels and mentions."""

import json
import tarfile
from pathlib import Path

import pytest

from cfie_jax.evaluation.metrics import mean_of_folds
from cfie_jax.reporting.comparison import markdown, plot, print_comparison
from cfie_jax.reporting.notes import group_sizes
from cfie_jax.reporting.tables import print_scores
from tests.reporting.runs import Run, sentence
from tests.reporting.test_rule_names import comparison_of


def labelled(labels):
    return [sentence("a b", (0, 1, label)) for label in labels]


def run_on(labels, **settings):
    train = labelled("A" * 50 + "BCD")
    return Run("ner", train, labelled(labels), {"plain": labelled("A" * len(labels))}, **settings)


def printed_rows(capsys, split, metrics):
    print_scores(split, metrics[split], metrics)
    return {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines() if line.strip()}


@pytest.mark.parametrize(
    ("benchmark", "few"), [(False, {"types": 3, "mentions": 4}), (True, {"types": 2, "mentions": 3})]
)
def test_a_groups_mentions_are_those_in_its_mean_even_if_the_stored_file_lacks_the_count(benchmark, few):
    report = run_on("AAAAABBCX", data__benchmark=benchmark).report
    assert report["few"].items() >= few.items()
    for group in ("few", "medium", "many"):
        del report[group]["mentions"]
    assert (group_sizes(report)["few"], group_sizes(report)["many"]) == (few, {"types": 1, "mentions": 5})


def test_the_terminal_shows_the_sizes_and_the_kinds_of_error(capsys):
    metrics = run_on("AAAAABBC").metrics
    rows = printed_rows(capsys, "test", metrics)
    assert (rows["labels"], rows["mentions"]) == (["2", "0", "1", "3"], ["3", "0", "5", "8"])
    assert " ".join(rows["False"]) == "negatives of plain: 3 (wrong label 3)."
    folds = [each | {"dev": each["test"]} for each in (metrics, run_on("AB").metrics)]
    assert printed_rows(capsys, "test", mean_of_folds(folds))["labels"] == ["1.5", "0", "1", "2.5"]


@pytest.mark.parametrize("name", ["format-1", "format-3"])
def test_stored_metrics_print_with_their_mentions(capsys, name):
    with tarfile.open(Path(__file__).parents[1] / "stored" / f"{name}.tar.gz") as archive:
        metrics = json.load(archive.extractfile("./run/metrics.json"))
    classes = metrics["test"][metrics["rule"]]["classes"].values()
    assert printed_rows(capsys, "test", metrics)["mentions"][-1] == str(sum(row["support"] for row in classes))


def test_a_comparison_shows_each_systems_few_group_if_it_knows_them(capsys):
    comparison = comparison_of(("one", ["plain"], None), ("other", ["plain"], None))
    assert "Few has" not in markdown(comparison)
    for system, labels in zip(comparison["systems"], ("ABBC", "AB"), strict=True):
        system["sizes"] = group_sizes(run_on(labels).report)
    print_comparison(comparison)
    assert "2 labels, 3 mentions" in capsys.readouterr().out
    assert "| Few MF1 | Few has |" in markdown(comparison) and "| 50.0 | 1 label, 1 mention |" in markdown(comparison)
    comparison["systems"][0]["figures"]["few.macro_f1"]["seeds"] = [50]
    for name in ("macro_f1", "micro_f1"):
        comparison["systems"][0]["figures"][name]["mean"] = None
    assert b"of different labels" in plot(comparison)
