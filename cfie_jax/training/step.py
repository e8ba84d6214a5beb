"""The optimiser and the training step, which compiles once for each bucket."""

from collections.abc import Callable, Collection
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from cfie_jax.batching.batches import PER_WORD, Batch
from cfie_jax.config.schema import TrainConfig
from cfie_jax.devices.mesh import AXIS
from cfie_jax.devices.staging import Staged, Tables
from cfie_jax.layers.dropout import Noise, row_keys
from cfie_jax.model.paths import tree_of
from cfie_jax.model.weights import BERT, LINK_NAMES, NAMES, Architecture, Weights
from cfie_jax.training.losses import scm_loss, token_loss
from cfie_jax.training.parser_loss import parser_loss
from cfie_jax.training.partial_labels import UNSURE, merged_into_outside
from cfie_jax.training.span_loss import span_model_loss


class TrainState(NamedTuple):
    """Everything needed to resume training. The batch and the dropout keys follow from the seed and `step`."""

    step: Array
    weights: Weights
    optimiser: optax.OptState


def learning_rate(train: TrainConfig, steps_per_epoch: int) -> optax.Schedule:
    """Returns the schedule: a linear warm-up times either a cosine down to 0 or a decay after each epoch."""
    total = train.epochs * steps_per_epoch
    if train.schedule == "cosine":
        decayed = optax.cosine_decay_schedule(train.learning_rate, total)
    else:
        decayed = optax.exponential_decay(train.learning_rate, steps_per_epoch, train.decay, staircase=True)
    warmup = max(1, min(train.warmup_steps, total // 10))
    return lambda step: decayed(step) * jnp.minimum(1, (step + 1) / warmup)


def make_optimiser(train: TrainConfig, steps_per_epoch: int) -> optax.GradientTransformation:
    """Returns AdamW with gradient clipping, and separate learning rates for BERT and the trained word vectors."""
    adam = optax.adamw(learning_rate(train, steps_per_epoch), weight_decay=train.weight_decay)

    def rate_factor(name: str, updates: Weights) -> Any:
        if name.startswith(BERT):
            return train.bert_learning_rate / train.learning_rate * _by_layer(name, updates, train.layer_decay)
        return {NAMES: 0.0, LINK_NAMES: 0.0, "inputs/tuned": train.word_rate_factor}.get(name, 1.0)

    def clip(gradients: Any, _: Any) -> Any:
        """As optax's clip_by_global_norm, but with one factor, which XLA fuses into Adam's pass."""
        return optax.tree.scale(train.clip / jnp.maximum(optax.tree.norm(gradients), train.clip), gradients)

    def rescale(updates: Any, _: Any) -> Weights:
        return {name: rate_factor(name, updates) * update for name, update in updates.items()}

    return optax.named_chain(("clip", optax.stateless(clip)), ("adam", adam), ("rates", optax.stateless(rescale)))


def _by_layer(name: str, weights: Weights, decay: float) -> Any:
    """Returns decay ** depth for a weight of BERT, whose layers are stacked. The embeddings lie below them all."""
    layers = len(weights[f"{BERT}blocks/inner/kernel"])
    if decay == 1 or not name.startswith(f"{BERT}blocks/"):
        return 1.0 if "final_norm" in name else decay**layers
    return (decay ** np.arange(layers, dtype=np.float32))[::-1].reshape(-1, *[1] * (weights[name].ndim - 1))


def initial_state(
    architecture: Architecture, optimiser: optax.GradientTransformation, seeds: Array, given: Weights, own: Weights
) -> TrainState:
    """Returns the initial state for one seed, or stacked states for several.

    `given` overrides every seed's random weights, and `own`, whose first axis is the seeds, each one's.
    """

    def of_seed(seed: Array, start: Weights) -> TrainState:
        weights = architecture.initialise(seed, given | start)
        return TrainState(jnp.zeros((), jnp.int32), weights, optimiser.init(weights))

    return jax.vmap(of_seed)(seeds, own) if len(seeds) > 1 else of_seed(*jax.tree.map(itemgetter(0), (seeds, own)))


def _accumulated(function: Callable, parts: int) -> Callable:
    """Gradient accumulation: sums the function over `parts` equal slices of the rows, in turn, to save memory."""
    if parts == 1:
        return function

    def summed(batch: Batch, *others: Array) -> Any:
        words = {name: getattr(batch, name) for name in PER_WORD}
        by_row = (batch._replace(**dict.fromkeys(PER_WORD)), *others)
        stacked = jax.tree.map(lambda leaf: leaf.reshape(parts, -1, *leaf.shape[1:]), by_row)

        def of_part(part: tuple) -> Any:
            return function(part[0]._replace(**words), *part[1:])

        shapes = jax.eval_shape(of_part, jax.tree.map(lambda leaf: leaf[0], stacked))
        zeros = jax.tree.map(jnp.zeros_like, shapes)
        return jax.lax.scan(lambda total, part: (jax.tree.map(jnp.add, total, of_part(part)), None), zeros, stacked)[0]

    return summed


def make_update(
    architecture: Architecture,
    optimiser: optax.GradientTransformation,
    train: TrainConfig,
    devices: int,
    unannotated: Collection[str] = (),
) -> Callable:
    """Returns the training step of one shard: `(states, seeds, tables, staged) -> (states, losses)`.

    The states of several seeds are stacked. One seed's has no such axis, since XLA would then copy it in each step.
    """
    vocabulary = architecture.vocabulary
    tag_set = vocabulary.tags(architecture.config.scheme)
    per_token = token_loss(train, vocabulary.log_prior(tag_set))

    def update(vectors: Array, state: TrainState, seed: Array, batch: Batch, tags: Array) -> tuple[TrainState, Array]:
        rows = len(tags) * jax.lax.axis_index(AXIS) + jnp.arange(len(tags))
        keys = row_keys(seed, state.step, rows)
        real = jnp.arange((batch.tokens if tags.ndim > 2 else tags).shape[1]) < batch.lengths[:, None]
        tokens = jnp.maximum(jax.lax.psum(real.sum(), AXIS), 1)

        def shard_loss(weights: Weights, batch: Batch, tags: Array, keys: Array, real: Array) -> Array:
            if vocabulary.parses:
                return parser_loss(architecture.bind_parser(weights), batch, vectors, tags, Noise(keys)) / tokens
            model, noise = architecture.bind(weights), Noise(keys)
            s, h = model.factual(batch, vectors, noise)
            if model.spans is not None:
                return span_model_loss(model, s, h, batch, tags, vocabulary, train, noise, unannotated) / tokens
            y, branches = model.logits(s, h, batch, noise)
            if unannotated:
                merge = partial(merged_into_outside, unsure=tags == UNSURE, tags=tag_set, unannotated=unannotated)
                (y, branches), tags = jax.tree.map(merge, (y, branches)), jnp.maximum(tags, 0)
            if model.crf is not None:
                return model.crf.loss(y, tags, batch.lengths).sum() / tokens
            losses = scm_loss(y, branches, tags, train, per_token)
            if model.readout is not None and train.pooling_penalty:
                losses += train.pooling_penalty * jnp.square(model.readout.sentence(h, tree_of(batch))).sum(-1)
            return jnp.where(real, losses, 0).sum() / tokens

        loss_and_gradients = partial(jax.value_and_grad(shard_loss), state.weights)
        loss, gradients = _accumulated(loss_and_gradients, train.accumulate)(batch, tags, keys, real)
        if devices > 1:  # On one device XLA would still copy every gradient.
            loss, gradients = jax.lax.psum((loss, gradients), AXIS)
        updates, moments = optimiser.update(gradients, state.optimiser, state.weights)
        weights: Any = optax.apply_updates(state.weights, updates)
        return TrainState(state.step + 1, weights, moments), loss

    def update_all(states: TrainState, seeds: Array, tables: Tables, staged: Staged) -> tuple[TrainState, Array]:
        inputs = (seeds, *staged.unpack(tables))
        if len(seeds) > 1:
            return jax.vmap(partial(update, tables.vectors))(states, *inputs)
        state, loss = update(tables.vectors, states, *jax.tree.map(itemgetter(0), inputs))
        return state, loss[None]

    return update_all
