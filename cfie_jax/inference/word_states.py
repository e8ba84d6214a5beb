"""A frozen encoder's vector for every word of a corpus: computed once, and kept in the cache as 16-bit floats."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding

from cfie_jax.batching.batches import FILLER, batch_pieces, concatenate_ranges, into_rows, token_positions
from cfie_jax.batching.buckets import group_by_width
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.ladder import climb
from cfie_jax.config.schema import ModelConfig
from cfie_jax.devices import hosts, timings
from cfie_jax.devices.hardware import Forms
from cfie_jax.devices.mesh import AXIS, REPLICATED, SHARDED, local_rows, place
from cfie_jax.devices.programs import Program, fetch
from cfie_jax.devices.staging import states_fit, table_rows
from cfie_jax.inference.state_cache import SHARD_WORDS, CorpusInCache
from cfie_jax.layers.base import use_forms
from cfie_jax.layers.bert import Bert
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.weights import Weights, merge_weights
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import digest
from cfie_jax.support.messages import progress

FORMAT = 2
WIDTHS = (8, 12, 16, 20, 24, 28, 32, 36, 42, 48, 56, 64, 80, 96)
FEW_WIDTHS = (32, 64)


class FrozenEncoder:
    def __init__(self, encoder: Pretrained, model: ModelConfig, mesh: Mesh, forms: Forms) -> None:
        self._encoder, self._layers = encoder, encoder.spec.layer_numbers(model.bert_layers)
        self._mesh, self._forms, self._half = mesh, forms, forms.half_bert(model)
        self._store = Program("store_states", _store, mesh, (REPLICATED, SHARDED, SHARDED), REPLICATED, donate=(0,))

    @cached_property
    def weights(self) -> Weights:
        """They are moved to the devices one by one, so that they are never all held twice."""
        read = read_bert(self._encoder, max(self._layers))
        return {name: jax.block_until_ready(place(read.pop(name), self._mesh, REPLICATED)) for name in list(read)}

    def states(self, corpus: Sentences, use_cache: bool) -> Any:
        """Returns each word's vector, [at least the tokens, size]. Uncached ones stay on the devices if they fit.

        With `use_cache`, only the sentences that the cache lacks are encoded, and all are then read from there.
        """
        if not use_cache or not len(corpus.words):
            return self._computed(corpus)
        key = [FORMAT, self._encoder.sha256, self._layers, f"bf16, {self._forms.name}" if self._half else "f32"]
        cached = CorpusInCache(cache_folder() / "states" / digest(key)[:32], corpus)
        missing = np.unique(np.concatenate(hosts.all_gather(cached.missing())))  # The hosts' caches may differ.
        missing = missing[np.argsort(corpus.sizes[missing], kind="stable")]
        shards = np.cumsum(corpus.lengths[missing]) // SHARD_WORDS
        for shard in np.unique(shards):
            part = _only(corpus, missing[shards == shard])
            states = self._computed(part)
            timings.count_transfer(states if isinstance(states, jax.Array) else ())
            cached.add(missing[shards == shard], np.asarray(states)[: len(part.words)])
        return cached.states()

    def _computed(self, corpus: Sentences) -> Any:
        mesh, size, rows = self._mesh, self._encoder.spec.size, table_rows(len(corpus.words))
        with timings.stage("encode"):
            if not corpus.on_ladder and states_fit(2 * rows * size, mesh, self._forms):
                table = jnp.zeros((rows, size), np.float16, device=NamedSharding(mesh, REPLICATED))
                for outputs, positions, real in self._batches(corpus):
                    targets = np.where(real, positions, rows + np.arange(real.size).reshape(real.shape))
                    table = self._store(
                        table, outputs, place(local_rows(targets.ravel().astype(np.int32)), mesh, SHARDED)
                    )
                return table
            states = np.empty((len(corpus.words), size), np.float16)
            for outputs, positions, real in self._batches(corpus):
                states[positions[real]] = np.concatenate(hosts.all_gather(fetch(outputs)))[real.ravel()]
            return states

    def _batches(self, corpus: Sentences) -> Iterator[tuple[jax.Array, np.ndarray, np.ndarray]]:
        """Yields each batch's states, each slot's position in the corpus, and whether the slot is a real word."""
        planned = self._plan(corpus)
        for shape in dict.fromkeys((len(rows), width) for rows, width in planned):
            self._step.start(self.weights, *[jax.ShapeDtypeStruct(shape, np.int32)] * 2)
        with progress("encoding", len(corpus.words), " words") as bar:
            for rows, width in planned:
                pieces = place(batch_pieces(corpus, local_rows(rows), width), self._mesh, SHARDED)
                outputs = self._step(self.weights, *pieces)
                positions, real = token_positions(corpus, rows, width)
                yield outputs, positions, real
                bar.update(int(real.sum()))

    def _plan(self, corpus: Sentences) -> list[tuple[np.ndarray, int]]:
        """Returns each batch's rows and width."""
        shards, few, distinct = self._mesh.size, self._forms.few_programs, _distinct(corpus)
        if corpus.on_ladder:
            batches = climb(corpus.sizes[distinct], shards)
            return [(np.where(rows == FILLER, FILLER, distinct[rows]), width) for rows, width in batches]
        planned = []
        for width, group in group_by_width(corpus.sizes[distinct], FEW_WIDTHS if few else WIDTHS).items():
            count = max(1, self._forms.encoder_pieces // width)
            while not few and count // 4 * shards >= len(group):  # A few sentences do not pay for a whole batch.
                count //= 4
            planned += [(rows, width) for rows in into_rows(distinct[group], count * shards, shards)]
        return planned

    @cached_property
    def _step(self) -> Program:
        def build() -> Any:
            bert = Bert(self._encoder.spec, self._layers, nnx.Rngs(0), self._half)
            use_forms(bert, self._forms)
            return nnx.split(bert)

        graph, state = jax.eval_shape(build)

        def step(weights: Weights, pieces: jax.Array, words: jax.Array) -> jax.Array:
            outputs = merge_weights(graph, state, weights)(pieces, words, words.shape[1], Noise())
            return outputs.reshape(words.size, -1).astype(np.float16)

        return Program("encode", step, self._mesh, (REPLICATED, SHARDED, SHARDED), SHARDED)


def _store(table: jax.Array, outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Writes every shard's states into this device's table. Padding has targets beyond it."""
    outputs, targets = jax.lax.all_gather((outputs, targets), AXIS, tiled=True)
    return table.at[targets].set(outputs, mode="drop", unique_indices=True)


def _only(corpus: Sentences, sentences: np.ndarray) -> Sentences:
    """Returns these sentences alone, as far as the encoder reads them."""
    lengths = corpus.lengths[sentences]
    words = corpus.words[concatenate_ranges(corpus.starts[sentences], lengths)[1]]
    return dataclasses.replace(corpus, starts=np.cumsum(lengths) - lengths, lengths=lengths, words=words)


def _distinct(corpus: Sentences) -> np.ndarray:
    """Returns the indices of the distinct sentences. Several pairs of spans may share one."""
    return np.unique(corpus.starts, return_index=True)[1]
