"""The files of a transformers checkpoint: which it needs, and reading its tensors by name."""

import json
import math
import re
import shlex
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, which some checkpoints use.
import numpy as np
import safetensors
import safetensors.numpy

from cfie_jax.pretrained.configs import CONFIG
from cfie_jax.support.messages import CfieError

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json")
SMALL_FILES = (
    CONFIG,
    *_VOCABULARIES,
    "tokenizer_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "sentencepiece.bpe.model",
)
"""With the weights, these make an encoder's hash. Stored models would not open if a name were added."""

_DOWNLOAD = (
    "import sys, huggingface_hub as hub; "
    "name, _, revision = sys.argv[1].partition('@'); "
    "hub.snapshot_download(name, revision=revision or None, local_dir=sys.argv[2], allow_patterns=sys.argv[3:])"
)
# Copying the tensors keeps a head if there is one, and invents none. Tied tensors share memory until they are cloned.
_CONVERT = (
    "import sys, torch, safetensors.torch as st; "
    "st.save_file({k: v.contiguous().clone() for f in sys.argv[2:] "
    'for k, v in torch.load(f, "cpu", weights_only=True).items()}, sys.argv[1], {"format": "pt"})'
)


def require_config(files: Collection[str], name: str) -> None:
    if CONFIG not in files:
        raise lacks(name, CONFIG)


def require_tokenizer_and_weights(files: Collection[str], name: str, folder: Path | None) -> None:
    """Checks the names of the files in `folder`, or without one, in the hub's repository `name`."""
    if not any(file in files for file in _VOCABULARIES):
        raise lacks(name, _VOCABULARIES[0])
    if WEIGHTS not in files and INDEX not in files:
        shards = sorted(file for file in files if re.fullmatch(r"pytorch_model-\d+-of-\d+\.bin", file))
        pickles = ["pytorch_model.bin"] if "pytorch_model.bin" in files else shards
        raise _needs_converting(files, pickles, name, folder) if pickles else lacks(name, WEIGHTS)


def weight_files(folder: Path) -> list[str]:
    """Returns the names of the files that hold tensors: the single one if it is there, or else the index's shards."""
    if (folder / WEIGHTS).is_file() or not (folder / INDEX).is_file():
        return [WEIGHTS]
    try:
        shards = sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))
        is_sound = bool(shards) and all(re.fullmatch(r"\w[\w.-]*\.safetensors", shard) for shard in shards)
    except (ValueError, TypeError, KeyError, AttributeError):
        is_sound = False
    if not is_sound:
        raise CfieError(f"{folder / INDEX} is damaged: its weight_map must name safetensors files beside it.")
    return shards


def open_weights(folder: Path) -> list[Any]:
    """Opens each file of tensors, which reads only its header."""
    opened = []
    for name in weight_files(folder):
        if not (folder / name).is_file():
            raise CfieError(f"The encoder {folder} has no {name}. Copy or save it again.")
        try:
            opened.append(safetensors.safe_open(folder / name, "np"))
        except safetensors.SafetensorError as error:
            raise CfieError(f"{folder / name} is damaged, or only a Git LFS pointer ({error}).") from error
    return opened


def lacks(name: str, file: str) -> CfieError:
    return CfieError(f"The encoder {name} has no {file}. Save it with transformers' save_pretrained.")


def _needs_converting(files: Collection[str], pickles: list[str], name: str, folder: Path | None) -> CfieError:
    target = (folder or Path(f"{name.replace('/', '--')}-safetensors")).absolute()
    commands = [[_CONVERT, *(str(target / file) for file in (WEIGHTS, *pickles))]]
    if folder is None:
        commands.insert(0, [_DOWNLOAD, name, str(target), *(file for file in SMALL_FILES if file in files), *pickles])
    command = " && ".join(shlex.join([sys.executable, "-c", *each]) for each in commands)
    afterwards = (
        f"That adds {WEIGHTS} to the folder, so the settings can stay as they are."
        if folder
        else f"Then point the setting that named it, such as model.bert, to {shlex.quote(str(target))}"
    )
    return CfieError(
        f"The encoder {name} has its weights only as {pickles[0]}, which takes PyTorch to read. "
        f"Install it (pip install torch), and convert them once:\n\n{command}\n\n{afterwards}"
    )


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


_PLANES = "zstd_byte_planes"
"""The key under which an export of format 4 or 5 may note its compressed tensors' shapes."""


def read_tensor(file: Any, name: str) -> np.ndarray:
    """Returns a tensor of any open safetensors file, also of an export that stores it as compressed byte planes."""
    tensor, shapes = file.get_tensor(name), (file.metadata() or {}).get(_PLANES)
    if shapes is None or tensor.dtype != np.uint8:
        return tensor
    import pyarrow

    try:
        shape = json.loads(shapes)[name]
        planes = np.frombuffer(pyarrow.decompress(tensor, 4 * math.prod(shape), "zstd"), np.uint8).reshape(4, -1)
    except (OSError, ValueError, LookupError, TypeError, MemoryError) as error:
        raise CfieError(f"The exported tensor {name} is damaged ({error}). Copy the model again.") from error
    return np.stack(list(planes), axis=1).view(np.float32).reshape(shape)
