"""The structural causal model (the paper's Figure 2): S -> X, and S, X, POS, NER -> Y."""

from collections.abc import Collection, Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.batching.label_names import part_vectors
from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers.base import Layer, use_hardware
from cfie_jax.layers.crf import CRF
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.products import Dense, matmul
from cfie_jax.model.edges import PerToken, embed_feature, feature_table, make_edge
from cfie_jax.model.encoders import Text, make_encoder
from cfie_jax.model.heads import NamedHead
from cfie_jax.model.inputs import WordInputs
from cfie_jax.model.links import LinkReader
from cfie_jax.model.paths import argument_words, tree_of
from cfie_jax.model.readouts import make_readout, max_pool
from cfie_jax.model.spans import SpanReader
from cfie_jax.pretrained.encoders import BertSpec

TagLogits = Float[Array, "batch length tags"]
Branches = dict[str, TagLogits]
"""The logits W_iY H_i of each parent i of Y, by the name of its head: `x`, `s`, `pos` or `ner`."""


def sum_fusion(branches: Mapping[str, TagLogits]) -> TagLogits:
    """Y = sum_i W_iY H_i."""
    first, *others = (branches[name] for name in sorted(branches))
    return sum(others, first)


def gated_fusion(gate: TagLogits, branches: Mapping[str, TagLogits]) -> TagLogits:
    """Y = W_g H_X * sigmoid(sum_i W_iY H_i), where `gate` is W_g H_X."""
    return gate * jax.nn.sigmoid(sum_fusion(branches))


class SCM(Layer):
    """The structural causal model: a tagger, a relation classifier or the span model, from its config's parts."""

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
        self.config, tags = config, vocabulary.tags(config.scheme)
        self.inputs = WordInputs(config, vocabulary, vector_size, rngs) if config.reads_words else None
        self.encoder = make_encoder(config, self.inputs.size if self.inputs else 0, bert, runs_bert, hardware, rngs)
        self.edge = make_edge(config, self.encoder.size, len(vocabulary.deprels), rngs)
        counts = {"pos": len(vocabulary.pos), "ner": len(vocabulary.entity_tags)}
        self.features = nnx.Dict(
            {name: feature_table(n, config.feature_size, rngs) for name, n in counts.items() if name in config.heads}
        )
        arity = vocabulary.pairing.arity if vocabulary.pairing else 0
        self.readout = make_readout(config, self.edge.size, arity, rngs) if arity else None
        shapes, deprels = vocabulary.shapes, len(vocabulary.deprels)
        of_spans, of_pairs = vocabulary.bounds(config)
        self.spans = SpanReader(config, self.edge.size, shapes.width, of_spans, deprels, rngs) if shapes else None
        sizes = {"x": (self.readout or self.spans or self.edge).size, "s": self.encoder.size}
        sizes |= dict.fromkeys(counts, config.feature_size * max(1, arity))
        word_size = vector_size if config.label_names else 0

        def name_size_of(labels: TagSet) -> int:
            return word_size + (part_vectors(labels).shape[1] if config.label_parts else 0)

        name_size, link_reader = name_size_of(tags), None
        if vocabulary.links:
            link_names = name_size_of(vocabulary.of_links().tags(config.scheme))
            link_reader = LinkReader(config, self.edge.size, vocabulary.links, of_pairs, deprels, link_names, rngs)
        self.links = link_reader

        def make_head(name: str) -> nnx.Module:
            if not name_size or name in counts:
                return Dense(sizes[name], tags.size, rngs=rngs)
            starts_with_word_vector = (
                config.reads_words
                and config.encoder != "bilstm"
                and not arity
                and (name == "s" or (config.edge == "none" and not shapes))
            )
            return NamedHead(sizes[name], tags.size, name_size, word_size if starts_with_word_vector else 0, rngs)

        self.heads = nnx.Dict({name: make_head(name) for name in sorted(config.heads)})
        self.gate = Dense(sizes["x"], tags.size, rngs=rngs) if config.fusion == "gated" else None
        self.names = nnx.Param(jnp.zeros((tags.size, name_size))) if name_size else None
        self.crf = CRF(tags) if config.crf else None
        use_hardware(self, hardware)

    def read(self, batch: Batch, vectors: Array, noise: Noise) -> Text:
        words = self.inputs(batch, vectors, noise) if self.inputs else jnp.zeros((*batch.tokens.shape, 0))
        return Text(words, batch.pieces, batch.piece_words, batch.states)

    def context(
        self, s: PerToken, batch: Batch, noise: Noise, masked: Collection[str] = (), pooling: Array | None = None
    ) -> Branches:
        """Returns the logits of every head but X's. The nodes named in `masked` are zeroed first.

        For a relation, S is the maximum over the sentence, and a feature the maximum over each argument. For the
        span model, each node is multiplied by `pooling`, which is [batch, spans, length].
        """
        tree = tree_of(batch)
        nodes = {"s": jnp.zeros_like(s) if "s" in masked else s}
        if self.readout is not None:
            nodes["s"] = max_pool(nodes["s"], tree.real[:, None])
        for name, ids in (("pos", batch.pos), ("ner", batch.entity_tags)):
            if name in self.config.heads:
                embedded = embed_feature(
                    self.features[name], jnp.zeros_like(ids) if name in masked else ids, self.hardware
                )
                embedded = embedded if self.readout is None else max_pool(embedded, argument_words(tree))
                nodes[name] = noise.dropout(embedded, self.config.input_dropout)
        return {
            name: self._branch(name, node if pooling is None else matmul(pooling, node, self.hardware.half))
            for name, node in nodes.items()
            if name in self.config.heads
        }

    def outcome(self, x: PerToken, context: Branches) -> tuple[TagLogits, Branches]:
        """Returns Y = f_Y(X = x, S = s, Z = z) and each head's logits. With x* for x, this is Eq. 6."""
        branches = {"x": self._branch("x", x), **context}
        return (sum_fusion(branches) if self.gate is None else gated_fusion(self.gate(x), branches)), branches

    def factual(self, batch: Batch, vectors: Array, noise: Noise) -> tuple[PerToken, PerToken]:
        """Returns S and the edge's output, with nothing masked."""
        tree = tree_of(batch)
        s = self.encoder(self.read(batch, vectors, noise), batch.lengths, noise)
        return s, self.edge.finish(self.edge.mix(self.edge.rows(s, tree), tree, noise))

    def logits(self, s: PerToken, h: PerToken, batch: Batch, noise: Noise) -> tuple[TagLogits, Branches]:
        """Returns Y and each head's logits, from S and the edge's output h."""
        return self.outcome(self.read_out(h, batch, noise), self.context(s, batch, noise))

    def read_out(self, h: PerToken, batch: Batch, noise: Noise) -> PerToken:
        """Returns X: the edge's output itself for a tagger, and its pooled form for a relation."""
        return h if self.readout is None else self.readout(h, tree_of(batch), noise)

    def _branch(self, name: str, node: PerToken) -> TagLogits:
        if self.names is None or name not in ("x", "s"):
            return self.heads[name](node)
        return self.heads[name](node, jax.lax.stop_gradient(self.names[...]))
