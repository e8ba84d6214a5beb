"""A GPT-2 checkpoint on disk: its sizes, its tokenizer and its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cfie_jax.pretrained.checkpoints import Tensors
from cfie_jax.pretrained.configs import open_with_transformers, raw_settings
from cfie_jax.pretrained.encoders import checkpoint_folder
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.parsing import readable

_REQUIRED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
"""The only value that we compute for each of these keys of config.json. All but the first are also the default."""


@dataclass(frozen=True)
class Gpt2Spec:
    """`start` is the piece that goes before a text."""

    heads: int
    positions: int
    epsilon: float
    start: int


class Gpt2Checkpoint:
    """The GPT-2 in the folder `name`, or else the one of that name on the Hugging Face hub."""

    def __init__(self, name: str) -> None:
        self._folder = checkpoint_folder(name, "coco.language_model", _check_config)
        self._config = config = open_with_transformers("AutoConfig", self._folder)
        self._tokenizer = open_with_transformers("AutoTokenizer", self._folder)
        if len(self._tokenizer) > config.vocab_size or self._tokenizer.eos_token_id is None:
            raise CfieError(f"The tokenizer in {self._folder} does not belong to the GPT-2 there.")
        self.spec = Gpt2Spec(config.n_head, config.n_positions, config.layer_norm_epsilon, self._tokenizer.eos_token_id)

    def split(self, texts: Sequence[str]) -> list[list[int]]:
        """Returns each text's piece ids. A word's first piece includes the space before it."""
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self._tokenizer([*map(readable, texts)], **options)["input_ids"] if texts else []

    def weights(self) -> dict[str, Any]:
        """Returns the weights that `layers.gpt2` takes. A module is (weight, bias), stacked over the blocks."""
        config, tensors = self._config, Tensors(self._folder, ("transformer.",))
        size, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        modules = {
            "attention_norm": ("ln_1", (size,)),
            "query_key_value": ("attn.c_attn", (size, 3 * size)),
            "attended": ("attn.c_proj", (size, size)),
            "inner_norm": ("ln_2", (size,)),
            "inner": ("mlp.c_fc", (size, inner)),
            "output": ("mlp.c_proj", (inner, size)),
        }

        def stacked(name: str, *shape: int) -> np.ndarray:
            return np.stack([tensors.read(f"h.{layer}.{name}", *shape) for layer in range(config.n_layer)])

        weights = {
            "pieces": tensors.read("wte.weight", config.vocab_size, size),
            "positions": tensors.read("wpe.weight", config.n_positions, size),
            "final_norm": (tensors.read("ln_f.weight", size), tensors.read("ln_f.bias", size)),
            "blocks": {
                ours: (stacked(f"{theirs}.weight", *shape), stacked(f"{theirs}.bias", shape[-1]))
                for ours, (theirs, shape) in modules.items()
            },
        }
        tensors.require_all("GPT-2's")
        return weights


def _check_config(folder: Path, name: str) -> None:
    settings = _REQUIRED | {"model_type": None} | raw_settings(folder)
    for key, wanted in _REQUIRED.items():
        if settings[key] != wanted:
            raise CfieError(
                f"coco.language_model must be a GPT-2. The {key} of {name} is {settings[key]}, not {wanted}."
            )
