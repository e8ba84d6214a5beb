"""A pretrained encoder's vector for every word of a corpus, from rows that are packed with sentences."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh

from cfie_jax.batching.batches import concatenate_ranges
from cfie_jax.batching.encoding import Sentences, in_parts
from cfie_jax.batching.packing import encoder_batches, window_planner
from cfie_jax.batching.planning import Planner
from cfie_jax.config.schema import ModelConfig
from cfie_jax.devices import hosts, timings
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.devices.mesh import AXIS, REPLICATED, SHARDED, local_rows, place, zeros
from cfie_jax.devices.programs import Call, Program
from cfie_jax.inference.state_cache import SHARD_WORDS, CorpusInCache
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.packed_bert import PackedBert, unstacked
from cfie_jax.model.weights import BERT, Weights, merge_weights
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import digest
from cfie_jax.support.messages import progress

FORMAT = 2


class WordEncoder:
    """Runs an encoder outside the model's step. `tuned` has its weights, unless they are the checkpoint's.

    The states go into a table on the devices, with a row for each token. A frozen encoder's are rounded to 16-bit
    floats, as its model was trained on. They are held as integers, since a CPU would convert a whole table of those
    floats to write a row.
    """

    def __init__(
        self,
        encoder: Pretrained,
        model: ModelConfig,
        mesh: Mesh,
        hardware: HardwareOptions,
        tuned: Weights | None = None,
    ) -> None:
        self._encoder, self._layers, self._tuned = encoder, encoder.spec.layer_numbers(model.bert_layers), tuned
        self._mesh, self._hardware, self._half = mesh, hardware, hardware.half_bert(model)
        self._planner = Planner(hardware.encoder_grids, mesh.size, hardware.encoder_step_cost)
        self.capacity = hardware.tokens_at_once(mesh.size)
        """The most tokens that a table holds."""

    def model_weights(self) -> Weights:
        """Returns the weights as a model takes them that runs the encoder in its step."""
        return {BERT + name: weight for name, weight in self._stacked_weights().items()}

    def empty_table(self) -> jax.Array:
        return zeros((self.capacity, self._encoder.spec.size), np.float32 if self._tuned else np.uint16, self._mesh)

    def fill(self, table: jax.Array, corpus: Sentences, planner: Planner | None = None) -> Iterator[jax.Array]:
        """Writes the corpus's states over the table, which is used up. Yields the new table after each batch."""
        batches = list(encoder_batches(corpus, self._encoder.spec, planner or self._planner, self.capacity))
        for is_packed, numbers in {(each.is_packed, each.numbers.shape): each for each in batches}.values():
            self._steps[is_packed].start(self._weights, table, numbers)  # They compile side by side.
        for is_packed, numbers in batches:
            own = local_rows(numbers).reshape(-1, *numbers.shape[1:]) if self._mesh.is_multi_process else numbers
            if not self._hardware.overlap:  # A CPU's queue would be seconds of work, which nothing could interrupt.
                table.block_until_ready()
            table = self._steps[is_packed](self._weights, table, place(own, self._mesh, SHARDED))
            yield table

    def calls(self, table: jax.Array, longest: int) -> Iterator[Call]:
        """Yields every call that `fill` may make for sentences of up to so many pieces."""
        spec = self._encoder.spec
        shapes = [(True, *grid) for grid in self._planner.grids_up_to(min(longest, spec.most_pieces) + 2)]
        if longest > spec.most_pieces:
            shapes += [(False, *grid) for grid in window_planner(spec, self._mesh.size).grids_up_to(longest)]
        for is_packed, rows, width in shapes:
            numbers = jax.ShapeDtypeStruct((rows * self._mesh.size, 4, width), np.int32)
            yield self._steps[is_packed], (self._weights, table, numbers)

    def states(self, corpus: Sentences, use_cache: bool) -> Any:
        """Returns a frozen encoder's vector for each word, [tokens, size], on the host.

        With `use_cache`, only the sentences that the cache lacks are encoded, and all are then read from there.
        """
        if not use_cache or not len(corpus.words):
            return self._computed(corpus)
        key = [FORMAT, self._encoder.sha256, self._layers, f"bf16, {self._hardware.name}" if self._half else "f32"]
        cached = CorpusInCache(cache_folder() / "states" / digest(key)[:32], corpus)
        missing = np.unique(np.concatenate(hosts.all_gather(cached.missing())))  # The hosts' caches may differ.
        shards = np.cumsum(corpus.lengths[missing]) // SHARD_WORDS
        for shard in np.unique(shards):
            cached.add(missing[shards == shard], self._computed(_only(corpus, missing[shards == shard])))
        return cached.states()

    def _computed(self, corpus: Sentences) -> np.ndarray:
        """A run takes only the largest shape, since the smaller ones would save less than they take to compile."""
        planner = dataclasses.replace(self._planner, grids=self._planner.grids[-1:])
        states = np.empty((len(corpus.words), self._encoder.spec.size), np.float16)
        with timings.stage("encode"), progress("encoding", len(states), " words") as bar:
            table = self.empty_table()
            for _, start, part in in_parts(corpus, self.capacity):
                *_, table = self.fill(table, part, planner)
                timings.count_transfer(table)
                states[start : start + len(part.words)] = np.asarray(table)[: len(part.words)].view(np.float16)
                bar.update(len(part.words))
        return states

    def _stacked_weights(self) -> Weights:
        return dict(self._tuned) if self._tuned else read_bert(self._encoder, max(self._layers))

    @cached_property
    def _weights(self) -> Weights:
        """They are moved to the devices one by one, so that they are never all held twice."""
        each = unstacked(self._stacked_weights(), self._half, self._hardware)
        return {name: jax.block_until_ready(place(weight, self._mesh, REPLICATED)) for name, weight in each}

    @cached_property
    def _steps(self) -> dict[bool, Program]:
        """The programs for packed rows, and for sentences beyond the encoder's limit, which it reads in windows."""
        spec = self._encoder.spec
        graph, state = jax.eval_shape(lambda: nnx.split(PackedBert(spec, self._layers, self._half, self._hardware)))

        def step(is_packed: bool, weights: Weights, table: jax.Array, numbers: jax.Array) -> jax.Array:
            bert, (pieces, positions, words, targets) = merge_weights(graph, state, weights), numbers.swapaxes(0, 1)
            states = bert.packed(pieces, positions, words) if is_packed else bert(pieces, words, len(words.T), Noise())
            states = states if self._tuned else states.astype(np.float16).view(np.uint16)
            states, targets = jax.lax.all_gather((states.reshape(targets.size, -1), targets.ravel()), AXIS, tiled=True)
            return table.at[targets].set(states, mode="drop", unique_indices=True)

        inputs = (REPLICATED, REPLICATED, SHARDED)
        return {
            is_packed: Program("encode", partial(step, is_packed), self._mesh, inputs, REPLICATED, donate=(1,))
            for is_packed in (True, False)
        }


def _only(corpus: Sentences, sentences: np.ndarray) -> Sentences:
    """Returns these sentences alone, as far as the encoder reads them."""
    lengths = corpus.lengths[sentences]
    words = corpus.words[concatenate_ranges(corpus.starts[sentences], lengths)[1]]
    return dataclasses.replace(
        corpus, starts=np.cumsum(lengths) - lengths, lengths=lengths, words=words, arguments=None
    )
