"""A pretrained encoder for inference alone, whose rows hold several sentences each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers.base import use_hardware
from cfie_jax.layers.bert import Bert, word_means
from cfie_jax.layers.bert_blocks import Sentences
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.products import Dense, TransposedDense
from cfie_jax.pretrained.encoders import BertSpec


class PackedBert(Bert):
    """Computes what `Bert` does. Each layer has weights of its own, so that no step has to copy them out of a stack."""

    def __init__(self, spec: BertSpec, layers: Sequence[int], half: bool, hardware: HardwareOptions) -> None:
        self.hardware = hardware
        super().__init__(spec, layers, nnx.Rngs(0), half)
        use_hardware(self, hardware)

    def _blocks(self, make: Callable[..., nnx.Module], rngs: nnx.Rngs) -> Any:
        options: dict[str, Any] = {"dense": Dense if self.hardware.unrolled_bert else TransposedDense}
        if self.half and self.hardware.unrolled_bert and not self.spec.is_modern:
            options["fused_gelu"] = True
        return nnx.List([make(rngs, **options) for _ in range(max(self.layers))])

    def packed(
        self, pieces: Int[Array, "rows width"], positions: Int[Array, "rows width"], words: Int[Array, "rows width"]
    ) -> Float[Array, "rows width size"]:
        """Returns the mean state of each word of a row. A sentence has its [CLS], at position 0, and its [SEP].

        `words` numbers each piece's word within its row, and is -1 for a piece that is part of none.
        """
        sentences = jnp.cumsum(positions == 0, axis=1)
        states = self._through_blocks(self._embedded(pieces[:, None], positions[:, None], Noise()), sentences[:, None])
        return word_means(states[:, 0], words, words.shape[1])

    def states(self, windows: Array, real: Array, noise: Noise) -> Array:
        return self._through_blocks(self._embedded(windows, slice(windows.shape[-1]), noise), real)

    def _through_blocks(self, x: Array, sentences: Sentences) -> Array:
        graph = nnx.graphdef(self.blocks[0])

        @jax.jit  # It is traced once, and the compiler writes it out for each layer.
        def block(x: Array, number: int, weights: nnx.State) -> Array:
            return nnx.merge(graph, weights)(x, sentences, number, Noise())

        return self._in_turn(block, x, map(nnx.state, self.blocks))


def unstacked(weights: dict[str, Any], half: bool, hardware: HardwareOptions) -> Iterator[tuple[str, np.ndarray]]:
    """Takes `Bert`'s weights out of the dictionary, and yields `PackedBert`'s. With `half`, kernels are rounded."""
    for name in list(weights):
        weight = np.asarray(weights.pop(name))
        if not name.startswith("blocks/"):
            yield name, weight
            continue
        if name.endswith("/kernel"):
            weight = weight.astype(jnp.bfloat16) if half else weight
            weight = weight if hardware.unrolled_bert else weight.mT
        yield from ((name.replace("blocks/", f"blocks/{layer}/"), own) for layer, own in enumerate(weight))
