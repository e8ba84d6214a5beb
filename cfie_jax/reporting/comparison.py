"""A comparison of systems as a terminal table, as Markdown and as a plot."""

from collections.abc import Mapping
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from cfie_jax.effects import RULES
from cfie_jax.reporting import terminal
from cfie_jax.reporting.notes import size_text
from cfie_jax.reporting.plots import svg
from cfie_jax.support.messages import printable

Comparison = Mapping[str, Any]
"""The content of comparison.json."""

_FEW = "few.macro_f1"
TITLES = {
    _FEW: "Few MF1",
    "medium.macro_f1": "Medium MF1",
    "many.macro_f1": "Many MF1",
    "mean_recall": "MR",
    "macro_f1": "MF1",
    "micro_precision": "Micro P",
    "micro_f1": "Micro F1",
}
COMPARED = (_FEW, "macro_f1", "micro_f1")
OWN_SCORES = {"official.macro_f1": "Official MF1", "accuracy": "Accuracy"}
"""For relations, the first of these that a corpus has is shown and compared too."""
POOLED = {"pooled.macro_f1": "Pooled MF1", "pooled.micro_f1": "Pooled micro F1"}
"""Shown with `score.pooled`, and never compared."""


def domain_figures(system: Mapping[str, Any]) -> list[str]:
    return [name for name in system["figures"] if name.startswith("domains.")]


def print_comparison(comparison: Comparison) -> None:
    console = terminal.console(width=240)
    for titles, *rows in _tables(comparison):
        table = terminal.table("", *titles)
        for row in rows:
            table.add_row(*map(printable, row))
        console.print(table)
    console.print(printable(_caption(comparison)))


def markdown(comparison: Comparison) -> str:
    text = ""
    for titles, *rows in _tables(comparison):
        lines = [titles, ["---", *["---:"] * (len(titles) - 1)], *rows]
        text += "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines) + "\n"
    return f"{text}{_caption(comparison)}\n"


def plot(comparison: Comparison) -> bytes:
    """Returns an SVG with a panel for each compared figure: each system's mean and seeds, and the baseline's level."""
    systems = comparison["systems"]
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(9, 1 + 0.28 * len(systems)), layout="constrained")
        titles, compared = _columns(comparison)
        panels = figure.subplots(1, len(compared), sharey=True)
        for panel, name in zip(panels, compared, strict=True):
            for place, result in enumerate(system["figures"][name] for system in systems):
                if result["mean"] is None:
                    continue
                panel.plot(result["seeds"], [place] * len(result["seeds"]), "|", color="0.5")
                panel.plot(result["mean"], place, "o", color="tab:blue")
                if place == 0:
                    panel.axvline(result["mean"], color="0.7", linestyle="--", zorder=0)
            sizes = {_few_size(system) for system in systems} - {""} if name == _FEW else set()
            below = sizes if len(sizes) < 2 else ["of different labels: see the table"]
            panel.set_xlabel("\n".join([f"{titles[name]} on {comparison['split']}", *below]))
            panel.grid(axis="y", color="0.92")
        panels[0].set_yticks(range(len(systems)), [_name(system) for system in systems])
        panels[0].set_ylim(len(systems) - 0.5, -0.5)
        return svg(figure)


def _columns(comparison: Comparison) -> tuple[dict[str, str], list[str]]:
    """Returns the title of each figure that is shown, and the figures that get a column of gains."""
    optional = {
        name: title
        for name, title in (OWN_SCORES | POOLED).items()
        if all(name in system["figures"] for system in comparison["systems"])
    }
    return TITLES | optional, [*COMPARED, *(name for name in optional if name in OWN_SCORES)]


def _tables(comparison: Comparison) -> list[list[list[str]]]:
    """Returns the cells of the main table, and of one for the domains that every system was scored on."""
    first, *others = comparison["systems"]
    domains = {
        name: f"{name.removeprefix('domains.').removesuffix('.micro_f1')} micro F1"
        for name in domain_figures(first)
        if all(name in system["figures"] for system in others)
    }
    main = _cells(comparison, *_columns(comparison))
    if any(sizes := [_few_size(system) for system in comparison["systems"]]):
        for row, size in zip(main, ["Few has", *sizes], strict=True):
            row.insert(2 + list(TITLES).index(_FEW), size)
    return [main, _cells(comparison, domains, list(domains))] if domains else [main]


def _cells(comparison: Comparison, titles: Mapping[str, str], compared: list[str]) -> list[list[str]]:
    def figure(result: Mapping[str, Any]) -> str:
        if result["mean"] is None:
            return "-"
        return f"{result['mean']:.1f}" + ("" if result["spread"] is None else f" ± {result['spread']:.1f}")

    def gain(interval: Mapping[str, float] | None) -> str:
        return "" if interval is None else f"{interval['mean']:+.1f} [{interval['low']:+.1f}, {interval['high']:+.1f}]"

    compared = compared if any("gain" in system for system in comparison["systems"]) else []
    rows = [["System", *titles.values(), *(f"{titles[name]} gain" for name in compared)]]
    for system in comparison["systems"]:
        figures = [figure(system["figures"][name]) for name in titles]
        rows.append([_name(system), *figures, *(gain(system.get("gain", {}).get(name)) for name in compared)])
    return rows


def _few_size(system: Mapping[str, Any]) -> str:
    """Returns how many labels and mentions a system's Few figure is over. A stored comparison.json may not say."""
    return size_text(system.get("sizes", {}).get("few", {}))


def _name(system: Mapping[str, Any]) -> str:
    """Returns a system's name, followed by its rule if the name is that of another rule, and by its sample."""
    name, rules = system["name"], sorted({seed["rule"] for seed in system["tuned"]})
    notes = [f"rule {'/'.join(rules)}"] if name.lower() in RULES and rules != [name.lower()] else []
    if system["sample"]:
        notes.append(f"sample of {system['sample']}")
    return f"{name} ({', '.join(notes)})" if notes else name


def _caption(comparison: Comparison) -> str:
    systems, count = comparison["systems"], len(comparison["seeds"])
    seeds = "ONE seed" if count == 1 else f"mean ± standard deviation of {count} seeds"
    caption = f"On {comparison['split']}, in percent: {seeds}."
    if any("gain" in system for system in systems):
        caption += f" Gains are over {comparison['baseline']}, with 95% paired bootstrap intervals over sentences."
    for note in dict.fromkeys(note for system in systems for note in system.get("notes", ())):
        holds_for = [system["name"] for system in systems if note in system.get("notes", ())]
        caption += f" {note}" if len(holds_for) == len(systems) else f" For {', '.join(holds_for)}: {note}"
    return caption
