"""A model on this host's devices, which turns a stream of encoded chunks into each one's predictions."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching.batches import FILLER, batch_pieces
from cfie_jax.batching.encoding import Pieces, Sentences, in_parts
from cfie_jax.batching.planning import Planner
from cfie_jax.devices.hardware import options_for
from cfie_jax.devices.mesh import REPLICATED, SHARDED, enable_compile_cache, make_mesh, place
from cfie_jax.devices.programs import Call, Program, fetch, platform_of
from cfie_jax.effects import RULES, Rule
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.inference.parses import Parses
from cfie_jax.inference.prediction_step import (
    Resident,
    Rows,
    parsing_first,
    runners_up,
)
from cfie_jax.inference.runner import most_rows
from cfie_jax.inference.task_steps import steps_of
from cfie_jax.inference.word_states import WordEncoder
from cfie_jax.inference.word_table import WordEmbedder, WordTable
from cfie_jax.model.members import split_members
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import BERT, Weights
from cfie_jax.support.lookahead import looking_ahead

Key = TypeVar("Key")
Launched = tuple[np.ndarray, Any, Any]
"""A batch's sentences, and on the devices its results and any parses."""

_PLAIN = Rule("plain")
CHUNKS_AHEAD = 2
"""How many chunks may be on the devices, or wait for them, while the caller works on the one before."""


@dataclass
class _Stream:
    """What one stream has on the devices."""

    words: WordTable
    states: Any
    of_parser: "_Stream | None"
    stopped: threading.Event = field(default_factory=threading.Event)


