"""Pickling a model: what was trained by value, and the large pretrained files by their paths."""

import dataclasses
import io
import mmap
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from cfie_jax.model.trained import Model
from cfie_jax.pretrained.encoders import Pretrained, open_pretrained
from cfie_jax.support.messages import CfieError


def pickled(model: Model) -> bytes:
    """Returns what `unpickled` turns into the model, wherever its vectors, encoder and parser have these paths."""
    stream, weights = io.BytesIO(), {name: np.asarray(weight) for name, weight in model.weights.items()}
    _ByPath(stream).dump(dataclasses.replace(model, weights=weights))
    return stream.getvalue()


def unpickled(content: bytes) -> Model:
    return _Migrating(io.BytesIO(content)).load()


class _Migrating(pickle.Unpickler):
    """A pickle names the modules of its classes, and one that an earlier release stored has two that have moved."""

    def find_class(self, module: str, name: str) -> Any:
        moved = {"cfie_jax.inference.model": Model.__module__, "cfie_jax.inference.pickling": __name__}
        return super().find_class(moved.get(module, module), name)


class _ByPath(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Pretrained):
            return _encoder, (value.folder.absolute(), value.sha256)
        if isinstance(value, np.ndarray):
            file = value.base if isinstance(value.base, np.memmap) else value
            is_whole = file.__array_interface__ == value.__array_interface__ and file.flags.c_contiguous
            if isinstance(file, np.memmap) and isinstance(file.base, mmap.mmap) and is_whole:
                return _mapped, (file.filename, file.dtype, file.offset, file.shape)
        return NotImplemented


def _encoder(folder: Path, sha256: str) -> Pretrained:
    if not folder.is_dir() or (encoder := open_pretrained(str(folder), allow_decoder=True)).sha256 != sha256:
        raise _gone(folder)
    return encoder


def _mapped(file: str, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.memmap(file, dtype, "r", offset, shape)
    except (OSError, ValueError) as error:
        raise _gone(file) from error


def _gone(path: Path | str) -> CfieError:
    return CfieError(f"This pickled model needs {path}, which is gone or changed. To move a model, use cfie export.")
