"""Dropout that stores no state, and gives a sentence the same noise however the batch is sharded."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Key

_LEVELS = 1 << 16


class Noise:
    """A stream of dropout masks, from one key for each row of the batch. Without keys it does nothing."""

    def __init__(self, keys: Key[Array, " batch"] | None = None) -> None:
        self._keys = keys
        self._draws = 0

    def fork(self, index: Array) -> "Noise":
        """A stream of its own for each turn of a scan."""
        if self._keys is None:
            return self
        return Noise(jax.vmap(lambda key: jax.random.fold_in(jax.random.fold_in(key, 0), index))(self._keys))

    def dropout(self, x: Float[Array, "batch ..."], rate: float) -> Float[Array, "batch ..."]:
        """Zeroes each number with probability `rate`, and scales the others by 1 / (1 - rate)."""
        if self._keys is None or not rate:
            return x
        return jnp.where(self._keep(x.shape[1:], rate), x / (1 - rate), 0)

    def drop_words(self, x: Float[Array, "batch length size"], rate: float) -> Float[Array, "batch length size"]:
        """Zeroes whole vectors, which is how an unknown word looks."""
        if self._keys is None or not rate:
            return x
        return jnp.where(self._keep((x.shape[1], 1), rate), x, 0)

    def _keep(self, shape: tuple[int, ...], rate: float) -> Bool[Array, "batch ..."]:
        self._draws += 1
        count = math.prod(shape)

        def row(key: Array) -> Array:
            # A random word costs the same whatever its width, so each one decides two numbers.
            words = jax.random.bits(jax.random.fold_in(key, self._draws), (-(-count // 2),), jnp.uint32)
            halves = jax.lax.bitcast_convert_type(words, jnp.uint16).ravel()[:count]
            return (halves >= min(round(rate * _LEVELS), _LEVELS - 1)).reshape(shape)

        assert self._keys is not None
        return jax.vmap(row)(self._keys)