class Engine:
    """Each stream has tables of its own, so several may run at once. They share the compiled programs."""

    def __init__(self, model: Model, mesh: Mesh | None = None) -> None:
        enable_compile_cache()
        self._model, self._mesh, config = model, mesh or make_mesh(jax.local_devices()), model.config
        self.hardware = hardware = options_for(config.hardware, platform_of(self._mesh))
        self._architecture = dataclasses.replace(model.architecture(), hardware=hardware, bert_in_step=False)
        self.capacity = hardware.tokens_at_once(self._mesh.size)
        """The most tokens that are on the devices together."""
        limit = partial(most_rows, self._architecture, config.train.eval_batch_size, self._mesh.size)
        grids = dict.fromkeys((min(rows, limit(width)), width) for rows, width in hardware.grids)
        self._planner = Planner(list(grids), self._mesh.size, hardware.step_cost)

        members = split_members(model.weights)
        tuned = {name.removeprefix(BERT): weight for name, weight in members[0].items() if name.startswith(BERT)}
        stacked = {name: np.stack([each[name] for each in members]) for name in self._architecture.shapes()}
        self._members = place(stacked, self._mesh, REPLICATED)
        self._embedder = WordEmbedder(model, self._architecture, self._members, self._mesh)
        self._encoder = WordEncoder(model.encoder, config.model, self._mesh, hardware, tuned) if model.encoder else None
        self._parser = model.parser and Engine(model.parser.for_trees(config.hardware), self._mesh)
        self._parses = functools.cache(model.parses_in_step)
        self._spare_tables: list[tuple] = []
        self._steps = steps_of(model.task)
        self._step = functools.cache(self._make_step)
        shifted = partial(runners_up, self._architecture, tuple(model.task.runner_up_shifts))
        self._runners_up = Program("runners_up", shifted, self._mesh, (REPLICATED, SHARDED, SHARDED), SHARDED)

    def predict(
        self, chunks: Iterable[tuple[Key, Sentences]], rule: Rule, with_runners_up: bool
    ) -> Iterator[tuple[Key, Candidates, Parses | None]]:
        """Yields each chunk's key, its uncalibrated candidates and any parses, in order.

        A chunk needs no features of its words. A thread launches the programs, since a launch may block. So the
        caller's work overlaps the devices'.
        """
        with self._stream() as stream, ThreadPoolExecutor(1, "launch") as thread:
            launch = partial(self._launch, stream, rule, with_runners_up)
            try:
                launching = ((key, corpus, thread.submit(launch, corpus)) for key, corpus in chunks)
                for key, corpus, launched in looking_ahead(launching, CHUNKS_AHEAD):
                    yield key, *self._read(corpus, launched.result(), rule, with_runners_up)
            finally:
                stream.stopped.set()

    def calls(self, rule: Rule, longest: int) -> Iterator[Call]:
        """Yields every call that the rule may need for sentences up to this size, with or without runners-up."""
        pairing, in_step = self._model.vocabulary.pairing, self._encodes_in_step(rule)
        with self._stream() as stream:
            resident = yield from self._table_calls(stream, rule, longest)
            for count, width in self._planner.grids_up_to(longest):
                count *= self._mesh.size
                pieces = (np.zeros((count, width), np.int32),) * 2 if in_step else None
                rows = Rows(np.zeros((count, 1 + (pairing.arity if pairing else 0), 2), np.int32), pieces, width)
                yield self._step(rule.name), (self._weights(rule), _values(rule), resident, rows)
                if self._steps.has_tags:
                    scores = jax.ShapeDtypeStruct((count, 1 if pairing else width, self._model.tags.size), np.float32)
                    yield self._runners_up, (_values(rule), scores, rows)

    def _table_calls(self, stream: _Stream, rule: Rule, longest: int) -> Generator[Call, None, Resident]:
        """Yields the calls that fill the stream's tables, and returns those tables."""
        in_step, of_parser = self._encodes_in_step(rule), None
        yield from self._embedder.calls(stream.words.features)
        if self._encoder and not in_step:
            yield from self._encoder.calls(stream.states, longest)
        if self._parser and stream.of_parser and self._parses(rule.name):
            of_parser = yield from self._parser._table_calls(stream.of_parser, _PLAIN, longest)
        columns = np.zeros((6, self.capacity), np.int32)
        return Resident(columns, stream.words.features, None if in_step else stream.states, of_parser)

    @contextlib.contextmanager
    def _stream(self) -> Iterator[_Stream]:
        """The tables of a stream that ends well serve the next one, so that a small call need not allocate them."""
        try:
            features, states = self._spare_tables.pop()
        except IndexError:
            features, states = self._embedder.empty_table(), self._encoder and self._encoder.empty_table()
        with self._parser._stream() if self._parser else contextlib.nullcontext() as of_parser:
            stream = _Stream(WordTable(self._embedder, features), states, of_parser)
            yield stream
        self._spare_tables[:] = [(stream.words.features, stream.states)]

    def _launch(self, stream: _Stream, rule: Rule, with_runners_up: bool, corpus: Sentences) -> list[Launched]:
        """Starts all the work on a chunk."""

        def go_on() -> None:
            if stream.stopped.is_set():
                raise CancelledError

        go_on()
        corpus = self._with_pieces(corpus)
        step, weights, launched = self._step(rule.name), self._weights(rule), []
        values = place(_values(rule), self._mesh, REPLICATED)
        for sentences, _, part in in_parts(corpus, self.capacity):
            resident, batches = self._resident(stream, part, rule, go_on), self._batches(part, rule)
            for rows in {(len(chosen), rows.width): rows for chosen, rows in batches}.values():
                step.start(weights, values, resident, rows)  # They compile side by side.
            for chosen, rows in batches:
                go_on()
                rows = place(rows, self._mesh, SHARDED)
                found, scores, parsed = step(weights, values, resident, rows)
                results = [found]
                if with_runners_up and self._steps.has_tags:
                    results.append(self._runners_up(values, scores, rows))
                launched.append((np.where(chosen == FILLER, FILLER, sentences[chosen]), results, parsed))
        return launched

    def _with_pieces(self, corpus: Sentences) -> Sentences:
        encoder = self._model.encoder
        return dataclasses.replace(corpus, pieces=Pieces.of(corpus.spellings, encoder) if encoder else None)

    def _resident(self, stream: _Stream, part: Sentences, rule: Rule, go_on: Callable[[], None]) -> Resident:
        """Puts a part's tokens on the devices, with their words' features and the encoder's states."""
        columns = np.zeros((6, self.capacity), np.int32)
        columns[2:, : len(part.words)] = part.pos, part.entity_tags, part.deprels, part.heads
        if self._model.config.model.reads_words:
            columns[:2, : len(part.words)] = stream.words.look_up(part.spellings, part.words)
        of_parser, has_states = None, not self._encodes_in_step(rule)
        if self._parser and stream.of_parser and self._parses(rule.name):
            of_parser = self._parser._resident(stream.of_parser, self._parser._with_pieces(part), _PLAIN, go_on)
        for states in self._encoder.fill(stream.states, part) if self._encoder and has_states else ():
            stream.states = states
            go_on()
        placed = place(columns, self._mesh, REPLICATED)
        return Resident(placed, stream.words.features, stream.states if has_states else None, of_parser)

    def _batches(self, part: Sentences, rule: Rule) -> list[tuple[np.ndarray, Rows]]:
        ranges = np.stack([part.starts, part.lengths], axis=1)[:, None]
        ranges = ranges if part.arguments is None else np.concatenate([ranges, part.arguments], axis=1)
        ranges = np.concatenate([ranges, np.zeros_like(ranges[:1])], dtype=np.int32)  # FILLER indexes the last.
        in_step = self._encodes_in_step(rule)
        return [
            (chosen, Rows(ranges[chosen], batch_pieces(part, chosen, width) if in_step else None, width))
            for chosen, width in self._planner.deal(part.sizes if in_step else part.lengths)
        ]

    def _read(
        self, corpus: Sentences, launched: list[Launched], rule: Rule, with_runners_up: bool
    ) -> tuple[Candidates, Parses | None]:
        """Waits for a chunk's results, and returns them as candidates and parses."""
        task, batches = self._model.task, [sentences for sentences, _, _ in launched]
        results, parsed = fetch([[each[at] for each in launched] for at in (1, 2)])
        family = [rule, *(task.runners_up(rule) if with_runners_up else ())]
        candidates = task.gather(self._steps.read(task.vocabulary, corpus, batches, results, family))
        return candidates, Parses.of(corpus, zip(batches, parsed, strict=True)) if any(parsed) else None

    def _encodes_in_step(self, rule: Rule) -> bool:
        """Where words are masked at the input, the encoder runs again for each mask."""
        return bool(self._encoder) and self._model.config.mask.site == "input" and RULES[rule.name].needs_counterfactual

    def _weights(self, rule: Rule) -> tuple[Weights, ...]:
        own = self._members, self._bert_weights if self._encodes_in_step(rule) else {}
        return (*own, self._parser._members) if self._parser and self._parses(rule.name) else own

    @cached_property
    def _bert_weights(self) -> Weights:
        assert self._encoder is not None
        return place(self._encoder.model_weights(), self._mesh, REPLICATED)

    def _make_step(self, rule: str) -> Program:
        architecture = dataclasses.replace(self._architecture, bert_in_step=self._encodes_in_step(Rule(rule)))
        step = partial(self._steps.predict, architecture, self._model.config.mask, rule)
        if self._parser and self._parses(rule):
            step = partial(parsing_first, self._parser._architecture, self._model.vocabulary, step)
        return Program("predict", step, self._mesh, (REPLICATED, REPLICATED, REPLICATED, SHARDED), SHARDED)


def _values(rule: Rule) -> np.ndarray:
    return np.array([rule.alpha, rule.s_share, rule.tau, rule.link_tau, rule.offset], np.float32)
