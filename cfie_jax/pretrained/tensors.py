"""Reading a transformers checkpoint's tensors by name."""

from pathlib import Path

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, which some checkpoints use.
import numpy as np

from cfie_jax.pretrained.checkpoints import open_weights
from cfie_jax.support.messages import CfieError
from cfie_jax.support.packing import read_tensor


class Tensors:
    """The tensors of all a checkpoint's shards. It notes each that is asked for and is missing or misshapen."""

    def __init__(self, folder: Path, prefixes: tuple[str, ...]) -> None:
        self._folder = folder
        self._stored = {
            _standard_name(name, prefixes): (file, name)
            for file in open_weights(folder)
            for name in file.keys()  # noqa: SIM118  It is no dictionary.
        }
        self._unfilled: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def read(self, name: str, *shape: int) -> np.ndarray:
        """Returns a tensor in f32. A size of -1 stands for any."""
        file, stored_name = self._stored.get(name, (None, ""))
        array = None if file is None else read_tensor(file, stored_name)
        if array is not None and array.ndim == len(shape) and all(map(_fits, array.shape, shape)):
            return array.astype(np.float32)
        self._unfilled.append(name if array is None else f"{name} (its shape is {array.shape})")
        return np.zeros(np.abs(shape), np.float32)

    def require_all(self, whose: str) -> None:
        if unfilled := self._unfilled:
            raise CfieError(
                f"The checkpoint in {self._folder} leaves {len(unfilled)} of {whose} tensors unfilled: "
                f"{', '.join(unfilled)}."
            )


def _fits(size: int, wanted: int) -> bool:
    return wanted in (size, -1)


def _standard_name(name: str, prefixes: tuple[str, ...]) -> str:
    """Drops the prefix of checkpoints with a head, and replaces TensorFlow's names for a layer norm in old ones."""
    name = name.partition(".")[2] if name.startswith(prefixes) else name
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
