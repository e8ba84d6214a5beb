"""The edge S -> X of the causal graph: the layers that combine the encoder's output with the dependency tree.

An edge works in three stages, so that a counterfactual can intervene between them: `rows` makes its input,
which site `edge` masks; `mix` passes information between tokens; `finish` works on each token alone.
"""

import dataclasses

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.config.schema import ModelConfig
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers import gcn
from cfie_jax.layers.base import Layer
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.gcn import GraphConvolution, adjacency
from cfie_jax.layers.lookup import take_positions, take_rows
from cfie_jax.layers.lstm import LSTM
from cfie_jax.layers.products import Dense
from cfie_jax.model.paths import Tree, kept_words

PerToken = Float[Array, "batch length _"]


class Edge(Layer):
    """The base class, and the edge `none`: X = S. `size` is the width of X."""

    def __init__(self, size: int) -> None:
        self.size = size

    def rows(self, s: PerToken, tree: Tree) -> PerToken:
        return s

    def mix(self, rows: PerToken, tree: Tree, noise: Noise) -> PerToken:
        return rows

    def finish(self, mixed: PerToken) -> PerToken:
        return mixed


class LSTMEdge(Edge):
    """X = Dense(BiLSTM(u)). For the edge `lstm`, u_i = S_i.

    For `dglstm`, which is Eq. 4, u_i = [S_i; S_parent(i); v_deprel(i)], and a root is its own parent.
    With `model.edge_input_size`, S is first replaced by GELU(Dense(S)).
    """

    def __init__(self, config: ModelConfig, input_size: int, deprels: int, rngs: nnx.Rngs) -> None:
        super().__init__(2 * config.edge_size)
        self.dropout, guided = config.hidden_dropout, config.edge == "dglstm"
        self.deprels = feature_table(deprels, config.feature_size, rngs) if guided else None
        self.narrow = Dense(input_size, config.edge_input_size, rngs=rngs) if config.edge_input_size else None
        size = config.edge_input_size or input_size
        sizes = [2 * size + config.feature_size if guided else size] + [self.size] * (config.edge_layers - 1)
        self.layers = nnx.List([LSTM(size, config.edge_size, True, rngs) for size in sizes])
        self.dense = Dense(self.size, self.size, rngs=rngs)

    def rows(self, s: PerToken, tree: Tree) -> PerToken:
        s = s if self.narrow is None else jax.nn.gelu(self.narrow(s))
        if self.deprels is None:
            return s
        parents = take_positions(s, tree.heads, self.hardware)
        return jnp.concatenate([s, parents, embed_feature(self.deprels, tree.deprels, self.hardware)], axis=-1)

    def mix(self, rows: PerToken, tree: Tree, noise: Noise) -> PerToken:
        for layer in self.layers:
            rows = noise.dropout(layer(rows, tree.lengths), self.dropout)
        return rows

    def finish(self, mixed: PerToken) -> PerToken:
        return self.dense(mixed)


class GCN(Edge):
    """Eq. 3, once for each layer."""

    def __init__(self, config: ModelConfig, input_size: int, rngs: nnx.Rngs) -> None:
        super().__init__(config.edge_size)
        self.dropout, self.prune = config.hidden_dropout, config.prune
        sizes = [input_size] + [self.size] * (config.edge_layers - 1)
        normalised = config.gcn_form == "normalised"
        self.layers = nnx.List([GraphConvolution(size, self.size, normalised, rngs) for size in sizes])

    def mix(self, rows: PerToken, tree: Tree, noise: Noise) -> PerToken:
        links = pruned_links(tree, self.prune)
        for number, layer in enumerate(self.layers, 1):
            # Dropout just before max-pooling would make the maxima larger in training than at inference.
            pooled_next = tree.arguments is not None and number == len(self.layers)
            rows = noise.dropout(layer(rows, links), 0 if pooled_next else self.dropout)
        return rows


class AttentionGuided(Edge):
    def __init__(self, config: ModelConfig, input_size: int, rngs: nnx.Rngs) -> None:
        super().__init__(config.edge_size)
        self.dropout, self.prune = config.hidden_dropout, config.prune
        self.aggcn = gcn.AGGCN(input_size, self.size, config.aggcn_sublayers, config.aggcn_heads, rngs)

    def mix(self, rows: PerToken, tree: Tree, noise: Noise) -> PerToken:
        return self.aggcn(rows, pruned_links(tree, self.prune), tree.real, noise, self.dropout)


class MLP(Edge):
    """X = GELU(Dense(S)), once for each layer, for an encoder that has already read the context."""

    def __init__(self, config: ModelConfig, input_size: int, rngs: nnx.Rngs) -> None:
        super().__init__(config.edge_size)
        self.dropout = config.hidden_dropout
        sizes = [input_size] + [self.size] * (config.edge_layers - 1)
        self.layers = nnx.List([Dense(size, self.size, rngs=rngs) for size in sizes])

    def mix(self, rows: PerToken, tree: Tree, noise: Noise) -> PerToken:
        for layer in self.layers:
            rows = noise.dropout(jax.nn.gelu(layer(rows)), self.dropout)
        return rows


def make_edge(config: ModelConfig, input_size: int, deprels: int, rngs: nnx.Rngs) -> Edge:
    if config.edge_dropout is not None:
        config = dataclasses.replace(config, hidden_dropout=config.edge_dropout)
    if config.edge in ("dglstm", "lstm"):
        return LSTMEdge(config, input_size, deprels, rngs)
    if config.edge == "none":
        return Edge(input_size)
    return {"gcn": GCN, "aggcn": AttentionGuided, "mlp": MLP}[config.edge](config, input_size, rngs)


def pruned_links(tree: Tree, prune: int | None) -> Float[Array, "batch length length"]:
    """Returns the adjacency matrix of the tree after path-centred pruning. A pruned word keeps only its self-loop."""
    if prune is None:
        return adjacency(tree.heads)
    kept = kept_words(tree, prune)
    linked = kept & jnp.take_along_axis(kept, tree.heads, 1)
    return adjacency(jnp.where(linked, tree.heads, jnp.arange(kept.shape[1])))


def feature_table(count: int, size: int, rngs: nnx.Rngs) -> nnx.Param:
    """Returns an embedding table for ids 1 to `count`. Row 0 is for unknown values."""
    return nnx.Param(nnx.initializers.normal(1.0)(rngs.params(), (count + 1, size)))


def embed_feature(table: nnx.Param, ids: Int[Array, "batch length"], hardware: HardwareOptions) -> PerToken:
    """Embeds feature ids. A value that training never saw has id 0 and gets zeros, not an untrained random vector."""
    return jnp.where(ids[..., None] > 0, take_rows(table[...], ids, hardware), 0)
