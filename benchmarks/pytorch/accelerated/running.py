"""Running a step on a host's batch: one copy to the device, and then the step's kernels or its CUDA graph."""

import gc
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.pytorch.accelerated.setup import Setup
from benchmarks.pytorch.tagger import trimmed
from cfie_jax.batching.batches import Batch

Shapes = tuple[tuple[int, ...], ...]


class Launcher:
    """Calls `step` with a batch on the device, and after it any further [rows, width] arrays.

    A result is valid only until the next call, since the graphs share their memory. To keep it, queue a copy on the
    current stream before that call. Whatever else outlives a step must have been allocated outside its graph.
    """

    def __init__(self, step: Callable[..., Tensor], fields: Sequence[str], setup: Setup, device: torch.device) -> None:
        self._step, self._fields, self._setup, self._device = step, fields, setup, device
        self._programs: dict[Shapes, tuple[Tensor, Callable[[], Tensor]]] = {}
        if setup.captured:
            self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def __call__(self, batch: Batch, *others: np.ndarray) -> Tensor:
        if not self._setup.fixed:
            batch = trimmed(batch, least=2)  # An axis of size 1 would be compiled for anew.
            others = tuple(each[: batch.tokens.shape[0], : batch.tokens.shape[1]] for each in others)
        arrays = [*(getattr(batch, name) for name in self._fields), *others]
        shapes = tuple(each.shape for each in arrays)
        # PyTorch does not hand out pinned memory again before the copy from it has finished.
        staged = torch.empty(
            sum(each.size for each in arrays), dtype=torch.int32, pin_memory=self._device.type == "cuda"
        )
        np.concatenate([each.ravel() for each in arrays], out=staged.numpy())
        if shapes in self._programs:
            buffer, program = self._programs[shapes]
            buffer.copy_(staged, non_blocking=True)
            return program()
        buffer = staged.to(self._device, non_blocking=True)
        program = partial(_on_buffer, self._step, self._fields, shapes, buffer)
        result = self._warm_up(program) if self._setup.captured else program()
        if self._setup.fixed:
            self._programs[shapes] = buffer, self._captured(program) if self._setup.captured else program
        return result

    def _warm_up(self, program: Callable[[], Tensor]) -> Tensor:
        """A shape's first step runs on the capture's stream. It compiles, and allocates the optimiser's state."""
        current = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            result = program()
        current.wait_stream(self._stream)
        return result

    def _captured(self, program: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Capturing runs nothing, so no batch is trained on twice. Other threads may use the device meanwhile."""
        graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # Freeing an earlier job's graphs would spoil the capture.
        try:
            with torch.cuda.graph(graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"):
                result = program()
        finally:
            if collects:
                gc.enable()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay


def _on_buffer(step: Callable[..., Tensor], fields: Sequence[str], shapes: Shapes, buffer: Tensor) -> Tensor:
    parts = buffer.split([math.prod(shape) for shape in shapes])
    tensors = [part.view(shape).long() for part, shape in zip(parts, shapes, strict=True)]
    given = dict(zip(fields, tensors, strict=False))
    return step(Batch(*map(given.get, Batch._fields)), *tensors[len(fields) :])
