"""The pretrained language models that generators use: BERT to propose words, and GPT-2 to rate fluency."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from cfie_jax.batching.buckets import full_batches
from cfie_jax.layers.bert import NO_WORD, Bert
from cfie_jax.layers.bert_weights import read_bert, read_word_head
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.gpt2 import gpt2_states, log_probabilities
from cfie_jax.model.weights import Weights, merge_weights
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.pretrained.gpt2 import Gpt2Checkpoint

BERT_BATCH, GPT2_BATCH = 1024, 512
"""How many word pieces a batch has."""
HEAD_ROWS = 256
"""How many words the head takes at a time."""


def piece_logits(states: Float[Array, "... size"], head: Weights, epsilon: float) -> Float[Array, "... pieces"]:
    """Returns LayerNorm(GELU(W h + b)) E^T + c, where E is the head's table of pieces."""
    hidden = jax.nn.gelu(states @ head["kernel"] + head["bias"], approximate=False)
    hidden = (hidden - hidden.mean(-1, keepdims=True)) / jnp.sqrt(hidden.var(-1, keepdims=True) + epsilon)
    return (hidden * head["scale"] + head["shift"]) @ head["pieces"].T + head["piece_bias"]


class MaskedLM:
    def __init__(self, encoder: Pretrained) -> None:
        spec = encoder.spec
        self._encoder, self._words = encoder, encoder.whole_words()
        head = jax.device_put(read_word_head(encoder))
        self._weights = jax.device_put(read_bert(encoder, spec.layers))
        self._head = {"pieces": self._weights["pieces"]} | head
        graph, state = jax.eval_shape(lambda: nnx.split(Bert(spec, [spec.layers], nnx.Rngs(0))))
        is_word = np.array([bool(word) for word in self._words])

        def encode(weights: Weights, pieces: Array, words: Array) -> Array:
            return merge_weights(graph, state, weights)(pieces, words, words.shape[1], Noise())

        def likeliest(head: Weights, states: Array, count: int) -> Array:
            logits = piece_logits(states, head, spec.epsilon)
            return jax.lax.top_k(jnp.where(is_word, logits, -np.inf), min(count, int(is_word.sum())))[1]

        self._encode, self._likeliest = jax.jit(encode), jax.jit(likeliest, static_argnums=2)

    def states(self, sentences: Sequence[Sequence[str]], hidden: Sequence[Sequence[int]] = ()) -> list[np.ndarray]:
        """Returns the last layer's [words, size] for each sentence. Each `hidden` word is read as one mask token."""
        distinct = list({word for words in sentences for word in words})
        pieces_of = dict(zip(distinct, self._encoder.split(distinct), strict=True))
        pieces = [[pieces_of[word] for word in words] for words in sentences]
        for sentence, places in zip(pieces, hidden, strict=False):
            for place in places:
                sentence[place] = [self._encoder.spec.mask]
        encoded = dict(self._encoded(pieces))
        return [encoded[row][: len(words)] for row, words in enumerate(sentences)]

    def fill(
        self, sentences: Sequence[Sequence[str]], places: Sequence[Sequence[int]], count: int, hide: bool
    ) -> list[list[list[str]]]:
        """Returns the `count` likeliest one-piece words at the `places` of each sentence, masked first if `hide`."""
        states = self.states(sentences, places if hide else ())
        rows = [sentence[place] for sentence, chosen in zip(states, places, strict=True) for place in chosen]
        proposals: list[list[int]] = []
        for start in range(0, len(rows), HEAD_ROWS):
            block = np.array(rows[start : start + HEAD_ROWS])
            block = np.pad(block, ((0, HEAD_ROWS - len(block)), (0, 0)))
            proposals += np.asarray(self._likeliest(self._head, block, count)).tolist()
        remaining = iter(proposals)
        return [[[self._words[piece] for piece in next(remaining)] for _ in chosen] for chosen in places]

    def _encoded(self, sentences: Sequence[Sequence[Sequence[int]]]) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each sentence's index and padded word states, bucket by bucket."""
        sizes = [sum(map(len, words)) for words in sentences]
        for rows, shape in full_batches(sizes, BERT_BATCH):
            pieces, owners = np.zeros(shape, np.int32), np.full(shape, NO_WORD, np.int32)
            for slot, row in enumerate(rows):
                pieces[slot, : sizes[row]] = [piece for word in sentences[row] for piece in word]
                owners[slot, : sizes[row]] = [place for place, word in enumerate(sentences[row]) for _ in word]
            yield from zip(rows, np.asarray(self._encode(self._weights, pieces, owners)), strict=False)


class CausalLM:
    """A GPT-2 whose weights are on the device. With `half`, its products take bfloat16."""

    def __init__(self, checkpoint: Gpt2Checkpoint, half: bool) -> None:
        self.checkpoint, self.half, self.weights = checkpoint, half, jax.device_put(checkpoint.weights())

        def losses(weights: dict[str, Any], table: Array, pieces: Array) -> Array:
            predicted = log_probabilities(gpt2_states(checkpoint.spec, weights, pieces, half), table, half)
            return -jnp.take_along_axis(predicted, pieces[..., None], -1)[..., 0]

        self._table, self._losses = self.weights["pieces"].T, jax.jit(losses)

    def losses(self, texts: Sequence[str]) -> list[Float[np.ndarray, " pieces"]]:
        """Returns minus the log probability of each piece of each text. A long text is read in separate windows."""
        limit, distinct = min(self.checkpoint.spec.positions, GPT2_BATCH), list(dict.fromkeys(texts))
        windows = [
            (text, pieces[start : start + limit])
            for text, pieces in zip(distinct, self.checkpoint.split(distinct), strict=True)
            for start in range(0, len(pieces), limit)
        ]
        found: dict[int, np.ndarray] = {}
        for rows, shape in full_batches([len(pieces) for _, pieces in windows], GPT2_BATCH, limit):
            batch = np.zeros(shape, np.int32)
            for slot, row in enumerate(rows):
                batch[slot, : len(windows[row][1])] = windows[row][1]
            found.update(zip(rows, np.asarray(self._losses(self.weights, self._table, batch)), strict=False))
        by_text: dict[str, list[float]] = {text: [] for text in distinct}
        for row, (text, pieces) in enumerate(windows):
            by_text[text].extend(found[row][: len(pieces)])
        return [np.array(by_text[text]) for text in texts]
