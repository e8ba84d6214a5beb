"""An LSTM that projects its inputs once, outside the scan, and keeps its states so that a pass can resume from them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers.base import Layer
from cfie_jax.layers.products import kernel_gradient, product

State = tuple[Float[Array, "batch size"], Float[Array, "batch size"]]
"""The output h and the cell c."""


class Trace(NamedTuple):
    """Every step of a layer's pass. Each direction is in its own reading order, so the second is flipped in time."""

    projected: Float[Array, "directions length batch gates"]
    """W u_t + b."""
    h: Float[Array, "directions length batch size"]
    c: Float[Array, "directions length batch size"]
    gates: Float[Array, "directions length batch gates"]
    """W u_t + b + U h_(t-1). No gradient flows through them."""


def update_state(gates: Float[Array, "batch gates"], c: Float[Array, "batch size"]) -> State:
    """Returns (h', c') for gates [i; f; g; o]: c' = sigmoid(f) c + sigmoid(i) tanh(g), h' = sigmoid(o) tanh(c')."""
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    c = _sigmoid(f) * c + _sigmoid(i) * jnp.tanh(g)
    return _sigmoid(o) * jnp.tanh(c), c


def _sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


def as_operand(x: Array, hardware: HardwareOptions) -> Array:
    """Casts x to the precision of the recurrent products."""
    return x.astype(jnp.bfloat16) if hardware.half else x


def recurrent_product(
    x: Float[Array, "batch inner"], kernel: Float[Array, "inner outer"]
) -> Float[Array, "batch outer"]:
    """Returns x @ kernel, accumulated in f32. The kernel has been through `as_operand`."""
    return jnp.matmul(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)


def _scan(projected: Array, kernel: Array, real: Array, hardware: HardwareOptions) -> tuple[Array, Array, Array]:
    """Returns the outputs, cells and gates of every step. Padding keeps the state zero, so it affects no word."""
    kernel = as_operand(kernel, hardware)

    def step(state: State, inputs: tuple[Array, Array]) -> tuple[State, tuple[Array, Array, Array]]:
        gates = inputs[0] + recurrent_product(state[0], kernel)
        h, c = (jnp.where(inputs[1], part, 0) for part in update_state(gates, state[1]))
        return (h, c), (h, c, gates)

    zeros = jnp.zeros_like(projected[0, :, : kernel.shape[0]])
    return jax.lax.scan(step, (zeros, zeros), (projected, real), unroll=hardware.unroll)[1]


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def recur(
    projected: Float[Array, "length batch gates"],
    kernel: Float[Array, "size gates"],
    real: Bool[Array, "length batch 1"],
    hardware: HardwareOptions,
) -> tuple[Array, Array, Array]:
    """Runs one direction, as `_scan` does. Its gradient for `kernel` is one product after the backward scan."""
    return _scan(projected, kernel, real, hardware)


def _recur_forward(projected: Array, kernel: Array, real: Array, hardware: HardwareOptions) -> tuple[tuple, tuple]:
    h, c, gates = _scan(projected, kernel, real, hardware)
    return (h, c, gates), (h, c, gates, kernel, real)


def _recur_backward(hardware: HardwareOptions, saved: tuple, cotangents: tuple) -> tuple[Array, Array, None]:
    h, c, gates, kernel, real = saved
    transposed = jax.lax.optimization_barrier(as_operand(kernel, hardware).T)

    # The derivatives of `update_state` do not depend on the carry, so they are taken for all steps before the loop.
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    i, f, g, o, squashed = _sigmoid(i), _sigmoid(f), jnp.tanh(g), _sigmoid(o), jnp.tanh(c)
    by_gate = [g * i * (1 - i), previous(c) * f * (1 - f), i * (1 - g * g), squashed * o * (1 - o)]
    slopes = (jnp.stack(by_gate, axis=2) * real[..., None], o * (1 - squashed * squashed), f * real)

    def step(d_carry: State, inputs: tuple) -> tuple[State, Array]:
        (of_gates, of_h, of_c), d_outputs = inputs
        d_h = d_carry[0] + d_outputs[0]
        d_c = d_carry[1] + d_outputs[1] + d_h * of_h
        d_gates = of_gates * jnp.where(jnp.arange(4)[:, None] < 3, d_c[:, None], d_h[:, None])
        d_gates = as_operand(d_gates, hardware).reshape(len(d_h), -1)
        return (recurrent_product(d_gates, transposed), d_c * of_c), d_gates

    zeros = jnp.zeros_like(h[0])
    d_gates = jax.lax.scan(step, (zeros, zeros), (slopes, cotangents[:2]), reverse=True, unroll=hardware.unroll)[1]
    operands = (as_operand(jax.lax.collapse(array, 0, 2), hardware) for array in (previous(h), d_gates))
    return d_gates.astype(jnp.float32), kernel_gradient(*operands), None


