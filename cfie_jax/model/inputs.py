"""The vector of each token: a pretrained vector, a trained one added to it, and the spelling's."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config import ModelConfig
from cfie_jax.layers.char_cnn import CharCNN
from cfie_jax.layers.dropout import Noise


class WordInputs(nnx.Module):
    """e_i = [word_i; chars_i].

    The pretrained vectors are data, not parameters: a word that training never saw still has its own.
    `vector_size` is 0 where there are none.
    """

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, vector_size: int, rngs: nnx.Rngs) -> None:
        self.config = config
        self.pretrained = vector_size > 0 and config.encoder != "word_list"
        word_size, char_size = vector_size or config.word_size, config.char_size
        if config.encoder == "word_list":
            word_size, char_size = TagSet(vocabulary.labels, config.scheme).size, 0
        start = nnx.initializers.zeros if self.pretrained else nnx.initializers.normal(0.3)
        self.tuned = nnx.Param(start(rngs.params(), (len(vocabulary.words) + 1, word_size)))
        self.chars = CharCNN(len(vocabulary.chars) + 2, char_size, config.char_hidden_size, rngs) if char_size else None
        self.size = word_size + char_size

    def __call__(
        self, batch: Batch, vectors: Float[Array, "lexicon word"], noise: Noise
    ) -> Float[Array, "batch length size"]:
        words = jnp.where(batch.tuned[:, None] > 0, self.tuned[...][batch.tuned], 0)
        if self.pretrained:
            words += self.config.vector_scale * vectors[batch.words]
        parts = [noise.drop_words(words[batch.tokens], self.config.word_dropout)]
        if self.chars is not None:
            parts.append(self.chars(batch.chars, batch.char_words, len(words))[batch.tokens])
        return noise.dropout(jnp.concatenate(parts, axis=-1), self.config.input_dropout)
