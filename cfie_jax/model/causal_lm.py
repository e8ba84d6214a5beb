"""GPT-2 as a judge of fluency."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cfie_jax.batching.buckets import full_batches
from cfie_jax.layers.gpt2 import gpt2_states, log_probabilities
from cfie_jax.pretrained.gpt2 import Gpt2Checkpoint

PIECES_PER_BATCH = 512


class CausalLM:
    """A GPT-2 whose weights are on the device. With `half`, its products take bfloat16."""

    def __init__(self, checkpoint: Gpt2Checkpoint, half: bool) -> None:
        self.checkpoint, self.half, self.weights = checkpoint, half, jax.device_put(checkpoint.weights())

        def losses(weights: dict[str, Any], table: Array, pieces: Array) -> Array:
            predicted = log_probabilities(gpt2_states(checkpoint.spec, weights, pieces, half), table, half)
            return -jnp.take_along_axis(predicted, pieces[..., None], -1)[..., 0]

        self._table, self._losses = self.weights["pieces"].T, jax.jit(losses)

    def losses(self, texts: Sequence[str]) -> list[Float[np.ndarray, " pieces"]]:
        """Returns minus the log probability of each piece of each text. A long text is read in separate windows."""
        limit, distinct = min(self.checkpoint.spec.positions, PIECES_PER_BATCH), list(dict.fromkeys(texts))
        windows = [
            (text, pieces[start : start + limit])
            for text, pieces in zip(distinct, self.checkpoint.split(distinct), strict=True)
            for start in range(0, len(pieces), limit)
        ]
        found: dict[int, np.ndarray] = {}
        for rows, shape in full_batches([len(pieces) for _, pieces in windows], PIECES_PER_BATCH, limit):
            batch = np.zeros(shape, np.int32)
            for slot, row in enumerate(rows):
                batch[slot, : len(windows[row][1])] = windows[row][1]
            found.update(zip(rows, np.asarray(self._losses(self.weights, self._table, batch)), strict=False))
        by_text: dict[str, list[float]] = {text: [] for text in distinct}
        for row, (text, pieces) in enumerate(windows):
            by_text[text].extend(found[row][: len(pieces)])
        return [np.array(by_text[text]) for text in texts]