recur.defvjp(_recur_forward, _recur_backward)


def previous(states: Float[Array, "length batch size"]) -> Float[Array, "length batch size"]:
    """Shifts the states by one step, to give the state that each step starts from."""
    return jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])


def map_directions(function: Callable, hardware: HardwareOptions, *by_direction: Any) -> Any:
    """Maps a function over the directions, vmapped or one after the other, and stacks its results."""
    if hardware.joint_directions:
        return jax.vmap(function)(*map(jnp.stack, by_direction))
    return jax.tree.map(lambda *parts: jnp.stack(parts), *map(function, *by_direction))


def in_reading_order(by_direction: Iterable[Array]) -> list[Array]:
    """Flips the second direction's array in time. Doing so again restores the sentence's order."""
    return [array[::-1] if index else array for index, array in enumerate(by_direction)]


class Direction(nnx.Module):
    def __init__(self, input_size: int, size: int, rngs: nnx.Rngs) -> None:
        def uniform(*shape: int) -> nnx.Param:
            return nnx.Param(jax.random.uniform(rngs.params(), shape, minval=-(size**-0.5), maxval=size**-0.5))

        self.input_kernel = uniform(input_size, 4 * size)
        self.kernel = uniform(size, 4 * size)
        self.bias = nnx.Param(jnp.zeros(4 * size))


class LSTM(Layer):
    """One layer, in one or two directions, whose outputs are concatenated."""

    def __init__(self, input_size: int, size: int, bidirectional: bool, rngs: nnx.Rngs) -> None:
        self.directions = nnx.List([Direction(input_size, size, rngs) for _ in range(2 if bidirectional else 1)])
        self.size = size * len(self.directions)

    def weights(self, name: str) -> list[Array]:
        """Returns the parameter `name` of each direction."""
        return [getattr(direction, name)[...] for direction in self.directions]

    def trace(self, x: Float[Array, "batch length input"], lengths: Int[Array, " batch"]) -> Trace:
        hardware, by_time = self.hardware, x.swapaxes(0, 1)
        real = in_reading_order([(jnp.arange(len(by_time))[:, None] < lengths)[..., None]] * len(self.directions))
        kernels = self.weights("input_kernel")
        if hardware.joint_directions:
            parts = jnp.split(product(by_time, jnp.hstack(kernels), hardware.half), len(kernels), axis=-1)
        else:
            parts = [product(by_time, kernel, hardware.half) for kernel in kernels]
        projected = in_reading_order([part + bias for part, bias in zip(parts, self.weights("bias"), strict=True)])
        states = map_directions(
            lambda *arrays: recur(*arrays, hardware), hardware, projected, self.weights("kernel"), real
        )
        return Trace(jnp.stack(projected), *states)

    def __call__(
        self, x: Float[Array, "batch length input"], lengths: Int[Array, " batch"]
    ) -> Float[Array, "batch length size"]:
        return join_directions(self.trace(x, lengths).h)


def join_directions(outputs: Float[Array, "directions length batch size"]) -> Float[Array, "batch length sizes"]:
    """Concatenates the directions' outputs, back in the sentence's order and with the batch axis first."""
    return jnp.concatenate(in_reading_order(outputs), -1).swapaxes(0, 1)
