"""The encoder inside an export: copying what a model reads of it, and checking a stranger's."""

import json
import re
import shutil
from pathlib import Path

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, which some checkpoints use.
import numpy as np
import safetensors.numpy

from cfie_jax.pretrained.checkpoints import SMALL_FILES, WEIGHTS, open_weights, read_tensor
from cfie_jax.pretrained.configs import CONFIG
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.support.files import write_json

_SETTINGS = (CONFIG, "tokenizer_config.json", "special_tokens_map.json")
_PATH_KEYS = ("_path", "_file", "_files", "_dir", "folder")
_TOKENIZERS = (
    r"(Bert|Roberta|XLMRoberta|Camembert|DistilBert|Electra|ModernBert|PreTrained)Tokenizer(Fast)?|TokenizersBackend"
)


def copy_encoder(encoder: Pretrained, folder: Path, depth: int) -> Pretrained:
    """Copies the tokenizer, the config without local paths, and the tensors of the embeddings and `depth` layers.

    At depth 0 no tensor is copied.
    """
    folder.mkdir()
    for name in (name for name in SMALL_FILES if (encoder.folder / name).is_file()):
        shutil.copyfile(encoder.folder / name, folder / name)
        if name in _SETTINGS:
            settings = json.loads((folder / name).read_bytes())
            write_json(folder / name, {key: value for key, value in settings.items() if not key.endswith(_PATH_KEYS)})
    tensors: dict[str, np.ndarray] = {}
    if depth:
        names = encoder.family.tensors
        modules = [*names.outer.values(), *(f"{names.block}.{layer}" for layer in range(depth))]
        wanted = tuple(f"{prefix}{module}." for prefix in ("", *names.prefixes) for module in modules)
        for file in open_weights(encoder.folder):
            tensors |= {name: read_tensor(file, name) for name in file.keys() if name.startswith(wanted)}  # noqa: SIM118
    (folder / WEIGHTS).write_bytes(safetensors.numpy.save({name: _narrowed(each) for name, each in tensors.items()}))
    return Pretrained(folder)


def _narrowed(tensor: np.ndarray) -> np.ndarray:
    """Returns an f32 tensor as f16 if that changes no number, as with RoBERTa."""
    with np.errstate(over="ignore"):
        half = tensor.astype(np.float16)
    return half if tensor.dtype == np.float32 and np.array_equal(half, tensor) else tensor


def objection_to_encoder(folder: Path) -> str | None:
    """Says why opening an encoder's tokenizer might read or run something outside its folder, if it might."""
    for name in (name for name in _SETTINGS if (folder / name).is_file()):
        try:
            settings = {**json.loads((folder / name).read_bytes())}
        except (ValueError, TypeError):
            return f"its encoder has a damaged {name}"
        for key, value in settings.items():
            names_file = key.endswith(_PATH_KEYS) or key in ("vocab", "merges", "init_inputs")
            if value and (names_file or (key == "tokenizer_class" and not re.fullmatch(_TOKENIZERS, str(value)))):
                return f"its encoder's {name} sets {key} to {str(value)[:100]}"
    return None
