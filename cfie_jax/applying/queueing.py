"""Concurrent requests, gathered into batches for one thread that runs the model."""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError

BATCH_CHARACTERS = 100_000
"""A batch takes no further request once it has this much text."""
LINGER, MOST_LINGER = 0.1, 0.02
"""After a batch of several requests, their clients get this share of its time to send more, up to these seconds."""
Settings = tuple[str | None, float | None]
"""A rule and a threshold."""


class _Request(NamedTuple):
    records: Sequence[Record]
    settings: Settings
    answer: "asyncio.Future[list[Record]]"


class RequestQueue:
    """Requests are taken in the order of their arrival. Those with the same settings share a batch."""

    def __init__(self, predict: Callable[..., list[Record]]) -> None:
        self._predict, self._waiting, self._arrived = predict, deque[_Request](), asyncio.Event()

    async def ask(self, records: Sequence[Record], settings: Settings) -> list[Record]:
        self._waiting.append(request := _Request(records, settings, asyncio.get_running_loop().create_future()))
        self._arrived.set()
        return await request.answer

    async def run(self) -> None:
        """Answers requests until it is cancelled."""
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                batch, started = self._next_batch(), time.monotonic()
                await self._answer(batch)
                if len(batch) + len(self._waiting) > 1:
                    await self._wait_for(len(batch), min(MOST_LINGER, LINGER * (time.monotonic() - started)))

    async def _wait_for(self, more: int, seconds: float) -> None:
        wanted = len(self._waiting) + more
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(self._waiting) < wanted:
                    self._arrived.clear()
                    await self._arrived.wait()

    def _next_batch(self) -> list[_Request]:
        batch, others, size, settings = [], deque[_Request](), 0, self._waiting[0].settings
        for request in self._waiting:
            if request.settings == settings and size < BATCH_CHARACTERS:
                batch.append(request)
                size += sum(len(record.text) for record in request.records)
            else:
                others.append(request)
        self._waiting = others
        return batch

    async def _answer(self, batch: Sequence[_Request]) -> None:
        """If a batch is refused, its requests are tried one by one, so that only the faulty one fails."""
        records = [record for request in batch for record in request.records]
        try:
            answers = iter(await asyncio.to_thread(self._predict, records, *batch[0].settings))
        except Exception as error:
            for request in batch:
                if len(batch) > 1 and isinstance(error, CfieError):
                    await self._answer([request])
                elif not request.answer.done():
                    request.answer.set_exception(error)
            return
        for request in batch:
            own = list(itertools.islice(answers, len(request.records)))
            if not request.answer.done():
                request.answer.set_result(own)
