"""The resumed path: exact counterfactuals for a one-layer `dglstm` or `lstm`, site `edge`, scope `parent` or `token`.

Zeroing row p changes output j only in the direction that runs from p to j. So that direction resumes from
its factual state just before p, steps over a zero input, and goes on to p's farthest child, reusing the
factual input projections. One such run is a chain. Chains are planned on the device, within the shard.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers import lstm
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import LSTMEdge, PerToken
from cfie_jax.model.paths import tree_of
from cfie_jax.model.scm import SCM


def resumed_pass(
    model: SCM, batch: Batch, vectors: Array, masking: Bool[Array, ""] | bool = True
) -> tuple[PerToken, PerToken, PerToken]:
    """Returns the same S, X and X* as `general_pass`, without running a masked copy of any sentence."""
    edge, hardware, (rows, length) = model.edge, model.hardware, batch.heads.shape
    assert isinstance(edge, LSTMEdge)
    s = model.encoder(model.read(batch, vectors, Noise()), batch.lengths, Noise())
    layer = edge.layers[0]
    trace = layer.trace(edge.rows(s, tree_of(batch)), batch.lengths)

    # In each direction's reading order, slot t * rows + b holds word t of sentence b.
    ahead = masking * (jnp.arange(length) - batch.heads).T
    distances = jnp.stack(lstm.in_reading_order([ahead, -ahead])).reshape(2, -1)
    reach = jax.vmap(partial(_reach, rows=rows))(distances)
    chunk = min(reach.shape[1], max(hardware.chains, int(hardware.chain_share * reach.shape[1])))
    order = jnp.argsort(-reach)  # Chains of similar length share a chunk.
    longest = jnp.take_along_axis(reach, order[:, ::chunk], 1)
    resume = partial(_resume, hardware, chunk)
    by_direction = [*trace, layer.weights("kernel"), layer.weights("bias"), distances, order]
    if hardware.joint_directions:  # The directions share their loops, so they must share their trip counts.
        resume = partial(resume, longest=longest.max(0))
    else:
        by_direction.append(longest)
    resumed = lstm.map_directions(resume, hardware, *by_direction)
    return s, edge.finish(lstm.join_directions(trace.h)), edge.finish(lstm.join_directions(resumed))


def one_step_pass(model: SCM, batch: Batch, vectors: Array) -> tuple[PerToken, PerToken, PerToken]:
    """The same for the scope `token`, where each direction only has to take the token's own step again."""
    edge = model.edge
    assert isinstance(edge, LSTMEdge)
    s = model.encoder(model.read(batch, vectors, Noise()), batch.lengths, Noise())
    trace = edge.layers[0].trace(edge.rows(s, tree_of(batch)), batch.lengths)
    without_input = trace.gates - trace.projected + jnp.stack(edge.layers[0].weights("bias"))[:, None, None]
    masked, _ = lstm.update_state(without_input, jax.vmap(lstm.previous)(trace.c))
    return s, edge.finish(lstm.join_directions(trace.h)), edge.finish(lstm.join_directions(masked))


def _reach(distances: Int[Array, " slots"], rows: int) -> Int[Array, " slots"]:
    """Returns how many steps after each word its last child comes, or 0 if no child follows it."""
    return jnp.zeros_like(distances).at[jnp.arange(len(distances)) - rows * distances].max(distances)


def _resume(
    hardware: HardwareOptions,
    chunk: int,
    projected: Float[Array, "length batch gates"],
    h: Float[Array, "length batch size"],
    c: Float[Array, "length batch size"],
    gates: Float[Array, "length batch gates"],
    kernel: Float[Array, "size gates"],
    bias: Float[Array, " gates"],
    distances: Int[Array, " slots"],
    order: Int[Array, " slots"],
    longest: Int[Array, " chunks"],
) -> Float[Array, "length batch size"]:
    """Returns one direction's outputs, where each token that follows its parent is computed with the parent masked.

    `distances` says how far each word comes after its parent, and `longest` how far each chunk of `order` reaches.
    """
    rows, slots, kernel = h.shape[1], len(order), lstm.as_operand(kernel, hardware)
    projected, c, gates = (array.reshape(slots, -1) for array in (projected, c, gates))
    chunks = jnp.pad(order, (0, -slots % chunk), constant_values=slots).reshape(-1, chunk)
    nowhere = slots + jnp.arange(chunk)

    def run_chunk(index: Array, outputs: Array) -> Array:
        masked = jax.lax.dynamic_index_in_dim(chunks, index, keepdims=False)

        def run_steps(turn: Array, carry: tuple[lstm.State, Array]) -> tuple[lstm.State, Array]:
            """Each turn takes a fixed number of steps, since a GPU asks the host whether a loop goes on."""
            state, outputs = carry
            for step in range(1, 1 + hardware.unroll):
                distance = hardware.unroll * turn + step
                slot = masked + rows * distance
                state = lstm.update_state(_take(projected, slot) + lstm.recurrent_product(state[0], kernel), state[1])
                target = jnp.where((slot < slots) & (_take(distances, slot) == distance), slot, nowhere)
                outputs = outputs.at[target].set(state[0], mode="drop", unique_indices=True)
            return state, outputs

        # The factual gates minus the input's part are those of a zero input, so this step needs no product.
        start_c = jnp.where((masked >= rows)[:, None], _take(c, masked - rows), 0)
        skipped = lstm.update_state(_take(gates, masked) - _take(projected, masked) + bias, start_c)
        return jax.lax.fori_loop(0, -(-longest[index] // hardware.unroll), run_steps, (skipped, outputs))[1]

    return jax.lax.fori_loop(0, jnp.count_nonzero(longest), run_chunk, h.reshape(slots, -1)).reshape(h.shape)


def _take(values: Array, slots: Array) -> Array:
    return jnp.take(values, slots, axis=0, mode="clip")
