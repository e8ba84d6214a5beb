"""CounterfactualGAN's networks and losses. They work on z, a vector for each word, and never on text."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.layers.lstm import LSTM
from cfie_jax.layers.products import Dense

SIZE, HEADS, LAYERS = 128, 4, 2
WIDTH = 32
"""The most words that the networks read."""
REAL, FAKE = 0.95, 0.05
CONTEXT = 0
"""The role of a word that is in no argument. Arguments count from 1."""

Latent = Float[Array, "batch width size"]
Chances = Float[Array, "batch labels"]


class Batch(NamedTuple):
    states: Float[Array, "batch width encoder"]
    words: Int[Array, "batch width"]
    """Each word's number in the decoder's vocabulary."""
    roles: Int[Array, "batch width"]
    lengths: Int[Array, " batch"]
    chances: Chances
    """The backbone's probabilities."""

    @property
    def real(self) -> Bool[Array, "batch width"]:
        return jnp.arange(WIDTH) < self.lengths[:, None]


class Autoencoder(nnx.Module):
    """From the frozen encoder's states to z, and from z to each word's logits."""

    def __init__(self, encoder_size: int, words: int, arity: int, rngs: nnx.Rngs) -> None:
        self.projection = Dense(encoder_size, SIZE, rngs=rngs)
        self.positions = nnx.Param(jnp.zeros((WIDTH, SIZE)))
        self.roles = nnx.Embed(1 + arity, SIZE, rngs=rngs)
        self.norm = nnx.LayerNorm(SIZE, rngs=rngs)
        self.decode = Dense(SIZE, words, rngs=rngs)

    def encode(self, batch: Batch) -> Latent:
        projected = self.projection(batch.states.astype(jnp.float32))
        return self.norm(projected + self.positions[...] + self.roles(batch.roles))

    def loss(self, z: Latent, batch: Batch) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(self.decode(z), batch.words).mean(where=batch.real)


class Discriminator(nnx.Module):
    """Says how real z is, and which label the backbone would give it."""

    def __init__(self, labels: int, rngs: nnx.Rngs) -> None:
        self.layers = nnx.List([LSTM(SIZE, SIZE, False, rngs) for _ in range(LAYERS)])
        self.realness, self.label = _two_layers(SIZE, 1, rngs), _two_layers(SIZE, labels, rngs)

    def __call__(self, z: Latent, batch: Batch) -> tuple[Float[Array, " batch"], Float[Array, "batch labels"]]:
        for layer in self.layers:
            z = layer(z, batch.lengths)
        pooled = z.max(1, where=batch.real[..., None], initial=-1)
        return self.realness(pooled)[:, 0], self.label(pooled)


class DecoderLayer(nnx.Module):
    """A transformer decoder's layer without the causal mask: attention to itself, then to the memory."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.to_self, self.to_memory = (nnx.MultiHeadAttention(HEADS, SIZE, decode=False, rngs=rngs) for _ in range(2))
        self.feed_forward = _two_layers(2 * SIZE, SIZE, rngs)
        self.norms = nnx.List([nnx.LayerNorm(SIZE, rngs=rngs) for _ in range(3)])

    def __call__(self, x: Latent, memory: Latent, real: Bool[Array, "batch width"]) -> Latent:
        visible = jnp.pad(real, ((0, 0), (1, 0)), constant_values=True)[:, None, None]
        x = self.norms[0](x + self.to_self(x, mask=visible[..., 1:]))
        x = self.norms[1](x + self.to_memory(x, memory, mask=visible))
        return self.norms[2](x + self.feed_forward(x))


class Translator(nnx.Module):
    """The GAN's generator: it moves z towards a label, and leaves the arguments as they are."""

    def __init__(self, labels: int, rngs: nnx.Rngs) -> None:
        self.target = Dense(labels, SIZE, kernel_init=nnx.initializers.normal(1.0), rngs=rngs)
        self.layers = nnx.List([DecoderLayer(rngs) for _ in range(LAYERS)])

    def __call__(self, z: Latent, target: Chances, batch: Batch) -> Latent:
        moved, memory = z, jnp.concatenate([self.target(target)[:, None], z], 1)
        for layer in self.layers:
            moved = layer(moved, memory, batch.real)
        return jnp.where(batch.roles[..., None] == CONTEXT, moved, z)


def _two_layers(inner: int, outputs: int, rngs: nnx.Rngs) -> nnx.Sequential:
    return nnx.Sequential(Dense(SIZE, inner, rngs=rngs), nnx.gelu, Dense(inner, outputs, rngs=rngs))


def as_target(labels: Int[Array, " batch"], count: int) -> Chances:
    return jnp.asarray(optax.smooth_labels(jax.nn.one_hot(labels, count), 1 - REAL))


def adapting_loss(networks: tuple[Autoencoder, Discriminator], batch: Batch) -> Array:
    """The first phase: z must give back the words, and the backbone's probabilities."""
    autoencoder, discriminator = networks
    z = autoencoder.encode(batch)
    return 20 * autoencoder.loss(z, batch) + 2 * _label_loss(discriminator(z, batch)[1], batch.chances)


def discriminator_loss(discriminator: Discriminator, z: Latent, moved: Latent, batch: Batch) -> Array:
    (real, logits), (fake, _) = discriminator(z, batch), discriminator(moved, batch)
    return ((real - REAL) ** 2 + (fake - FAKE) ** 2).mean() + 100 * _label_loss(logits, batch.chances)


def translator_loss(
    translator: Translator, autoencoder: Autoencoder, discriminator: Discriminator, target: Chances, batch: Batch
) -> tuple[Array, Latent]:
    """Moves z to the target and back. Both must look real and have their label, and the second must be z again."""
    z = autoencoder.encode(batch)
    moved = translator(z, target, batch)
    back = translator(moved, batch.chances, batch)
    loss = (autoencoder.loss(back, batch) + ((back - z) ** 2).mean(where=batch.real[..., None])) / 2
    for latent, wanted in ((moved, target), (back, batch.chances)):
        realness, logits = discriminator(latent, batch)
        loss += (((realness - REAL) ** 2).mean() + 8 * _label_loss(logits, wanted)) / 2
    return loss, moved


def _label_loss(logits: Array, chances: Chances) -> Array:
    return optax.softmax_cross_entropy(logits, chances).mean()
