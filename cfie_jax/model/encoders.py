"""The encoder, which gives S: each token's representation before the tree is used."""

from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.config import ModelConfig
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lstm import LSTM


class Encoder(nnx.Module):
    """`bilstm` is a stack of LSTM layers. `words` is a stack of none: the inputs as they are."""

    def __init__(self, config: ModelConfig, input_size: int, rngs: nnx.Rngs) -> None:
        self.dropout = config.hidden_dropout
        self.layers = nnx.List[LSTM]()
        self.size = input_size
        for _ in range(config.encoder_layers if config.encoder == "bilstm" else 0):
            self.layers.append(LSTM(self.size, config.encoder_size, config.bidirectional, rngs))
            self.size = self.layers[-1].size

    def __call__(
        self, x: Float[Array, "batch length input"], lengths: Int[Array, " batch"], noise: Noise
    ) -> Float[Array, "batch length size"]:
        for layer in self.layers:
            x = noise.dropout(layer(x, lengths), self.dropout)
        return x
