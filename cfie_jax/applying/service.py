"""The web service of `cfie serve`. Nothing that it logs holds a text."""

import asyncio
import contextlib
import itertools
import time
import traceback
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cfie_jax.corpus.records import Record, json_line
from cfie_jax.inference.extractor import Extractor
from cfie_jax.inference.frames import record_of
from cfie_jax.support.messages import CfieError, inform, warn
from cfie_jax.version import __version__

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


class Span(BaseModel):
    start: int
    end: int = Field(description="Exclusive. Both count code points")
    label: str = "ENTITY"
    score: float | None = Field(None, description="The chance that it is right")


class Relation(BaseModel):
    args: list[int] = Field(description="Indices of the spans")
    label: str | None = None
    score: float | None = None


class Text(BaseModel):
    id: str | int | None = None
    text: str | None
    spans: list[Span] | None = Field(None, description="Of a request, only a relation model reads these")
    relations: list[Relation] = []


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"texts": ["Ada joined Acme."]}]})

    texts: list[str | Text | None]
    rule: str | None = Field(None, description="By default the model's own")
    threshold: float | None = Field(None, ge=0, le=1, description="Predict whatever has at least this chance")


class Answer(BaseModel):
    records: list[Text] = Field(description="One for each text, in order")


def make_app(extractor: Extractor, max_body: int, max_queue: int, on_failure: Callable[[Exception], None]) -> FastAPI:
    """`on_failure` is told if the model cannot be warmed up."""
    queue, ready = RequestQueue(extractor), asyncio.Event()

    async def work() -> None:
        try:
            await asyncio.to_thread(extractor.warm_up)
        except Exception as error:
            return on_failure(error)
        ready.set()
        inform("Ready.")
        await queue.run()

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(work())
        yield
        worker.cancel()  # The server has answered all that it took.

    app = FastAPI(title="cfie", version=__version__, lifespan=lifespan, redoc_url=None)
    app.add_middleware(_Limits, max_body=max_body, max_queue=max_queue)

    def require_ready() -> None:
        if not ready.is_set():
            raise HTTPException(503, "The model is warming up.", {"Retry-After": "5"})

    @app.get("/health", responses={503: {"description": "The model is warming up"}})
    async def health() -> dict[str, Any]:
        """Says whether the model is ready, and what it predicts."""
        require_ready()
        return {"status": "ready"} | {
            name: getattr(extractor, name) for name in ("task", "labels", "link_labels", "rule")
        }

    refusals: dict[int | str, Any] = {413: {"description": "The body is too large"}, 503: {"description": "Busy"}}

    @app.post("/predict", response_model=Answer, responses=refusals)
    async def predict(question: Question) -> Response:
        """Returns a record for each text."""
        require_ready()
        rows = [each.model_dump() if isinstance(each, Text) else {"text": each} for each in question.texts]
        try:
            records = [
                record_of(row, "text", str(at if row.get("id") is None else row["id"]), extractor.task, f"Text {at}")
                for at, row in enumerate(rows, 1)
            ]
            answers = await queue.ask(records, (question.rule, question.threshold))
        except CfieError as error:
            raise HTTPException(422, str(error)) from None
        except Exception as error:  # Its message may quote a text.
            place = traceback.extract_tb(error.__traceback__)[-1]
            warn(f"A request failed with {type(error).__name__} in {place.filename}, line {place.lineno}.")
            raise HTTPException(500, "The model failed on this request.") from None
        return Response(json_line({"records": [each.to_json() for each in answers]}), media_type="application/json")

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        faults = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()[:10]]
        return Response(json_line({"detail": faults}), 422, media_type="application/json")

    return app


class _Limits:
    """Refuses a request before its body is read, if too many are open or it is too large."""

    def __init__(self, app: ASGIApp, max_body: int, max_queue: int) -> None:
        self._app, self._max_body, self._places = app, max_body, max_queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        too_large, size = f"A body may have up to {self._max_body:,} bytes. Send fewer texts at once.", 0
        if int(Request(scope).headers.get("content-length", 0)) > self._max_body:
            return await JSONResponse({"detail": too_large}, 413)(scope, receive, send)
        if not self._places:
            return await JSONResponse({"detail": "The queue is full."}, 503, {"Retry-After": "1"})(scope, receive, send)

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self._max_body:
                raise HTTPException(413, too_large)
            return message

        self._places -= 1
        try:
            await self._app(scope, counted, send)
        finally:
            self._places += 1
