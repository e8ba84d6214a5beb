"""A model for the workers of Ray Data or Spark."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.devices.forks import share_gpu
from cfie_jax.inference.extractor import Extractor, load
from cfie_jax.inference.frames import answer_schema


@dataclass(frozen=True)
class BatchPredictor:
    """Adds `spans` and `relations` to batches of a table. Each worker loads the model once, at its first batch.

    It uses the GPUs that its worker is given, and takes their memory only as it needs it, so workers can share one.

    Attributes:
        model: As for `cfie_jax.load`, at a place that every worker can read. An export needs nothing else.
        text_column: The column of texts, if it is not `text`.
        rule: As for a call of an `Extractor`.
        threshold: Likewise.
        entities: For a relation model, the tagger that finds the spans.

    Example:
        dataset.map_batches(BatchPredictor, fn_constructor_args=["mine"], batch_format="pyarrow")
    """

    model: str
    text_column: str | None = None
    rule: str | None = None
    threshold: float | None = None
    entities: str | None = None

    def __call__(self, batch: Any) -> Any:
        """Takes one batch, as Ray gives it, or an iterator of them, as Spark does."""
        if isinstance(batch, Iterator):
            return map(self, batch)
        return _loaded(self.model, self.entities)(batch, self.rule, self.threshold, text_column=self.text_column)

    @staticmethod
    def schema(given: Any) -> Any:
        """Returns the Arrow schema of the batches that come back for batches of the `given` one."""
        return answer_schema(given)


@functools.lru_cache(maxsize=4)
def _loaded(model: str, entities: str | None) -> Extractor:
    share_gpu()
    keep_freed_memory()
    return load(model, entities)
