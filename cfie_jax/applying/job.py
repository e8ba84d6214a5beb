"""Predicting one input into one output, part by part and in flat memory."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cfie_jax.applying.cells import Layout, survey
from cfie_jax.applying.drafts import Draft
from cfie_jax.applying.rows import Cells, Input
from cfie_jax.applying.writers import Writer, writer_for
from cfie_jax.corpus.records import Record
from cfie_jax.inference.reading import in_chunks
from cfie_jax.support.files import digest
from cfie_jax.support.messages import inform, progress
from cfie_jax.tasks.protocol import Task

Predict = Callable[[Iterable[Sequence[Record]]], Iterator[list[Record]]]
"""Yields the predictions for each part."""


@dataclass(frozen=True)
class Job:
    predict: Predict
    task: Task
    part_tokens: int
    """Parts end at the same rows when a job is resumed, so that the same texts share a batch."""
    settings: Any
    """All that decides the predictions, besides the input."""

    def identity(self, given: Input) -> str | None:
        return ((stamps := given.stamps()) and digest([stamps, self.settings, self.part_tokens])) or None

    def to_file(self, given: Input, output: str) -> None:
        writer, layout = self._writer(given, output, counts=given.is_table)
        with Draft(output, self.identity(given)) as draft:
            for content, rows in self._parts(given, writer, layout, draft.rows):
                draft.append(content, rows)
            draft.finish(writer.convert if writer.is_converted else None)

    def to_stream(self, given: Input, name: str, for_terminal: bool) -> Iterator[bytes]:
        """Yields the output as it is made. Nothing is kept to resume from."""
        writer, layout = self._writer(given, name, counts=False, for_terminal=for_terminal)
        return (content for content, _ in self._parts(given, writer, layout, 0))

    def _writer(
        self, given: Input, name: str, counts: bool, for_terminal: bool = False
    ) -> tuple[Writer, Layout | None]:
        kind = writer_for(name)
        layout = survey(given, kind.is_converted) if counts or kind.needs_columns else None
        return kind(self.task, given.is_table, layout and layout.schema, for_terminal), layout

    def _parts(self, given: Input, writer: Writer, layout: Layout | None, done: int) -> Iterator[tuple[bytes, int]]:
        """Yields the bytes that follow those of the first `done` rows, and how many rows each piece has."""
        waiting, started, words, rows = deque[Cells](), time.monotonic(), 0, done

        def records() -> Iterator[Record]:
            for record, cells in itertools.islice(given.rows(), done, None):
                waiting.append(cells)
                yield record

        with progress("predicting", layout and layout.rows, " rows", initial=done, leave=False) as bar:
            for part in self.predict(in_chunks(records(), self.part_tokens)):
                content = writer.part([waiting.popleft() for _ in part], part, not rows)
                yield content if rows else writer.opening() + content, len(part)
                rows, words = rows + len(part), words + sum(len(record.tokens) for record in part)
                bar.set_postfix_str(f"{words / (time.monotonic() - started):,.0f} words/s", refresh=False)
                bar.update(len(part))
        yield (b"" if rows else writer.opening()) + writer.closing(), 0
        if (seconds := time.monotonic() - started) > 5:
            inform(f"Predicted {rows - done:,} row(s) of {given.path} at {words / seconds:,.0f} words a second.")
