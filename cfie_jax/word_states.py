"""A frozen encoder's vector for every word of a corpus: computed once, and kept in the cache as 16-bit floats."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh

from cfie_jax import hosts
from cfie_jax.batching.batches import batch_pieces, into_rows, token_positions
from cfie_jax.batching.buckets import group_by_width
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.pretrained import Pretrained
from cfie_jax.environment import cache_folder
from cfie_jax.files import digest, write_to_cache
from cfie_jax.layers.bert import Bert
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.layers.dropout import Noise
from cfie_jax.mesh import COPIED, SPLIT, own_part, own_rows, per_shard, place
from cfie_jax.messages import progress
from cfie_jax.model.weights import Weights, filled

FORMAT = 1
WIDTHS = (8, 12, 16, 20, 24, 28, 32, 36, 42, 48, 56, 64, 80, 96)
CPU_PIECES, ACCELERATOR_PIECES = 1024, 16_384
"""The pieces that each device takes in a step."""


class FrozenEncoder:
    def __init__(self, encoder: Pretrained, layers: Sequence[int], mesh: Mesh) -> None:
        self._encoder, self._layers, self._mesh = encoder, encoder.spec.chosen(layers), mesh

    @cached_property
    def weights(self) -> Weights:
        return place(read_bert(self._encoder, max(self._layers)), self._mesh, COPIED)

    def states(self, corpus: Sentences, use_cache: bool) -> np.ndarray:
        """[tokens, size]. The cache is memory-mapped, so a corpus's states need not fit in memory twice."""
        if not use_cache or not len(corpus.words):
            return self._computed(corpus)
        assert corpus.pieces is not None
        parts = (corpus.pieces.ids, corpus.pieces.counts, corpus.words, corpus.lengths[_distinct(corpus)])
        key = [FORMAT, self._encoder.sha256, self._layers, *(hashlib.sha256(each.data).hexdigest() for each in parts)]
        path = cache_folder() / "states" / f"{digest(key)}.npy"
        try:
            cached = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            cached = None
        if all(hosts.gathered(cached is not None)):
            return cached
        states = self._computed(corpus)
        if cached is None:
            write_to_cache(path, lambda stream: np.save(stream, states, allow_pickle=False))
        return states

    def _computed(self, corpus: Sentences) -> np.ndarray:
        states, mesh = np.empty((len(corpus.words), self._encoder.spec.size), np.float16), self._mesh
        budget = CPU_PIECES if mesh.devices.flat[0].platform == "cpu" else ACCELERATOR_PIECES
        with progress("encoding", len(states), " words") as bar:
            distinct = _distinct(corpus)
            for width, group in group_by_width(corpus.sizes[distinct], WIDTHS).items():
                count = max(1, budget // width)
                while count // 4 * mesh.size >= len(group):  # A few sentences do not pay for a whole batch.
                    count //= 4
                for rows in into_rows(distinct[group], count * mesh.size, mesh.size):
                    found = self._step(self.weights, *place(batch_pieces(corpus, own_rows(rows), width), mesh, SPLIT))
                    positions, real = token_positions(corpus, rows, width)
                    states[positions[real]] = np.concatenate(hosts.gathered(own_part(found)))[real]
                    bar.update(int(real.sum()))
        return states

    @cached_property
    def _step(self) -> Any:
        graph, state = jax.eval_shape(lambda: nnx.split(Bert(self._encoder.spec, self._layers, nnx.Rngs(0))))

        def step(weights: Weights, pieces: jax.Array, words: jax.Array) -> jax.Array:
            return filled(graph, state, weights)(pieces, words, words.shape[1], Noise()).astype(np.float16)

        return per_shard(step, self._mesh, (COPIED, SPLIT, SPLIT), SPLIT)


def _distinct(corpus: Sentences) -> np.ndarray:
    """One sentence of each set that shares its tokens."""
    return np.unique(corpus.starts, return_index=True)[1]
