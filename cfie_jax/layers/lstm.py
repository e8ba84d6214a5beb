"""An LSTM whose inputs are projected once, outside the scan, and whose states can be resumed from."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.layers.products import kernel_gradient, product

State = tuple[Float[Array, "batch size"], Float[Array, "batch size"]]
"""The output h and the cell c."""


class Trace(NamedTuple):
    """One direction's pass, with time as the first axis."""

    projected: Float[Array, "length batch gates"]
    """W u_t + b."""
    h: Float[Array, "length batch size"]
    c: Float[Array, "length batch size"]
    gates: Float[Array, "length batch gates"]
    """W u_t + b + U h_(t-1). No gradient flows through them."""


def activate(gates: Float[Array, "batch gates"], c: Float[Array, "batch size"]) -> State:
    """c' = sigmoid(f) c + sigmoid(i) tanh(g), and h' = sigmoid(o) tanh(c'), for gates [i; f; g; o]."""
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    c = _sigmoid(f) * c + _sigmoid(i) * jnp.tanh(g)
    return _sigmoid(o) * jnp.tanh(c), c


def _sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


def _scan(projected: Array, kernel: Array, real: Array, reverse: bool) -> tuple[Array, Array, Array]:
    """The outputs, cells and gates of every step. Padding leaves the state zero, so none of it leaks."""

    def step(state: State, inputs: tuple[Array, Array]) -> tuple[State, tuple[Array, Array, Array]]:
        gates = inputs[0] + state[0] @ kernel
        h, c = (jnp.where(inputs[1], each, 0) for each in activate(gates, state[1]))
        return (h, c), (h, c, gates)

    zeros = jnp.zeros_like(projected[0, :, : kernel.shape[0]])
    return jax.lax.scan(step, (zeros, zeros), (projected, real), reverse=reverse)[1]


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def recur(
    projected: Float[Array, "length batch gates"],
    kernel: Float[Array, "size gates"],
    real: Bool[Array, "length batch 1"],
    reverse: bool,
) -> tuple[Array, Array, Array]:
    """One direction's outputs, cells and gates. Its gradient for `kernel` is one product after the scan."""
    return _scan(projected, kernel, real, reverse)


def _recur_forward(projected: Array, kernel: Array, real: Array, reverse: bool) -> tuple[tuple, tuple]:
    h, c, gates = _scan(projected, kernel, real, reverse)
    return (h, c, gates), (h, c, gates, kernel, real)


def _recur_backward(reverse: bool, saved: tuple, cotangents: tuple) -> tuple[Array, Array, None]:
    h, c, gates, kernel, real = saved
    transposed = jax.lax.optimization_barrier(kernel.T)

    def step(carried: State, inputs: tuple) -> tuple[State, Array]:
        own_gates, previous_c, own_real, own = inputs
        flowing = tuple(jnp.where(own_real, a + b, 0) for a, b in zip(carried, own, strict=True))
        d_gates, d_c = jax.vjp(activate, own_gates, previous_c)[1](flowing)
        return (d_gates @ transposed, d_c), d_gates

    zeros = jnp.zeros_like(h[0])
    inputs = (gates, previous(c, reverse), real, cotangents[:2])
    d_gates = jax.lax.scan(step, (zeros, zeros), inputs, reverse=not reverse)[1]
    return d_gates, kernel_gradient(_flat(previous(h, reverse)), _flat(d_gates)), None


recur.defvjp(_recur_forward, _recur_backward)


def previous(states: Float[Array, "length batch size"], reverse: bool) -> Float[Array, "length batch size"]:
    """The state that each step starts from."""
    zeros = jnp.zeros_like(states[:1])
    return jnp.concatenate([states[1:], zeros] if reverse else [zeros, states[:-1]])


def _flat(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


class Direction(nnx.Module):
    def __init__(self, input_size: int, size: int, reverse: bool, rngs: nnx.Rngs) -> None:
        def uniform(*shape: int) -> nnx.Param:
            return nnx.Param(jax.random.uniform(rngs.params(), shape, minval=-(size**-0.5), maxval=size**-0.5))

        self.input_kernel = uniform(input_size, 4 * size)
        self.kernel = uniform(size, 4 * size)
        self.bias = nnx.Param(jnp.zeros(4 * size))
        self.reverse = reverse


class LSTM(nnx.Module):
    """One layer, in one or two directions, whose outputs are concatenated."""

    def __init__(self, input_size: int, size: int, bidirectional: bool, rngs: nnx.Rngs) -> None:
        senses = (False, True) if bidirectional else (False,)
        self.directions = nnx.List([Direction(input_size, size, reverse, rngs) for reverse in senses])
        self.size = size * len(senses)

    def trace(self, x: Float[Array, "batch length input"], lengths: Int[Array, " batch"]) -> list[Trace]:
        batch, length, _ = x.shape
        real = (jnp.arange(length)[:, None] < lengths)[..., None]
        by_time = _flat(x.swapaxes(0, 1))
        traces = []
        for each in self.directions:
            projected = (product(by_time, each.input_kernel[...]) + each.bias[...]).reshape(length, batch, -1)
            traces.append(Trace(projected, *recur(projected, each.kernel[...], real, each.reverse)))
        return traces

    def __call__(
        self, x: Float[Array, "batch length input"], lengths: Int[Array, " batch"]
    ) -> Float[Array, "batch length size"]:
        return join([trace.h for trace in self.trace(x, lengths)])


def join(outputs: list[Float[Array, "length batch size"]]) -> Float[Array, "batch length sizes"]:
    """The directions' outputs side by side, with the batch first."""
    return jnp.concatenate(outputs, axis=-1).swapaxes(0, 1)
