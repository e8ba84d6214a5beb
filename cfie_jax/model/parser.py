"""Dozat and Manning's biaffine parser (2017, 2018), with a softmax for each word's tags."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.corpus.records import GRAPH
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers.base import Layer, use_hardware
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lookup import take_positions
from cfie_jax.layers.products import Dense, matmul
from cfie_jax.model.edges import PerToken
from cfie_jax.model.encoders import Text, make_encoder
from cfie_jax.model.inputs import WordInputs
from cfie_jax.model.paths import tree_of
from cfie_jax.pretrained.encoders import BertSpec

EDGE_SIZE, LABEL_SIZE = 192, 96
"""The size of a word's vectors as a head and as a dependent, for scoring edges and for scoring their labels."""

PerPair = Float[Array, "batch length length"]


class Scores(NamedTuple):
    """A parser's logits. What it was not taught is None."""

    s: PerToken
    tags: dict[str, PerToken]
    """For `pos` and `entity_tags`. Logit k is that of the id k + 1."""
    arcs: Any
    """[b, i, j] is for word j as word i's head. The root is its own."""
    edges: Any
    """[b, i, j] is for a graph's edge between the two, in either direction."""


class Roles(Layer):
    """d = GELU(Dense(S)) and h = GELU(Dense(S)): each word as a dependent and as a head."""

    def __init__(self, input_size: int, size: int, dropout: float, rngs: nnx.Rngs) -> None:
        self.dense, self.dropout = Dense(input_size, 2 * size, rngs=rngs), dropout

    def __call__(self, s: PerToken, noise: Noise) -> list[PerToken]:
        return jnp.split(noise.dropout(jax.nn.gelu(self.dense(s)), self.dropout), 2, axis=-1)


class Biaffine(Layer):
    """score(i, j) = (U d_i + w) . h_j + v . d_i, where the last term counts only if `j` is `i` or it is a graph's."""

    def __init__(self, input_size: int, dropout: float, is_graph: bool, rngs: nnx.Rngs) -> None:
        self.roles, self.is_graph = Roles(input_size, EDGE_SIZE, dropout, rngs), is_graph
        self.dense = Dense(EDGE_SIZE, EDGE_SIZE + 1, rngs=rngs)

    def __call__(self, s: PerToken, noise: Noise) -> PerPair:
        dependents, heads = self.roles(s, noise)
        keys, own = jnp.split(self.dense(dependents), [EDGE_SIZE], axis=-1)
        scores = matmul(keys, heads.mT, self.hardware.half) / math.sqrt(EDGE_SIZE)
        return scores + (own if self.is_graph else own * jnp.eye(s.shape[1]))


class Parser(Layer):
    """It reads only a Batch's words. The Batch's tags and tree are the gold, in training."""

    def __init__(
        self,
        config: ModelConfig,
        vocabulary: Vocabulary,
        vector_size: int,
        bert: BertSpec | None,
        runs_bert: bool,
        hardware: HardwareOptions,
        rngs: nnx.Rngs,
    ) -> None:
        self.inputs = WordInputs(config, vocabulary, vector_size, rngs) if config.reads_words else None
        self.encoder = make_encoder(config, self.inputs.size if self.inputs else 0, bert, runs_bert, hardware, rngs)
        size, dropout, taught = self.encoder.size, config.hidden_dropout, vocabulary.parses
        tagged = [name for name in ("pos", "entity_tags") if name in taught]
        self.tags = nnx.Dict({name: Dense(size, len(getattr(vocabulary, name)), rngs=rngs) for name in tagged})
        self.arcs = Biaffine(size, dropout, False, rngs) if "heads" in taught else None
        self.label_roles = Roles(size, LABEL_SIZE, dropout, rngs) if "deprels" in taught else None
        self.labels = Dense(3 * LABEL_SIZE, len(vocabulary.deprels), rngs=rngs) if "deprels" in taught else None
        self.edges = Biaffine(size, dropout, True, rngs) if GRAPH in taught else None
        use_hardware(self, hardware)

    def __call__(self, batch: Batch, vectors: Array, noise: Noise) -> Scores:
        words = self.inputs(batch, vectors, noise) if self.inputs else jnp.zeros((*batch.tokens.shape, 0))
        s = self.encoder(Text(words, batch.pieces, batch.piece_words, batch.states), batch.lengths, noise)
        real = tree_of(batch).real
        arcs = None if self.arcs is None else jnp.where(real[:, None], self.arcs(s, noise), -1e9)
        edges = None if self.edges is None else self.edges(s, noise)
        tags = {name: dense(s) for name, dense in self.tags.items()}
        return Scores(s, tags, arcs, None if edges is None else edges + edges.mT)

    def label_logits(self, s: PerToken, heads: Int[Array, "batch length"], noise: Noise) -> PerToken:
        """Returns W [d_i; h_j; d_i * h_j] for each word i and its head j, which is a biaffine with a diagonal U."""
        assert self.label_roles is not None and self.labels is not None
        dependents, as_heads = self.label_roles(s, noise)
        parents = take_positions(as_heads, heads, self.hardware)
        return self.labels(jnp.concatenate([dependents, parents, dependents * parents], axis=-1))
