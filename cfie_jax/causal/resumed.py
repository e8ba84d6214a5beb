"""The resumed path: exact counterfactuals for a one-layer `dglstm`, scope `parent`, site `edge`.

Zeroing row p changes output j only in the direction that runs from p to j. So that direction resumes from
its factual state just before p, steps over a zero input, and goes on to p's farthest child, reusing the
factual input projections. One such run is a chain. Chains are planned on the device, within the shard.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.config import MaskConfig, ModelConfig
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lstm import Direction, State, Trace, activate, join
from cfie_jax.model.edges import DependencyLSTM, PerToken
from cfie_jax.model.paths import tree_of
from cfie_jax.model.scm import SCM


def applies(model: ModelConfig, mask: MaskConfig) -> bool:
    return (model.edge, model.edge_layers, mask.scope, mask.site) == ("dglstm", 1, "parent", "edge")


def resumed_pass(model: SCM, batch: Batch, vectors: Array, chunk: int) -> tuple[PerToken, PerToken, PerToken]:
    """S, X and X*, as `fused_pass` gives them. `chunk` chains run side by side."""
    edge, quiet = model.edge, Noise()
    assert isinstance(edge, DependencyLSTM)
    s = model.encoder(model.read(batch, vectors, quiet), batch.lengths, quiet)
    lstm = edge.layers[0]
    traces = lstm.trace(edge.rows(s, tree_of(batch)), batch.lengths)
    resumed = [_resume(each, trace, batch.heads.T, chunk) for each, trace in zip(lstm.directions, traces, strict=True)]
    return s, edge.finish(join([trace.h for trace in traces])), edge.finish(join(resumed))


def _resume(
    direction: Direction, trace: Trace, heads: Int[Array, "length batch"], chunk: int
) -> Float[Array, "length batch size"]:
    """One direction's outputs, where each token that follows its parent has been computed without it."""
    length, rows = heads.shape
    slots, sign = length * rows, -1 if direction.reverse else 1
    projected, h, c, gates = (each.reshape(slots, -1) for each in trace)  # Slot t * rows + b.
    kernel, bias = direction.kernel[...], direction.bias[...]

    parents = (heads * rows + jnp.arange(rows)).ravel()
    distances = (sign * (jnp.arange(length)[:, None] - heads)).ravel()
    reach = jnp.zeros(slots, jnp.int32).at[parents].max(distances)
    order = jnp.pad(jnp.argsort(-reach), (0, chunk), constant_values=slots)  # Like lengths share a chunk.

    def run_chunk(index: Array, outputs: Array) -> Array:
        masked = jax.lax.dynamic_slice_in_dim(order, index * chunk, chunk)
        before = masked - sign * rows
        start_c = jnp.where(((before >= 0) & (before < slots))[:, None], _take(c, before), 0)

        def step(distance: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
            state, outputs = carried
            at = masked + sign * rows * distance
            state = activate(_take(projected, at) + state[0] @ kernel, state[1])
            is_child = (at >= 0) & (_take(parents, at) == masked)
            return state, outputs.at[jnp.where(is_child, at, slots)].set(state[0], mode="drop")

        # The factual gates less the input's part are those of a zero input, so this step needs no product.
        skipped = activate(_take(gates, masked) - _take(projected, masked) + bias, start_c)
        return jax.lax.fori_loop(1, reach[masked[0]] + 1, step, (skipped, outputs))[1]

    chunks = -(-jnp.count_nonzero(reach) // chunk)
    return jax.lax.fori_loop(0, chunks, run_chunk, h).reshape(trace.h.shape)


def _take(values: Array, slots: Array) -> Array:
    return jnp.take(values, slots, axis=0, mode="clip")
