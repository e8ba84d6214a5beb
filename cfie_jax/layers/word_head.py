"""BERT's and RoBERTa's masked-language-model head."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def piece_logits(
    states: Float[Array, "... size"], head: Mapping[str, Array], pieces: Float[Array, "pieces size"], epsilon: float
) -> Float[Array, "... pieces"]:
    """LayerNorm(GELU(W h + b)) E^T + c, where E is the encoder's own table of pieces."""
    hidden = jax.nn.gelu(states @ head["kernel"] + head["bias"], approximate=False)
    hidden = (hidden - hidden.mean(-1, keepdims=True)) / jnp.sqrt(hidden.var(-1, keepdims=True) + epsilon)
    return (hidden * head["scale"] + head["shift"]) @ pieces.T + head["piece_bias"]
