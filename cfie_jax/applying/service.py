"""The web service of `cfie serve`. Nothing that it logs holds a text."""

import asyncio
import contextlib
import traceback
from collections.abc import AsyncIterator, Callable
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cfie_jax.applying.queueing import RequestQueue
from cfie_jax.corpus.records import json_line
from cfie_jax.inference.extractor import Extractor
from cfie_jax.inference.frames import record_of
from cfie_jax.support.messages import CfieError, inform, warn
from cfie_jax.version import __version__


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
