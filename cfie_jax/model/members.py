"""The members of a cross-fitted model. The first is trained on all the data, and each other without one fold of it.

Their weights share one flat dictionary. The first member's have the plain names, so a single model is a model of one
member, and the others' start with `member1/`, `member2/` and so on.
"""

import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import jax

from cfie_jax.devices.hardware import HardwareOptions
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


def map_members(function: Callable[[Any], T], members: Any, hardware: HardwareOptions) -> T:
    """Applies a function to each member's part of the stacked arrays, under jit, and stacks the results."""
    if len(jax.tree.leaves(members)[0]) == 1:
        return jax.tree.map(lambda result: result[None], function(jax.tree.map(itemgetter(0), members)))
    return jax.vmap(function)(members) if hardware.seeds_together > 1 else jax.lax.map(function, members)


def stacked(outputs: Sequence[T]) -> T:
    """Gives the members' outputs, each of which may be any tree of arrays, a first axis for the members."""
    return jax.tree.map(lambda *leaves: leaves[0].__array_namespace__().stack(leaves), *outputs)


def average(outputs: T) -> T:
    """Returns the mean of the members' stacked logits.

    The first member counts as much as all the others, since it alone has seen every example of a rare label.
    """
    return jax.tree.map(lambda each: (each[0] + each[1:].mean(0)) / 2 if len(each) > 1 else each[0], outputs)
