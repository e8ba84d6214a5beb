"""GYC (Madaan et al., 2021): steers a frozen GPT-2 towards a label, by changing its attention keys and values.

The changes are learnt for each sentence: first so that GPT-2 reproduces it, and then by REINFORCE, with the backbone's
probability of the target as the reward. All words are sampled at once, each given the original words before it.

The paper samples word by word from GPT-2's whole vocabulary, with a change for each step of generation. Here distilgpt2
chooses among the corpus's pieces, in up to 128, with one change for each position. The settings are our own.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.augmentation.baselines.sampling import draw
from cfie_jax.augmentation.baselines.search import CORRECT, Edits, Goal, goals_in_blocks, probabilities, swaps
from cfie_jax.augmentation.edits import Candidate
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.augmentation.language_models import CausalLM
from cfie_jax.batching.buckets import full_batches
from cfie_jax.corpus.records import token_offsets
from cfie_jax.devices import hosts
from cfie_jax.layers.gpt2 import Changes, gpt2_states, log_probabilities

RECONSTRUCTION_STEPS, STEERING_STEPS = 50, 30
OPTIMISER = optax.adam(0.05)
PROXIMITY, ENTROPY = 0.1, 0.01
SAMPLES, TOP_K = 8, 10
MAX_PIECES = 128
PIECES_PER_BATCH = 256
BLOCK = 500
FIXED = -1


class Batch(NamedTuple):
    pieces: Int[Array, "batch length"]
    columns: Int[Array, "batch length"]
    """Each piece's column among the choices."""
    real: Bool[Array, "batch length"]
    words: Int[Array, "batch length"]
    """The word that may be replaced at each piece, which is that word's first, or else FIXED."""


class Frozen(NamedTuple):
    """GPT-2's weights, and the pieces that it chooses among: their embeddings, and whether each is a whole word."""

    weights: dict[str, Any]
    table: Float[Array, "size choices"]
    is_word: Bool[Array, " choices"]


class Steering(NamedTuple):
    changes: Changes
    optimiser: optax.OptState


def _predicted(model: CausalLM, frozen: Frozen, changes: Changes, batch: Batch) -> Float[Array, "batch length choices"]:
    states = gpt2_states(model.checkpoint.spec, frozen.weights, batch.pieces, model.half, changes)
    return log_probabilities(states, frozen.table, model.half)


def _proximity_loss(predicted: Array, batch: Batch) -> Array:
    return -jnp.take_along_axis(predicted, batch.columns[..., None], -1)[..., 0].sum(where=batch.real)


def _updated(steering: Steering, gradient: Changes) -> Steering:
    update, optimiser = OPTIMISER.update(gradient, steering.optimiser)
    return Steering(steering.changes + update, optimiser)


def reconstruct(model: CausalLM, frozen: Frozen, batch: Batch) -> Steering:
    """Returns changes under which each sentence is GPT-2's likeliest. One that is reproduced changes no further."""

    def loss(changes: Changes) -> tuple[Array, Array]:
        predicted = _predicted(model, frozen, changes, batch)
        return _proximity_loss(predicted, batch), (predicted.argmax(-1) == batch.columns).all(1, where=batch.real)

    def step(carry: tuple[Steering, Array, Array]) -> tuple[Steering, Array, Array]:
        steering, number, _ = carry
        gradient, done = jax.grad(loss, has_aux=True)(steering.changes)
        changes, optimiser = _updated(steering, gradient)
        return Steering(jnp.where(done[:, None, None], steering.changes, changes), optimiser), number + 1, done.all()

    layers, size = frozen.weights["blocks"]["output"][1].shape
    zeros = jnp.zeros((layers, 2, *batch.pieces.shape, size))
    start = (Steering(zeros, OPTIMISER.init(zeros)), jnp.int32(0), jnp.bool(False))
    changes = jax.lax.while_loop(lambda carry: (carry[1] < RECONSTRUCTION_STEPS) & ~carry[2], step, start)[0].changes
    return Steering(changes, OPTIMISER.init(changes))


def steer(
    model: CausalLM,
    frozen: Frozen,
    batch: Batch,
    steering: Steering,
    samples: Int[Array, "batch length samples"],
    advantages: Float[Array, "batch samples"],
    key: Array,
) -> tuple[Steering, Int[Array, "batch length samples"]]:
    """Takes a step of REINFORCE on the samples that were last drawn, and draws new ones from the same pass."""
    free, is_original = batch.words != FIXED, jax.nn.one_hot(batch.columns, len(frozen.is_word), dtype=bool)

    def loss(changes: Changes) -> tuple[Array, Array]:
        predicted = _predicted(model, frozen, changes, batch)
        reward = (jnp.take_along_axis(predicted, samples, -1) * advantages[:, None]).mean(-1).sum(where=free)
        entropy = -(jnp.exp(predicted) * predicted).sum(-1).sum(where=free)
        return PROXIMITY * _proximity_loss(predicted, batch) - reward - ENTROPY * entropy, predicted

    gradient, predicted = jax.grad(loss, has_aux=True)(steering.changes)
    allowed = jnp.where(is_original | (frozen.is_word & free[..., None]), predicted, -np.inf)
    return _updated(steering, gradient), draw(allowed, key, SAMPLES, TOP_K)


