"""The table of scores, for the terminal."""

import shutil
from collections.abc import Callable, Mapping
from typing import Any

from rich.table import Table

from cfie_jax.effects import rule_title
from cfie_jax.evaluation.attachment import FIGURES
from cfie_jax.evaluation.scores import GROUPS
from cfie_jax.reporting import terminal
from cfie_jax.reporting.notes import PART_NAMES, group_sizes, number, scope_notes

Scores = Mapping[str, Mapping[str, Any]]
"""The report of each rule on one split."""
_WIDEST = 90
"""The width of a table in which every score is 100.0. It may overflow a terminal, so that no rule's name is cut."""
_WIDTH_FOR_TUNED = 100
"""A narrower terminal has no room for the column of tuned values."""


def print_scores(split: str, scores: Scores, metrics: Mapping[str, Any]) -> None:
    """Prints a row for every rule, and below that table the figures of any other scorer that was used."""
    chosen, task = metrics["rule"], metrics.get("task", "ner")  # The earliest metrics.json files have no task.
    console, width = terminal.console(), max(80, shutil.get_terminal_size((120, 24)).columns)
    if task == "parser":
        grid = terminal.table(f"{split}: {scores[chosen]['words']:,} words, in percent", "", "score")
        for name in filter(scores[chosen].__contains__, FIGURES):
            grid.add_row(FIGURES[name], f"{scores[chosen][name]:.1f}")
        return console.print(grid)

    def print_groups(title: str, reports: Scores) -> None:
        console.print(_group_table(f"{split}: {title}", reports, metrics, task, width), width=max(width, _WIDEST))
        for side, counts in reports[chosen].get("errors", {}).items():
            console.print(_error_line(side, counts, chosen), width=width)
        if "errors" in reports[chosen]:
            console.line()

    def print_figures(title: str, figures: Callable[[Mapping[str, Any]], Mapping[str, float]]) -> None:
        console.print(_figure_table(f"{split}: {title}", {rule: figures(scores[rule]) for rule in scores}, chosen))

    title = "relations, in percent" if task == "re" else f"exact spans, in percent (tag mode {metrics['tag_mode']})"
    if names := PART_NAMES.get(task):
        print_groups(f"{names['spans']}, in percent", {rule: report["spans"] for rule, report in scores.items()})
        print_groups(f"boundary form: {names['boundary']}", scores)
        print_groups(
            f"strict form: also {names['strict']}", {rule: report["strict"] for rule, report in scores.items()}
        )
    else:
        print_groups(title, scores)
    if "pooled" in scores[chosen]:
        title = "the authors' POOLED scorer, which matches spans across sentences; not a true score"
        print_groups(title, {rule: report["pooled"] for rule, report in scores.items()})
    if "official" in scores[chosen]:
        title = "SemEval's official scorer" if task == "re" else "MAVEN's official scorer, on its candidates"
        print_figures(title, lambda report: report["official"])
    elif task == "re":
        title = "pairs that are right, the negative ones too"
        print_figures(title, lambda report: {key: report[key] for key in report if key.endswith("accuracy")})
    if "domains" in scores[chosen]:
        title = "micro-F1 in each domain"
        print_figures(title, lambda report: {name: domain["micro_f1"] for name, domain in report["domains"].items()})

    console.print("* the model's rule. MR: mean recall. MF1: macro-F1.", width=width)
    if width < _WIDTH_FOR_TUNED:
        console.print(f"A terminal of {_WIDTH_FOR_TUNED} columns also shows the tuned values.")
    for note in scope_notes(metrics, scores[chosen]):
        console.print(note, width=width)


def _group_table(title: str, scores: Scores, metrics: Mapping[str, Any], task: str, width: int) -> Table:
    """Returns the table of Few, Medium, Many and overall scores. A rule's variant stands below it, to save width."""
    table = terminal.table(title, "\nrule")
    for heading in (*(f"{group.title()}\nMR  MF1" for group in (*GROUPS, "overall")), "Micro\nP   F1"):
        table.add_column(heading, justify="right", no_wrap=True)
    if width >= _WIDTH_FOR_TUNED:
        table.add_column("\ntuned values")
    for rule, report in scores.items():
        pairs = [(part["mean_recall"], part["macro_f1"]) for part in (*(report[group] for group in GROUPS), report)]
        pairs.append((report["micro_precision"], report["micro_f1"]))
        cells = [f"{_figure(left)} {_figure(right):>4}" for left, right in pairs]
        if width >= _WIDTH_FOR_TUNED:
            cells.append(", ".join(f"{key} {value:g}" for key, value in metrics["rules"][rule].items()))
        name = _starred(rule, metrics["rule"]) + rule_title(rule, task).removeprefix(rule).replace(" (", "\n(")
        table.add_row(name, *cells, style="bold" if rule == metrics["rule"] else None)
    table.add_section()
    sizes = group_sizes(scores[metrics["rule"]]).values()
    for name, key in (("labels", "types"), ("mentions", "mentions")):
        table.add_row(name, *(number(size[key]) for size in sizes))
    return table


def _error_line(side: str, counts: Mapping[str, float], rule: str) -> str:
    kinds = ", ".join(f"{kind} {number(count)}" for kind, count in counts.items() if count).replace("_", " ")
    total = f"{side.replace('_', ' ').capitalize()} of {rule}: {number(sum(counts.values()))}"
    return f"{total} ({kinds})." if kinds else f"{total}."


def _figure_table(title: str, figures: Scores, chosen: str) -> Table:
    columns = list(figures[chosen])
    halves = (f" {column}".rpartition("_") for column in columns)
    table = terminal.table(title, "\nrule", *(f"{start}\n{end}".replace("_", " ") for start, _, end in halves))
    for rule, row in figures.items():
        table.add_row(_starred(rule, chosen), *(_figure(row[column]) for column in columns))
    return table


def _starred(rule: str, chosen: str) -> str:
    return f"{rule} *" if rule == chosen else rule


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"
