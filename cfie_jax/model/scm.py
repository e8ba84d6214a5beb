"""The structural causal model of a tagger (the paper's Figure 2): S -> X, and S, X, POS, NER -> Y."""

from collections.abc import Collection, Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config import ModelConfig
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import PerToken, Tree, feature_table, look_up, make_edge
from cfie_jax.model.encoders import Encoder
from cfie_jax.model.inputs import WordInputs

TagLogits = Float[Array, "batch length tags"]
Branches = dict[str, TagLogits]
"""W_iY H_i for each parent i of Y, under the head's name."""


def sum_fusion(branches: Mapping[str, TagLogits]) -> TagLogits:
    """Y = sum_i W_iY H_i."""
    first, *others = (branches[name] for name in sorted(branches))
    return sum(others, first)


def gated_fusion(gate: TagLogits, branches: Mapping[str, TagLogits]) -> TagLogits:
    """Y = W_g H_X * sigmoid(sum_i W_iY H_i), where `gate` is W_g H_X."""
    return gate * jax.nn.sigmoid(sum_fusion(branches))


def tree_of(batch: Batch) -> Tree:
    return Tree(batch.lengths, batch.heads, batch.deprels)


class SCM(nnx.Module):
    """A tagger, made of the parts that its config names."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, vector_size: int, rngs: nnx.Rngs) -> None:
        self.config = config
        self.tags = TagSet(vocabulary.labels, config.scheme).size
        self.inputs = WordInputs(config, vocabulary, vector_size, rngs)
        self.encoder = Encoder(config, self.inputs.size, rngs)
        self.edge = make_edge(config, self.encoder.size, len(vocabulary.deprels), rngs)
        counts = {"pos": len(vocabulary.pos), "ner": len(vocabulary.entity_tags)}
        self.features = nnx.Dict(
            {name: feature_table(n, config.feature_size, rngs) for name, n in counts.items() if name in config.heads}
        )
        sizes = {"x": self.edge.size, "s": self.encoder.size} | dict.fromkeys(counts, config.feature_size)
        self.heads = nnx.Dict({name: nnx.Linear(sizes[name], self.tags, rngs=rngs) for name in sorted(config.heads)})
        self.gate = nnx.Linear(self.edge.size, self.tags, rngs=rngs) if config.fusion == "gated" else None

    def context(self, s: PerToken, batch: Batch, noise: Noise, masked: Collection[str] = ()) -> Branches:
        """The branches other than X's. The features named in `masked` are zeroed."""
        nodes = {"s": s}
        for name, ids in (("pos", batch.pos), ("ner", batch.entity_tags)):
            if name in self.config.heads:
                embedded = look_up(self.features[name], jnp.zeros_like(ids) if name in masked else ids)
                nodes[name] = noise.dropout(embedded, self.config.input_dropout)
        return {name: self.heads[name](node) for name, node in nodes.items() if name in self.config.heads}

    def outcome(self, x: PerToken, context: Branches) -> tuple[TagLogits, Branches]:
        """Y = f_Y(X = x, S = s, Z = z), and its branches. With x* for x this is Eq. 6."""
        branches = {"x": self.heads["x"](x), **context}
        return (sum_fusion(branches) if self.gate is None else gated_fusion(self.gate(x), branches)), branches

    def factual(self, batch: Batch, vectors: Array, noise: Noise) -> tuple[PerToken, PerToken]:
        """S and X."""
        tree = tree_of(batch)
        s = self.encoder(self.inputs(batch, vectors, noise), batch.lengths, noise)
        return s, self.edge.finish(self.edge.mix(self.edge.rows(s, tree), tree, noise))

    def __call__(self, batch: Batch, vectors: Array, noise: Noise) -> tuple[TagLogits, Branches]:
        s, x = self.factual(batch, vectors, noise)
        return self.outcome(x, self.context(s, batch, noise))
