"""A linear-chain CRF over the valid tag sequences."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.layers.base import Layer
from cfie_jax.layers.lookup import take_rows

_NEVER = -1e4
_OUTSIDE = 0


class CRF(Layer):
    """score(t) = start[t_1] + sum_i (e_i[t_i] + transitions[t_i, t_i+1]) + end[t_n]."""

    def __init__(self, tags: TagSet) -> None:
        self.tags = TagSet(tuple(tags.labels), tags.scheme)
        self.transitions = nnx.Param(jnp.zeros((tags.size, tags.size)))
        self.start = nnx.Param(jnp.zeros(tags.size))
        self.end = nnx.Param(jnp.zeros(tags.size))

    def loss(
        self, emissions: Float[Array, "batch length tags"], gold: Int[Array, "batch length"], lengths: Array
    ) -> Float[Array, " batch"]:
        """Returns -log p(gold) = log sum_t exp score(t) - score(gold) for each sentence, and 0 for a filler row."""
        start, transitions, end = self._scores()
        real, exp_transitions = jnp.arange(gold.shape[1]) < lengths[:, None], jnp.exp(transitions)

        def step(log_alpha: Array, inputs: tuple[Array, Array]) -> tuple[Array, None]:
            top = jax.lax.stop_gradient(log_alpha.max(-1, keepdims=True))
            following = jnp.log(jnp.exp(log_alpha - top) @ exp_transitions + 1e-18) + top + inputs[0]
            return jnp.where(inputs[1][:, None], following, log_alpha), None

        log_alpha, _ = jax.lax.scan(step, start + emissions[:, 0], (emissions.swapaxes(0, 1)[1:], real.T[1:]))
        previous_tags = jnp.pad(1 + gold[:, :-1], ((0, 0), (1, 0)))
        arriving = take_rows(jnp.vstack([start, transitions]), previous_tags, self.hardware)
        is_last = (jnp.arange(gold.shape[1]) == lengths[:, None] - 1)[..., None]
        is_gold = real[..., None] & (gold[..., None] == jnp.arange(len(start)))
        score = jnp.where(is_gold, emissions + arriving + is_last * end, 0).sum((1, 2))
        return jnp.where(lengths > 0, jax.nn.logsumexp(log_alpha + end, -1) - score, 0)

    def max_marginals(
        self, emissions: Float[Array, "batch length tags"], lengths: Int[Array, " batch"]
    ) -> Float[Array, "batch length tags"]:
        """Returns the best score of any sequence with a given tag at a given token, minus the best score overall.

        Their argmax at each token is its tag on the Viterbi path, so they serve as logits for the usual decoder.
        """
        start, transitions, end = self._scores()
        by_time, positions = emissions.swapaxes(0, 1), jnp.arange(emissions.shape[1])[:, None]

        def sweep(matrix: Array, boundary: Array, at_boundary: Array, reverse: bool) -> Array:
            def step(scores: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
                reached = jnp.where(inputs[1][:, None], boundary, (scores[:, None, :] + matrix).max(-1))
                reached -= reached.max(-1, keepdims=True)
                return reached + inputs[0], reached

            return jax.lax.scan(step, jnp.zeros_like(by_time[0]), (by_time, at_boundary), reverse=reverse)[1]

        forward = sweep(transitions.T, start, positions == 0, False)
        marginals = forward + by_time + sweep(transitions, end, positions == lengths - 1, True)
        return (marginals - marginals.max(-1, keepdims=True)).swapaxes(0, 1)

    def _scores(self) -> tuple[Array, Array, Array]:
        """Returns the start, transition and end scores, with invalid moves ruled out. The boundaries act as O."""
        allowed = self.tags.may_follow()
        return (
            jnp.where(allowed[_OUTSIDE], self.start[...], _NEVER),
            jnp.where(allowed, self.transitions[...], _NEVER),
            jnp.where(allowed[:, _OUTSIDE], self.end[...], _NEVER),
        )
