"""CounterfactualGAN (Robeer et al., 2021): trains a GAN that moves a sentence's BERT states towards a label.

It sees only the backbone's probabilities. Once it is trained, a sentence takes one pass.

The paper tunes the encoder, has a GRU and a decoder over pieces, and trains for 4 and then 50 epochs. Here a frozen
BERT's states for 32 words around the arguments are projected to 128, the discriminator is an LSTM, the decoder knows
8,000 words, and training takes 4 and then 10 epochs on at most 20,000 examples.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Int

from cfie_jax.augmentation.baselines import gan_networks as networks
from cfie_jax.augmentation.baselines.gan_networks import CONTEXT, WIDTH, Autoencoder, Batch, Discriminator, Translator
from cfie_jax.augmentation.baselines.sampling import draw
from cfie_jax.augmentation.baselines.search import CORRECT, Edits, Goal, goals_in_blocks, probabilities, swaps
from cfie_jax.augmentation.edits import Candidate, apply
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.devices import hosts
from cfie_jax.support.messages import progress

MAX_EXAMPLES = 20_000
"""The GAN learns from at most this many examples, whose states take 1 GB for BERT-base."""
MAX_VOCABULARY = 8000
ADAPTING_EPOCHS, BATCH_SIZE = 4, 32
ADAPTING, ADVERSARIAL = optax.adamw(3e-3), optax.adam(1e-3, b1=0.5)
SAMPLES, TOP_K, NUCLEUS = 3, 3, 0.9
BLOCK = 512


def _window(example: Example) -> range:
    """Returns the words that the GAN reads: up to WIDTH, with the arguments in the middle."""
    middle = (min(example.fixed) + max(example.fixed) + 1) // 2
    start = max(0, min(middle - WIDTH // 2, len(example.heads) - WIDTH))
    return range(start, min(start + WIDTH, len(example.heads)))


def _batch_of(examples: Sequence[Example], chances: np.ndarray, vocabulary: Sequence[str], tools: Tools) -> Batch:
    """Returns all the examples as one batch of NumPy arrays."""
    assert tools.language_model is not None
    numbers, windows = {word: number for number, word in enumerate(vocabulary)}, [*map(_window, examples)]
    sentences = [
        [example.record.tokens[at] for at in window] for example, window in zip(examples, windows, strict=True)
    ]
    states = [
        np.pad(found.astype(np.float16), ((0, WIDTH - len(found)), (0, 0)))
        for start in range(0, len(examples), BLOCK)
        for found in tools.language_model.states(sentences[start : start + BLOCK])
    ]
    words, roles = np.zeros((2, len(examples), WIDTH), np.int32)
    for row, (example, window) in enumerate(zip(examples, windows, strict=True)):
        role_of = {at: role for role, bounds in enumerate(example.ranges, 1) for at in range(*bounds)}
        words[row, : len(window)] = [numbers.get(word.lower(), 0) for word in sentences[row]]
        roles[row, : len(window)] = [role_of.get(at, CONTEXT) for at in window]
    arrays: list[Any] = [np.stack(states), words, roles, np.array([*map(len, windows)], np.int32), chances]
    return Batch(*arrays)


def _vocabulary(examples: Sequence[Example]) -> list[str]:
    """Returns the words that the decoder can write. The first, "", stands for any other, and keeps the word there."""
    counts = Counter(word.lower() for example in examples for word in example.record.tokens if word.isalpha())
    return ["", *(word for word, count in counts.most_common(MAX_VOCABULARY) if count > 1)]


def _updated(optimiser: optax.GradientTransformation, network: Any, state: optax.OptState, gradient: Any) -> tuple:
    update, state = optimiser.update(gradient, state, network)
    return optax.apply_updates(network, update), state


@jax.jit
def _adapting_step(both: tuple[Autoencoder, Discriminator], state: optax.OptState, batch: Batch) -> tuple:
    return _updated(ADAPTING, both, state, jax.grad(networks.adapting_loss)(both, batch))


@jax.jit
def _adversarial_step(
    autoencoder: Autoencoder, players: tuple, state: optax.OptState, batch: Batch, labels: Array
) -> tuple:
    (translator, discriminator), target = players, networks.as_target(labels, batch.chances.shape[1])
    gradient, moved = jax.grad(networks.translator_loss, has_aux=True)(
        translator, autoencoder, discriminator, target, batch
    )
    gradients = (
        gradient,
        jax.grad(networks.discriminator_loss)(discriminator, autoencoder.encode(batch), moved, batch),
    )
    return _updated(ADVERSARIAL, players, state, gradients)


def train(data: Batch, words: int, labels: Sequence[int], tools: Tools) -> tuple[Autoencoder, Translator]:
    """Runs both phases. `labels` are the columns from which the targets are drawn."""
    rng, epochs = np.random.default_rng([tools.seed, 4]), tools.config.gan_epochs
    count, classes, arity = len(data.words), data.chances.shape[1], len(tools.examples[0].args)

    def batches(epochs: int, doing: str) -> Iterator[Batch]:
        steps = math.ceil(count / BATCH_SIZE)
        with progress(doing, epochs * steps, " steps") as bar:
            for _ in range(epochs):
                for rows in np.resize(rng.permutation(count), (steps, BATCH_SIZE)):
                    yield Batch(*(array[rows] for array in data))
                    bar.update(1)

    @jax.jit
    def initialise(seed: int) -> tuple[Autoencoder, Discriminator, Translator]:
        rngs = nnx.Rngs(jax.random.key(seed, impl="rbg"))
        return (
            Autoencoder(data.states.shape[-1], words, arity, rngs),
            Discriminator(classes, rngs),
            Translator(classes, rngs),
        )

    autoencoder, discriminator, translator = initialise(tools.seed)
    state = ADAPTING.init((autoencoder, discriminator))
    for batch in batches(ADAPTING_EPOCHS, "adapting"):
        (autoencoder, discriminator), state = jax.block_until_ready(
            _adapting_step((autoencoder, discriminator), state, batch)
        )
    players = (translator, discriminator)
    state = ADVERSARIAL.init(players)
    for batch in batches(epochs, "training the GAN"):
        targets = rng.choice(labels, BATCH_SIZE)
        players, state = jax.block_until_ready(_adversarial_step(autoencoder, players, state, batch, targets))
    return autoencoder, players[0]


@jax.jit
def sample(
    autoencoder: Autoencoder, translator: Translator, batch: Batch, labels: Array, key: Array
) -> Int[Array, "batch width samples"]:
    """Returns words for each sentence moved towards its label, drawn from the likeliest few at each place."""
    moved = translator(autoencoder.encode(batch), networks.as_target(labels, batch.chances.shape[1]), batch)
    return draw(jax.nn.log_softmax(autoencoder.decode(moved)), key, SAMPLES, TOP_K, NUCLEUS)


def _trials(goals: Sequence[Goal], trained: tuple, vocabulary: Sequence[str], tools: Tools) -> dict[int, list[Edits]]:
    examples, targets = [goal.example for goal in goals], np.array([goal.target for goal in goals])
    data, trials = _batch_of(examples, np.array([goal.probabilities for goal in goals]), vocabulary, tools), {}
    for start in range(0, len(goals), BATCH_SIZE):
        rows = np.resize(np.arange(start, min(start + BATCH_SIZE, len(goals))), BATCH_SIZE)
        key = jax.random.fold_in(jax.random.key(tools.seed), examples[start].number)
        drawn = np.asarray(sample(*trained, Batch(*(array[rows] for array in data)), targets[rows], key))
        for row, words in zip(range(start, len(goals)), drawn, strict=False):
            example = examples[row]
            free = [at not in example.fixed and example.record.tokens[at].isalpha() for at in _window(example)]
            texts = (itertools.compress(zip(_window(example), each, strict=False), free) for each in words.T)
            trials[row] = [swaps(example, {at: vocabulary[word] for at, word in each}) for each in texts]
    return trials


def _counterfactual_gan(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    assert tools.backbone is not None
    labels, rng = tools.backbone.labels, np.random.default_rng([tools.seed, 5])
    examples = [tools.examples[at] for at in rng.permutation(len(tools.examples))[:MAX_EXAMPLES]]
    chances, vocabulary = tools.backbone([apply(example, (), None) for example in examples]), _vocabulary(examples)
    columns = [at for at, label in enumerate(labels) if label is not None]
    trained = train(_batch_of(examples, chances, vocabulary, tools), len(vocabulary), columns, tools)
    for goals in goals_in_blocks(jobs, tools, counts, BLOCK):
        trials = hosts.from_leader(partial(_trials, goals, trained, vocabulary, tools))
        for at, rows in probabilities(trials, [goal.example for goal in goals], tools).items():
            example, _, target = goals[at]
            if reached := [number for number, row in enumerate(rows) if row.argmax() == target and trials[at][number]]:
                best = max(reached, key=rows[:, target].__getitem__)
                yield Candidate(example.number, None, str(labels[target]), trials[at][best])


COUNTERFACTUAL_GAN = Generator(_counterfactual_gan, (CORRECT,), takes_donors=False, checked=False)
