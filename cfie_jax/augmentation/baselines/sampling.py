"""Drawing a word for every position at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def draw(
    log_probabilities: Float[Array, "batch length choices"],
    key: Array,
    samples: int,
    top_k: int,
    nucleus: float = np.inf,
) -> Int[Array, "batch length samples"]:
    """Draws from each position's `top_k` likeliest choices, and of those from the fewest that add up to `nucleus`."""
    batch, length, choices = log_probabilities.shape
    # With a third axis, or with a slice fused into it, a CPU would sort all the choices.
    scores, best = jax.lax.optimization_barrier(
        jax.lax.top_k(log_probabilities.reshape(-1, choices), min(top_k, choices))
    )
    chances = jnp.exp(scores)
    scores = jnp.where(chances.cumsum(-1) - chances < nucleus, scores, -np.inf)
    drawn = jax.random.categorical(key, scores[:, None], shape=(batch * length, samples))
    return jnp.take_along_axis(best, drawn, -1).reshape(batch, length, samples)
