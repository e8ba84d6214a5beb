"""The dense layers' matrix product, with a backward pass that stays on XLA's fast kernels."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, DTypeLike, Float

from cfie_jax.layers.base import Layer

ALIGNMENT = 16
"""A GPU's fastest bfloat16 kernels need sizes that are multiples of this."""
FEW_ROWS = (16, 32, 64)
"""The sizes of input that fill a CPU kernel's tiles when they are its right operand."""


class Dense(nnx.Linear, Layer):
    """`nnx.Linear`, computed by `product`. `half` overrides the precision that its options choose."""

    def __call__(self, inputs: Array, half: bool | None = None) -> Array:
        outputs = product(inputs, self.kernel[...], self.hardware.half if half is None else half)
        return outputs if self.bias is None else outputs + self.bias[...]

    @property
    def activations(self) -> DTypeLike:
        """The type in which inputs are best kept: the kernel's."""
        return self.kernel[...].dtype


class TransposedDense(Dense):
    """A `Dense` for inference on a CPU, whose kernel is given as [outer, inner].

    XLA repacks a product's right operand in every call. For few inputs that outweighs the arithmetic, so the kernel
    then goes on the left.
    """

    activations = jnp.float32

    def __call__(self, inputs: Array, half: bool | None = None) -> Array:
        kernel = self.kernel[...].astype(jnp.bfloat16 if half else jnp.float32)
        rows = inputs.reshape(-1, inputs.shape[-1]).astype(kernel.dtype)
        dot = partial(jnp.tensordot, axes=(1, 1), preferred_element_type=jnp.float32)
        if len(rows) not in FEW_ROWS:
            outputs = dot(rows, kernel)
        else:  # Flat arrays have the default layout, without which bf16 is multiplied as f32.
            rows = jax.lax.optimization_barrier(rows.ravel()).reshape(rows.shape)
            outputs = jax.lax.optimization_barrier(dot(kernel, rows).ravel()).reshape(len(kernel), -1).T
        return (outputs if self.bias is None else outputs + self.bias[...]).reshape(*inputs.shape[:-1], -1)


def product(x: Float[Array, "... inner"], kernel: Float[Array, "inner outer"], half: bool) -> Array:
    """Returns x @ kernel. With `half`, the forward and both backward products take bfloat16 and accumulate in f32."""
    return _product_2d(x.reshape(-1, x.shape[-1]), kernel, half).reshape(*x.shape[:-1], -1)


def matmul(a: Float[Array, "... rows inner"], b: Float[Array, "... inner outer"], half: bool) -> Array:
    """Returns a @ b in f32, from operands that `half` rounds to bfloat16. Unlike `product`, it has JAX's gradient."""
    if half:
        a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return _aligned_dot(a, b) if a.ndim == b.ndim == 2 else jnp.matmul(a, b, preferred_element_type=jnp.float32)


def kernel_gradient(x: Float[Array, "rows inner"], cotangent: Float[Array, "rows outer"]) -> Array:
    """Returns x.T @ cotangent. XLA's fast CPU kernels take no transposed left operand, so on a CPU x.T is copied."""
    return _aligned_dot(jax.lax.platform_dependent(x, cpu=_transposed_copy, default=jnp.transpose), cotangent)


def _transposed_copy(x: Array) -> Array:
    """The barrier forces the copy. Flattening gives it the default layout, without which bf16 is multiplied as f32."""
    return jax.lax.optimization_barrier(x.T.ravel()).reshape(x.shape[::-1])


def _aligned_dot(a: Array, b: Array, axis_of_b: int = 0) -> Array:
    padded = jnp.tensordot(_aligned(a), _aligned(b), (1, axis_of_b), preferred_element_type=jnp.float32)
    return padded[: len(a), : b.shape[1 - axis_of_b]]


def _aligned(x: Array) -> Array:
    padding = [(0, -size % ALIGNMENT) for size in x.shape]
    return jnp.pad(x, padding) if x.dtype == jnp.bfloat16 and any(after for _, after in padding) else x


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _product_2d(x: Array, kernel: Array, half: bool) -> Array:
    return _forward(x, kernel, half)[0]


def _forward(x: Array, kernel: Array, half: bool) -> tuple[Array, tuple[Array, Array]]:
    if not half:
        return _aligned_dot(x, kernel), (x, kernel)
    # A scan stacks what is saved, and on a CPU each write to a bf16 stack converts all of it. So x is saved as
    # integers, and the kernel in f32, as the scan already holds it.
    x = x.astype(jnp.bfloat16)
    return _aligned_dot(x, kernel.astype(jnp.bfloat16)), (x.view(jnp.uint16), kernel)


def _backward(half: bool, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved
    if half:
        x, kernel, cotangent = x.view(jnp.bfloat16), kernel.astype(jnp.bfloat16), cotangent.astype(jnp.bfloat16)
    return _aligned_dot(cotangent, kernel, axis_of_b=1), kernel_gradient(x, cotangent)


_product_2d.defvjp(_forward, _backward)
