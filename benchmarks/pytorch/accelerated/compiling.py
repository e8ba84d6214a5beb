"""`torch.compile` at a bounded cost: small regions, each compiled once for all the shapes of batches."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def region(function: Callable, compiled: bool) -> Callable:
    """The function, compiled if asked. Where it cannot be compiled whole, or is compiled too often, it raises.

    Every axis of its tensor arguments may vary, apart from the last axis of floats, which holds features.
    `dynamic=True` would let that one vary too, and would tie together any axes that are equal in the first batch.

    A process keeps the kernels for later jobs, and they are tuned for the first batch's size. So the largest batch
    size should come first.
    """
    if not compiled:
        return function
    program = torch.compile(function, fullgraph=True, dynamic=False)

    def run(*arguments: Any) -> Any:
        _mark_varying(arguments)
        return program(*arguments)

    return run


def _mark_varying(values: tuple) -> None:
    for value in values:
        if isinstance(value, tuple):
            _mark_varying(value)
        elif isinstance(value, Tensor):
            for axis in range(value.ndim - value.is_floating_point()):
                torch._dynamo.maybe_mark_dynamic(value, axis)
