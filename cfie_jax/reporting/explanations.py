"""The output of `explain`: a table for the terminal, and a page with the dependency tree."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len

from cfie_jax.reporting.pages import marked_words, render
from cfie_jax.reporting.terminal import console, table
from cfie_jax.support.messages import printable
from cfie_jax.tasks.protocol import Excerpt

NOTHING = "The model finds nothing in this text. Name the words to explain with --args."
METHOD = (
    "Each row masks one factor at the input and runs the model again. "
    "The probabilities are those of Y, before any rule."
)
_CHARACTER, _GAP, _LEVEL = 9, 22, 24  # In pixels.


@dataclass(frozen=True)
class Effect:
    factor: str
    hidden: set[int]
    probability: float
    """Of the label that is explained."""
    top: str
    top_probability: float


@dataclass(frozen=True)
class Explanation:
    excerpt: Excerpt
    predicted: str
    rule: str
    label: str
    effects: Sequence[Effect]
    """The first masks nothing."""

    @property
    def title(self) -> str:
        words = " -> ".join(" ".join(self.excerpt.tokens[start:end]) for start, end in self.excerpt.focus)
        return f"{words}: {self.predicted} (rule {self.rule})"


def print_explanations(explanations: Sequence[Explanation]) -> None:
    out = console()
    for explanation in explanations:
        grid = table(explanation.title, "masked", f"P({explanation.label})", "change")
        grid.add_column("likeliest")
        grid.add_column("masked words", overflow="fold")
        unmasked = explanation.effects[0]
        for effect in explanation.effects:
            grid.add_row(
                effect.factor,
                f"{effect.probability:.3f}",
                "" if effect is unmasked else f"{effect.probability - unmasked.probability:+.3f}",
                printable(f"{effect.top} {effect.top_probability:.2f}"),
                printable(" ".join(explanation.excerpt.tokens[word] for word in sorted(effect.hidden))),
            )
        out.print(grid)
    out.print(METHOD if explanations else NOTHING)


def explanations_page(explanations: Sequence[Explanation]) -> bytes:
    sections = [
        {
            "explanation": explanation,
            "tree": _tree(explanation.excerpt),
            "rows": [(effect, marked_words(explanation.excerpt, effect.hidden)) for effect in explanation.effects],
        }
        for explanation in explanations
    ]
    return render("explanations.html", sections=sections, note=METHOD if explanations else NOTHING)


def _tree(excerpt: Excerpt) -> dict[str, Any]:
    """Lays out the words and arcs of the tree. An arc runs above every arc that it spans."""
    marked = marked_words(excerpt, set())
    widths = [max(cell_len(token), 5) * _CHARACTER + _GAP for token in excerpt.tokens]
    centres = [end - width / 2 for end, width in zip(itertools.accumulate(widths), widths, strict=True)]
    heights, arcs = [0] * len(widths), []
    links = [(word, head) for word, head in enumerate(excerpt.heads) if head != word]
    for word, head in sorted(links, key=lambda link: abs(link[0] - link[1])):
        left, right = sorted((word, head))
        level = 1 + max(heights[left:right])
        heights[left:right] = [level] * (right - left)
        source = centres[head] + (6 if word > head else -6)
        arcs.append({"source": source, "target": centres[word], "top": -level * _LEVEL, "label": excerpt.deprels[word]})
    words = [
        {"x": x, "text": text, "kind": kind, "pos": pos}
        for x, (kind, text), pos in zip(centres, marked, excerpt.pos, strict=True)
    ]
    return {"width": sum(widths), "height": (max(heights) + 1) * _LEVEL, "words": words, "arcs": arcs}
