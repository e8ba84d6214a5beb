"""Graph convolution over a dependency tree, and the attention-guided GCN of Guo et al. (2019)."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.products import Dense


def adjacency(heads: Int[Array, "batch length"]) -> Float[Array, "batch length length"]:
    """Returns the adjacency matrix A of the undirected tree, with self-loops. Padding has only its self-loop."""
    positions = jnp.arange(heads.shape[-1])
    is_parent = heads[..., :, None] == positions
    return (is_parent | is_parent.mT | (positions[:, None] == positions)).astype(jnp.float32)


class GraphConvolution(nnx.Module):
    """Eq. 3: x_i' = sigmoid(sum_j A_ij W x_j + b).

    The `normalised` form, which the authors' code uses, is ReLU(sum_j A_ij W x_j / sum_j A_ij + b).
    """

    def __init__(self, input_size: int, size: int, normalised: bool, rngs: nnx.Rngs) -> None:
        self.linear = Dense(input_size, size, rngs=rngs)
        self.normalised = normalised

    def __call__(
        self, x: Float[Array, "batch length input"], links: Float[Array, "batch length length"]
    ) -> Float[Array, "batch length size"]:
        if self.normalised:
            return jax.nn.relu(self.linear(links @ x / links.sum(-1, keepdims=True)))
        return jax.nn.sigmoid(self.linear(links @ x))


ATTENTION_DROPOUT = 0.1


class DenseBlock(nnx.Module):
    """Densely connected GCN sublayers, with separate weights for each graph, and a layer that joins the graphs."""

    def __init__(self, size: int, sublayers: int, graphs: int, rngs: nnx.Rngs) -> None:
        width, initialiser = (
            size // sublayers,
            nnx.initializers.variance_scaling(1.0, "fan_in", "uniform", batch_axis=0),
        )
        shapes = [(graphs, size + earlier * width, width) for earlier in range(sublayers)]
        self.kernels = nnx.List([nnx.Param(initialiser(rngs.params(), shape)) for shape in shapes])
        self.bias = nnx.Param(jnp.zeros((sublayers, graphs, width)))
        self.joined = Dense(graphs * size, size, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "batch length size"],
        links: Float[Array, "graphs batch length length"],
        noise: Noise,
        rate: float,
    ) -> Float[Array, "batch length size"]:
        """Each sublayer reads x and all earlier sublayers' outputs. The rows of `links` must sum to 1."""
        graphs, size = len(links), x.shape[-1]
        stacked = jnp.broadcast_to(x, (graphs, *x.shape))
        for kernel, bias in zip(self.kernels, self.bias[...], strict=True):
            output = jax.nn.relu(links @ jnp.einsum("gbli,gio->gblo", stacked, kernel[...]) + bias[:, None, None])
            stacked = jnp.concatenate([stacked, output], axis=-1)
        by_graph = noise.dropout(jnp.moveaxis(stacked[..., size:], 0, 2), rate) + x[:, :, None]
        return self.joined(by_graph.reshape(*x.shape[:2], -1))


class AGGCN(nnx.Module):
    """Dense blocks over the tree, then as many over graphs made by attention, and a layer over all their outputs."""

    def __init__(self, input_size: int, size: int, sublayers: Sequence[int], heads: int, rngs: nnx.Rngs) -> None:
        self.heads = heads
        self.entry = Dense(input_size, size, rngs=rngs)
        self.query_key = Dense(size, 2 * size, rngs=rngs)
        self.on_tree = nnx.List([DenseBlock(size, count, 1, rngs) for count in sublayers])
        self.attended = nnx.List([DenseBlock(size, count, heads, rngs) for count in sublayers])
        self.joined = Dense(2 * len(sublayers) * size, size, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "batch length input"],
        links: Float[Array, "batch length length"],
        real: Bool[Array, "batch length"],
        noise: Noise,
        rate: float,
    ) -> Float[Array, "batch length size"]:
        outputs = [self.entry(x)]
        for block in self.on_tree:
            outputs.append(block(outputs[-1], (links / links.sum(-1, keepdims=True))[None], noise, rate))
        for block in self.attended:
            outputs.append(block(outputs[-1], self._attention_graphs(outputs[-1], real, noise), noise, rate))
        return self.joined(jnp.concatenate(outputs[1:], axis=-1))

    def _attention_graphs(
        self, x: Float[Array, "batch length size"], real: Bool[Array, "batch length"], noise: Noise
    ) -> Float[Array, "heads batch length length"]:
        """Returns a soft adjacency matrix for each attention head: (softmax(Q K^T / sqrt(d)) + I) / 2."""
        query, key = self.query_key(x).reshape(*x.shape[:2], 2, self.heads, -1).transpose(2, 0, 3, 1, 4)
        scores = jnp.where(real[:, None, None, :], query @ key.mT * query.shape[-1] ** -0.5, -1e9)
        return (noise.dropout(jax.nn.softmax(scores), ATTENTION_DROPOUT).swapaxes(0, 1) + jnp.eye(x.shape[1])) / 2
