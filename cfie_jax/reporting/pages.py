"""Self-contained HTML pages from the templates beside this file. Whatever is put into one is escaped."""

import itertools
from collections.abc import Sequence
from typing import Any

import jinja2

from cfie_jax.batching.contexts import Range
from cfie_jax.effects import rule_title
from cfie_jax.reporting.notes import counted, number, size_text
from cfie_jax.support.messages import printable
from cfie_jax.tasks.protocol import Excerpt

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cfie_jax.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(rule_title=rule_title, counted=counted, number=number, size_text=size_text)


def render(template: str, **values: Any) -> bytes:
    return printable(_TEMPLATES.get_template(template).render(**values), keep="\n\t").encode()


def marked_words(excerpt: Excerpt, hidden: set[int]) -> list[tuple[str, str]]:
    """Returns each word with its CSS classes: `arg1` and so on for the focus, and `masked` if it is hidden."""
    roles = {word: f"arg{number}" for number, bounds in enumerate(excerpt.focus, 1) for word in range(*bounds)}
    roles |= {word: f"{roles.get(word, '')} masked".strip() for word in hidden}
    return [(roles.get(word, ""), token) for word, token in enumerate(excerpt.tokens)]


def shortened(words: Sequence[tuple[str, str]], focus: Sequence[Range], context: int = 12) -> list[tuple[str, str]]:
    """Keeps the marked words within `context` of a bound of the focus, and puts an ellipsis for each gap."""
    bounds, kept = [bound for each in focus for bound in each], []
    for near, run in itertools.groupby(range(len(words)), lambda at: any(-context <= at - b < context for b in bounds)):
        kept += [(words[at][0], clipped(words[at][1], 40)) for at in run] if near else [("quiet", "…")]
    return kept


def clipped(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"
