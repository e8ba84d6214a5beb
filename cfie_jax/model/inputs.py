"""Token embeddings: a pretrained vector with a trained one added to it, the character CNN's vector, and features."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.batching.vocabulary import SHARED_BITS, TagSet, Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.layers.base import Layer
from cfie_jax.layers.char_cnn import CharCNN
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lookup import take_rows
from cfie_jax.model.edges import embed_feature, feature_table
from cfie_jax.model.paths import argument_words, tree_of


class WordInputs(Layer):
    """e_i = [word_i; chars_i; any of pos_i, ner_i and role_i], where role_i is the argument that the word is in.

    The pretrained vectors are data, not parameters, so a word that training never saw still gets its vector.
    `vector_size` is 0 if there are none.
    """

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, vector_size: int, rngs: nnx.Rngs) -> None:
        self.config = config
        self.pretrained = vector_size > 0 and config.encoder != "word_list"
        word_size, char_size = vector_size or config.word_size, config.char_size
        if config.encoder == "word_list":
            word_size, char_size = TagSet(vocabulary.labels, config.scheme).size, 0
        initialiser = nnx.initializers.zeros if self.pretrained else nnx.initializers.normal(0.3)
        self.own_rows, self.shared_rows = len(vocabulary.words), vocabulary.shared_rows
        self.tuned = nnx.Param(initialiser(rngs.params(), (1 + self.own_rows + self.shared_rows, word_size)))
        self.chars = CharCNN(len(vocabulary.chars) + 2, char_size, config.char_hidden_size, rngs) if char_size else None
        counts = {"pos": len(vocabulary.pos), "ner": len(vocabulary.entity_tags), "role": 3}
        self.features = nnx.Dict(
            {name: feature_table(counts[name], config.feature_size, rngs) for name in config.input_features}
        )
        self.size = word_size + char_size + config.feature_size * len(config.input_features)

    def __call__(
        self, batch: Batch, vectors: Float[Array, "lexicon word"], noise: Noise
    ) -> Float[Array, "batch length size"]:
        tuned = self.tuned[...]
        words = jnp.zeros((len(batch.tuned), tuned.shape[1]))
        if len(tuned) > 1:  # Without trained vectors, a model's members share their inputs.
            rows = self._rows(batch.tuned)
            words = jnp.where(rows[..., None] > 0, take_rows(tuned, rows, self.hardware), 0).mean(0)
        if self.pretrained:
            words += self.config.vector_scale * vectors[batch.words]
        spellings = [] if self.chars is None else [batch.spellings]
        if self.chars is not None and batch.spellings is None:
            spellings = [self.chars(batch.chars, batch.char_words, len(words))]
        parts = jnp.split(take_rows(jnp.hstack([words, *spellings]), batch.tokens, self.hardware), [words.shape[1]], -1)
        parts[0] = noise.drop_words(parts[0], self.config.word_dropout)
        for name in self.config.input_features:
            ids = _roles(batch) if name == "role" else batch.pos if name == "pos" else batch.entity_tags
            parts.append(embed_feature(self.features[name], ids, self.hardware))
        return noise.dropout(jnp.concatenate(parts, axis=-1), self.config.input_dropout)

    def _rows(self, ids: Int[Array, " words"]) -> Int[Array, "rows words"]:
        """Returns the rows whose mean is each word's trained vector: its own, or two shared ones. 0 stands for none."""
        if not self.shared_rows:
            return ids[None]
        hashes = ids - 1 - self.own_rows
        shared = 1 + self.own_rows + jnp.stack([hashes, hashes >> SHARED_BITS]) % self.shared_rows
        return jnp.where(hashes >= 0, shared, ids)


def _roles(batch: Batch) -> Array:
    """Returns the argument that each word is in, counted from 1, or 0 for none."""
    words = argument_words(tree_of(batch))
    return jnp.where(words.any(1), 1 + words.argmax(1), 0)
