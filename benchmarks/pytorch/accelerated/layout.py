"""Our weights in the shapes that a GPU multiplies fastest. What is added gets no gradient, so it changes no result.

cuBLAS's fastest bf16 kernels need sizes that are multiples of 8, which 337 tags and 30 features are not.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

LSTM = "edge/layers/0/directions/"
NEVER = -1e4
"""A score whose sigmoid and exponential are exactly 0, and which fp16 can hold."""

_MULTIPLE = 8
_TABLES = ("inputs/chars/embedding", "edge/deprels", "features/pos", "features/ner")


def head_weights(weights: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The heads, with some more tags that are never chosen. Those of `pos` and `ner` also get some more features."""
    laid = {}
    for name, each in weights.items():
        if name.startswith("heads/") and name.endswith("/bias"):
            laid[name] = _padded(each, 0, value=NEVER)
        elif name.startswith("heads/"):
            laid[name] = _padded(each, 0, 1) if name.startswith(("heads/pos/", "heads/ner/")) else _padded(each, 1)
    return laid


def tagger_weights(weights: Mapping[str, Any]) -> dict[str, np.ndarray]:
    laid = {name: np.asarray(each) for name, each in weights.items()} | head_weights(weights)
    for name in laid.keys() & _TABLES:
        laid[name] = _padded(laid[name], 0, 1)
        laid[name][0] = 0
    first, second = "inputs/chars/kernel_1", "inputs/chars/kernel_2"
    laid[first] = np.concatenate(list(_padded(laid[first], 1)))
    laid[second] = np.concatenate([_padded(tap, 1) for tap in np.split(laid[second], 3, axis=1)], axis=1)
    for side in (0, 1):
        laid[f"{LSTM}{side}/input_kernel"] = _with_padding_flags(laid[f"{LSTM}{side}/input_kernel"]).T
        laid[f"{LSTM}{side}/kernel"] = laid[f"{LSTM}{side}/kernel"].T
    return {name: np.ascontiguousarray(each) for name, each in laid.items()}


def _with_padding_flags(kernel: np.ndarray) -> np.ndarray:
    """An LSTM's input kernel, for rows that end with some features that are 1 on padding and 0 on real tokens.

    The first of them shuts the input gate. The backward direction's state is then still 0 at a sentence's last word,
    so one bidirectional call needs neither reversed copies nor packing, whose lengths a CUDA graph would freeze.
    """
    shuts = np.zeros_like(kernel[:1])
    shuts[:, : kernel.shape[1] // 4] = NEVER
    return _padded(np.concatenate([kernel, shuts]), 0)


def _padded(array: Any, *axes: int, value: float = 0.0) -> np.ndarray:
    widths = [(0, -size % _MULTIPLE if axis in axes else 0) for axis, size in enumerate(array.shape)]
    return np.pad(np.asarray(array), widths, constant_values=value)
