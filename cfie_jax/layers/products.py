"""Matrix products of bfloat16 operands, summed in f32, in the backward pass too."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@jax.custom_vjp
def half_product(x: Float[Array, "rows inner"], kernel: Float[Array, "inner outer"]) -> Float[Array, "rows outer"]:
    """x @ kernel. Autodiff alone would multiply by the f32 cotangent, and so run two products of three in f32."""
    return _forward(x, kernel)[0]


def _product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _product(x, kernel), (x, kernel)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved
    cotangent = cotangent.astype(jnp.bfloat16)
    # XLA's CPU backend has no bfloat16 kernel for a transposed left operand, so the barrier makes it a copy.
    transposed = jax.lax.platform_dependent(x.T, cpu=jax.lax.optimization_barrier, default=lambda each: each)
    return _product(cotangent, kernel.T), _product(transposed, cotangent)


half_product.defvjp(_forward, _backward)
