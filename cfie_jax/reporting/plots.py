"""The run report's plots, as SVG. No text of the user's goes into them."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from cfie_jax.evaluation.scores import GROUPS
from cfie_jax.reporting.notes import size_text

_BINS = 6
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 3}
_GUIDE: dict[str, Any] = {"color": "#818b98", "linestyle": ":", "linewidth": 1}


def svg(figure: Figure) -> bytes:
    """Returns a figure as SVG, with the same bytes for the same figure."""
    stream = io.BytesIO()
    with rc_context({"svg.hashsalt": "cfie", "svg.fonttype": "none"}):
        figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    return stream.getvalue()


def _axes(width: float, x: str, y: str, right: float = 0.97) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, 3.6))
    figure.subplots_adjust(left=0.75 / width, right=right, bottom=0.15, top=0.96)
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    return figure, axes


def f1_by_frequency(reports: Mapping[str, Mapping[str, Any]], chosen: str, limits: Mapping[str, Any]) -> bytes:
    """Plots F1 against training count: a line of binned means for each rule, and the chosen rule's labels as dots."""
    figure, axes = _axes(11, "training examples of the label", "F1", right=0.84)
    for name, report in reports.items():
        scored = [(row["train"], row["f1"]) for row in report["classes"].values() if row["train"] and row["support"]]
        counts, f1 = np.array(scored).reshape(-1, 2).T
        logs, bins = np.log(counts), defaultdict(list)
        for at, value in enumerate(logs):
            bins[value if len(logs) <= _BINS else int(_BINS * (value - logs.min()) / (np.ptp(logs) + 1e-9))].append(at)
        points = [(np.exp(logs[members].mean()), f1[members].mean()) for _, members in sorted(bins.items())]
        style = {"color": "#1c2128", "linewidth": 2.6, "zorder": 3} if name == chosen else {"linewidth": 1.2}
        axes.plot(*np.reshape(points, (-1, 2)).T, label=f"{name} *" if name == chosen else name, **_DOTS, **style)
        if name == chosen:
            dots = np.unique(np.stack([logs.round(2), f1.round()]), axis=1)  # Thousands of labels share few dots.
            axes.scatter(np.exp(dots[0]), dots[1], s=12, color="#1c2128", alpha=0.25, linewidths=0)
    for limit in (limits["few"], limits["many"]):
        axes.axvline(max(limit, 1), **_GUIDE)
    axes.set(xscale="log", ylim=(-3, 103))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return svg(figure)


def alpha_curve(reports: Mapping[float, Mapping[str, Any]], chosen: float) -> bytes:
    figure, axes = _axes(5.4, "alpha", "macro-F1 on dev")
    alphas = sorted(reports)
    for group in (None, *GROUPS):
        means = [reports[alpha][group] if group else reports[alpha] for alpha in alphas]
        if means[0]["types"]:
            label = f"{(group or 'all').title()}: {size_text(means[0])}"
            axes.plot(alphas, [each["macro_f1"] for each in means], label=label, **_DOTS)
    axes.axvline(chosen, **_GUIDE)
    axes.legend(frameon=False, fontsize="small")
    return svg(figure)


def threshold_curve(report: Mapping[str, Any]) -> bytes:
    """Plots precision, recall and F1 against the threshold. The dotted lines are the rule's own figures."""
    figure, axes = _axes(5.4, "threshold", "percent")
    curve = {float(threshold): row for threshold, row in report["thresholds"].items()}
    names = {"micro_precision": "Precision", "micro_recall": "Recall", "micro_f1": "Micro-F1"}
    for color, (name, title) in enumerate(names.items()):
        # Precision has no value where nothing is predicted.
        points = [(at, row[name]) for at, row in curve.items() if row["predicted"] or name != "micro_precision"]
        axes.plot(*np.reshape(points, (-1, 2)).T, label=title, color=f"C{color}", **_DOTS)
        axes.axhline(report[name], **_GUIDE | {"color": f"C{color}"})
    axes.set(xlim=(0, 1), ylim=(-3, 103))
    axes.legend(frameon=False)
    return svg(figure)


def learning_curves(log: Sequence[Mapping[str, Any]], metric: str, kept: int) -> bytes:
    figure, axes = _axes(5.4, "epoch", "training loss", right=0.87)
    axes.plot([line["epoch"] for line in log], [line["loss"] for line in log], marker=".", color="C0")
    axes.yaxis.label.set_color("C0")
    axes.axvline(kept, **_GUIDE)
    scored, dev_axes = [line for line in log if "dev" in line], axes.twinx()
    dev_axes.plot([line["epoch"] for line in scored], [line["dev"] for line in scored], color="C1", **_DOTS)
    dev_axes.set_ylabel(f"{metric} on dev", color="C1")
    dev_axes.spines["top"].set_visible(False)
    return svg(figure)