class Gyc:
    """The search. GPT-2 chooses among the pieces that the training examples have, which makes its last layer cheap."""

    def __init__(self, model: CausalLM, tools: Tools) -> None:
        self._tools, self._limit = tools, min(MAX_PIECES, model.checkpoint.spec.positions)
        texts = list({text for example in tools.examples for text in _spaced_words(example)})
        self._pieces = dict(zip(texts, model.checkpoint.split(texts), strict=True))
        self._choices = np.unique([piece for pieces in self._pieces.values() for piece in pieces])
        whole = {pieces[0]: text[1:] for text, pieces in self._pieces.items() if len(pieces) == 1 and _is_word(text)}
        self._words = [whole.get(piece, "") for piece in self._choices.tolist()]
        is_word = jnp.array([bool(word) for word in self._words])
        self._frozen = Frozen(model.weights, model.weights["pieces"][self._choices].T, is_word)
        self._reconstruct, self._steer = jax.jit(partial(reconstruct, model)), jax.jit(partial(steer, model))

    def search(self, goals: Sequence[Goal]) -> Iterator[tuple[Goal, Edits]]:
        """Yields, for each goal that is reached, the sample with the fewest edits."""
        encoded = [self._encoded(goal.example) for goal in goals]
        for rows, shape in full_batches([len(pieces) for pieces in encoded], PIECES_PER_BATCH, self._limit):
            pieces, words, real = np.zeros(shape, np.int32), np.full(shape, FIXED, np.int32), np.zeros(shape, bool)
            for slot, row in enumerate(rows):
                used = (slot, slice(len(encoded[row])))
                (pieces[used], words[used]), real[used] = np.transpose(encoded[row]), True
            batch = Batch(*map(jnp.asarray, (pieces, np.searchsorted(self._choices, pieces), real, words)))
            yield from self._search_batch([goals[row] for row in rows], batch)

    def _encoded(self, example: Example) -> list[tuple[int, int]]:
        """Returns each piece with its entry of `Batch.words`. A long text is cut around its first argument."""
        encoded, first_argument = list[tuple[int, int]](), 0
        for word, text in enumerate(_spaced_words(example)):
            first_argument = len(encoded) if word == min(example.fixed) else first_argument
            is_free = word not in example.fixed and _is_word(text)
            encoded += [(piece, word if is_free and not at else FIXED) for at, piece in enumerate(self._pieces[text])]
        start = max(0, min(first_argument - self._limit // 4, len(encoded) - self._limit))
        return encoded[start : start + self._limit]

    def _search_batch(self, goals: Sequence[Goal], batch: Batch) -> Iterator[tuple[Goal, Edits]]:
        examples, words, original = [goal.example for goal in goals], np.asarray(batch.words), np.asarray(batch.columns)
        key = jax.random.fold_in(jax.random.key(self._tools.seed), examples[0].number)
        steering, found = self._reconstruct(self._frozen, batch), dict[int, Edits]()
        samples, advantages = np.zeros((*words.shape, SAMPLES), np.int32), np.zeros((len(words), SAMPLES), np.float32)

        def edits_of(row: int, sample: np.ndarray) -> Edits:
            changed = np.flatnonzero((words[row] != FIXED) & (sample != original[row]))
            return swaps(examples[row], {int(words[row, at]): self._words[sample[at]] for at in changed})

        for step in range(STEERING_STEPS):
            steering, drawn = self._steer(
                self._frozen, batch, steering, samples, advantages, jax.random.fold_in(key, step)
            )
            samples = hosts.from_leader(partial(np.asarray, drawn))  # All hosts must give the backbone the same.
            trials = {row: [edits_of(row, sample) for sample in samples[row].T] for row in range(len(goals))}
            advantages = np.zeros_like(advantages)
            for row, chances in probabilities(trials, examples, self._tools).items():
                rewards = np.log(chances[:, goals[row].target] + 1e-9)
                advantages[row] = (rewards - rewards.mean()) / (rewards.std() + 1e-3)
                for edits, predicted in zip(trials[row], chances.argmax(1), strict=True):
                    if edits and predicted == goals[row].target:
                        found[row] = min(found.get(row, edits), edits, key=len)
        return ((goals[row], edits) for row, edits in found.items())


def _spaced_words(example: Example) -> list[str]:
    """Returns the tokens as GPT-2 reads them: with a space in front, unless they touch the token before."""
    offsets = token_offsets(example.record.text, example.record.tokens)
    assert offsets is not None
    ends = {end for _, end in offsets}
    return [
        token if start in ends else f" {token}"
        for token, (start, _) in zip(example.record.tokens, offsets, strict=True)
    ]


def _is_word(text: str) -> bool:
    return text[:1] == " " and text[1:].isalpha()


def _gyc(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    assert tools.backbone is not None and isinstance(tools.gpt2, CausalLM)
    gyc = Gyc(tools.gpt2, tools)
    for goals in goals_in_blocks(jobs, tools, counts, BLOCK):
        for goal, edits in gyc.search(goals):
            yield Candidate(goal.example.number, None, str(tools.backbone.labels[goal.target]), edits)


GYC = Generator(_gyc, (CORRECT,), takes_donors=False, checked=False)
