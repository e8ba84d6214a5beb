"""Rewrites the generated parts of docs/config.md from the config's fields and the table of rules.

python tools/config_reference.py
"""

import itertools
import re
from pathlib import Path
from typing import Any

from cfie_jax.config.schema import KEYS, MAY_CHANGE_ON_RESUME
from cfie_jax.effects import RULES, RuleDefinition

PAGE = Path(__file__).parents[1] / "docs" / "config.md"
HEADINGS = {"": "General", "mask": "Counterfactual", "train": "Training", "rules": "Tuning", "coco": "CoCo"}
"""The headings that differ from the section's name."""


def as_flag(value: Any) -> str:
    """Returns a value as it is written on the command line."""
    if isinstance(value, tuple):
        return ",".join(map(as_flag, value))
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def key_reference() -> str:
    """Returns the list of keys, by section."""
    free = ", ".join(f"`{key}`" for key in MAY_CHANGE_ON_RESUME)
    lines = [f"Besides `hardware` and the data paths, these may change while a run goes on: {free}."]
    for section, settings in itertools.groupby(KEYS.values(), lambda setting: setting.key.rpartition(".")[0]):
        lines += ["", f"### {HEADINGS.get(section, section.capitalize())}", ""]
        for setting in settings:
            default = "" if setting.default in (None, ()) else f"={as_flag(setting.default)}"
            lines.append(f"- `{setting.key}{default}`: {setting.help}.")
    return "\n".join(lines)


def rule_notes(rule: RuleDefinition) -> str:
    """Returns the note after a rule's name: any variant of another name, and its task if it has only one."""
    notes = [] if len(rule.tasks) > 1 else [f"only {', '.join(rule.tasks)}"]
    for variant in dict.fromkeys(rule.variants.values()):
        tasks = tuple(task for task in rule.tasks if rule.variants.get(task) == variant)
        notes.append(f"variant `{variant}`" + ("" if tasks == rule.tasks else f" for {', '.join(tasks)}"))
    return f" ({'; '.join(notes)})" if notes else ""


def rule_table() -> str:
    """Returns the table of rules."""
    rows = [
        f"|`{name}`{rule_notes(rule)}|{rule.formula}|{', '.join(rule.parameters) or 'nothing'}|"
        for name, rule in RULES.items()
    ]
    return "\n".join(["|Rule|Score|Tuned|", "|---|---|---|", *rows])


def updated(page: str) -> str:
    """Returns the page with fresh text between each `<!-- generated: NAME -->` and its `<!-- end -->`."""
    parts = {"keys": key_reference(), "rules": rule_table()}
    pattern = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda match: f"{match[1]}\n{parts[match[2]]}\n\n{match[3]}", page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
