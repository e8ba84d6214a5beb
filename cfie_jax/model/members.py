"""The members of a cross-fitted model. The first is trained on all the data, and each other without one fold of it.

Their weights share one flat dictionary. The first member's have the plain names, so a single model is a model of one
member, and the others' start with `member1/`, `member2/` and so on.
"""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

import jax

from cfie_jax.model.weights import Weights

T = TypeVar("T")
_NAME = re.compile(r"(?:member(\d+)/)?(.*)")


def join_members(members: Sequence[Weights]) -> Weights:
    return {
        f"member{number}/{name}" if number else name: weight
        for number, member in enumerate(members)
        for name, weight in member.items()
    }


def split_members(weights: Weights) -> list[Weights]:
    """Returns each member's weights under the plain names."""
    members: dict[int, Weights] = {0: {}}
    for stored_name, weight in weights.items():
        number, name = _NAME.findall(stored_name)[0]
        members.setdefault(int(number or 0), {})[name] = weight
    return [members[number] for number in sorted(members)]


def average(outputs: Sequence[T]) -> T:
    """Returns the mean of the members' logits, each of which may be any tree of arrays.

    The first member counts as much as all the others, since it alone has seen every example of a rare label.
    """

    def mean(first: Any, *others: Any) -> Any:
        return (first + sum(others) / len(others)) / 2 if others else first

    return jax.tree.map(mean, *outputs)
