"""The encoder, which computes S: each token's representation before the tree is used."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.config.schema import ModelConfig
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers.bert import Bert
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lstm import LSTM
from cfie_jax.pretrained.encoders import BertSpec


class Text(NamedTuple):
    """An encoder's input: the word vectors, and the Batch's fields of the same names that BERT needs."""

    words: Float[Array, "batch length input"]
    pieces: Any = None
    piece_words: Any = None
    states: Any = None


class Encoder(nnx.Module):
    """The encoder `bilstm`, a stack of LSTM layers, and the encoder `words`, which passes its inputs on unchanged."""

    def __init__(self, config: ModelConfig, input_size: int, rngs: nnx.Rngs) -> None:
        self.dropout = config.hidden_dropout
        self.layers = nnx.List[LSTM]()
        self.size = input_size
        for _ in range(config.encoder_layers if config.encoder == "bilstm" else 0):
            self.layers.append(LSTM(self.size, config.encoder_size, config.bidirectional, rngs))
            self.size = self.layers[-1].size

    def __call__(self, text: Text, lengths: Int[Array, " batch"], noise: Noise) -> Float[Array, "batch length size"]:
        x = text.words
        for layer in self.layers:
            x = noise.dropout(layer(x, lengths), self.dropout)
        return x

    def masked(self, text: Text, hidden: Bool[Array, "batch length"]) -> Text:
        """Returns the text with the hidden words' vectors zeroed. This is masking at site `input`."""
        return text._replace(words=jnp.where(hidden[..., None], 0, text.words))


class BertEncoder(Encoder):
    """The encoder `bert`: S = [word inputs, if any; BERT's state].

    BERT runs in the step only if `runs_bert`. Otherwise its states come with the batch.
    """

    def __init__(
        self,
        config: ModelConfig,
        input_size: int,
        spec: BertSpec,
        runs_bert: bool,
        hardware: HardwareOptions,
        rngs: nnx.Rngs,
    ) -> None:
        super().__init__(config, input_size + spec.size, rngs)
        self.frozen = config.bert_frozen
        half = hardware.half_bert(config)
        self.bert = (
            Bert(spec, spec.layer_numbers(config.bert_layers), rngs, half, config.bert_remat) if runs_bert else None
        )

    def __call__(self, text: Text, lengths: Int[Array, " batch"], noise: Noise) -> Float[Array, "batch length size"]:
        states = text.states
        if self.bert is not None:
            states = self.bert(text.pieces, text.piece_words, text.words.shape[1], noise)
            states = states.astype(jnp.float16) if self.frozen else states  # Rounded as in the cache.
        return jnp.concatenate([text.words, noise.dropout(states.astype(jnp.float32), self.dropout)], axis=-1)

    def masked(self, text: Text, hidden: Bool[Array, "batch length"]) -> Text:
        """Also replaces each piece of a hidden word with the mask token."""
        assert self.bert is not None
        is_hidden = hidden[jnp.arange(len(hidden))[:, None], text.piece_words]
        return super().masked(text, hidden)._replace(pieces=jnp.where(is_hidden, self.bert.spec.mask, text.pieces))


def make_encoder(
    config: ModelConfig,
    input_size: int,
    bert: BertSpec | None,
    runs_bert: bool,
    hardware: HardwareOptions,
    rngs: nnx.Rngs,
) -> Encoder:
    if bert is None:
        return Encoder(config, input_size, rngs)
    return BertEncoder(config, input_size, bert, runs_bert, hardware, rngs)
