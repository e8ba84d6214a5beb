"""How many labels and mentions stand behind a mean. It can rise only because its group has shrunk."""

from collections.abc import Mapping
from typing import Any

from cfie_jax.evaluation.scores import GROUPS

Size = Mapping[str, Any]
"""`types` and `mentions`. The latter is None where a stored file cannot tell."""


def group_sizes(report: Mapping[str, Any]) -> dict[str, Size]:
    """Returns the size of each group in one rule's report, and under `overall` that of all three together."""
    sizes: dict[str, Size] = {
        group: {"types": report[group]["types"], "mentions": _mentions(report, group)} for group in GROUPS
    }
    mentions = [size["mentions"] for size in sizes.values()]
    return sizes | {"overall": {"types": report["types"], "mentions": None if None in mentions else sum(mentions)}}


def _mentions(report: Mapping[str, Any], group: str) -> float | None:
    """A stored metrics.json may lack the count, and then has it label by label unless it is a mean of folds."""
    if "mentions" in report[group] or "classes" not in report:
        return report[group].get("mentions")
    own, unseen = (
        [label["support"] for label in report["classes"].values() if label["support"] and label["group"] == name]
        for name in (group, "unseen")
    )
    return sum(own if len(own) == report[group]["types"] else own + unseen)


def number(count: float | None) -> str:
    """Returns a count as text. A mean over folds may have a decimal."""
    return "-" if count is None else f"{count:,.1f}".removesuffix(".0")


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def size_text(size: Size) -> str:
    """Returns a size as in `4 labels, 37 mentions`."""
    nouns = {"types": "label", "mentions": "mention"}
    return ", ".join(counted(size[key], noun) for key, noun in nouns.items() if size.get(key) is not None)
