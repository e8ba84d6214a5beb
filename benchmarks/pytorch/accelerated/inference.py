"""Inference to spans, by the rule `plain`."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from torch import Tensor

from benchmarks.pytorch.accelerated.compiling import region
from benchmarks.pytorch.accelerated.decoding import Decoder, spans_of
from benchmarks.pytorch.accelerated.models import Model, make_model, round_operands
from benchmarks.pytorch.accelerated.running import Launcher
from benchmarks.pytorch.accelerated.setup import setup_named
from cfie_jax.batching.batches import Batch
from cfie_jax.config.schema import Config
from cfie_jax.pretrained.encoders import BertSpec

Found = tuple[np.ndarray, np.ndarray]
"""A batch's spans, as rows of sentence, start, exclusive end and label, in that order; and their confidences."""

_AHEAD = 4
"""The batches that are queued on the device while the host reads an earlier one's spans."""


def inference_job(
    setup: str,
    config: Config,
    bert: BertSpec | None,
    weights: Mapping[str, np.ndarray],
    vectors: np.ndarray,
    batches: Callable[[], Iterable[Batch]],
    device: torch.device,
    half: bool,
) -> Callable[[], list[Found]]:
    """A job that returns the spans of each one-shard batch. Its first call may compile and capture."""
    chosen, heads = setup_named(setup, device), config.model.heads
    model = make_model(config.model, bert, weights, vectors, chosen).to(device).eval().requires_grad_(False)
    if half:
        round_operands(model)
    # The sum of the heads is one product.
    kernel = torch.cat([model.own[f"heads/{name}/kernel"] for name in heads])
    bias = torch.tensor(np.sum([weights[f"heads/{name}/bias"] for name in heads], axis=0), device=device)
    joined, decode = region(_joined_nodes, chosen.compiled), Decoder(bias, chosen.compiled)

    def step(batch: Batch) -> Tensor:
        return decode(_product_in_f32(joined(model, model.encode(batch), batch), kernel), batch.lengths)

    launch = Launcher(step, model.fields, chosen, device)
    # A capture in inference mode would leave the random generator with tensors that no training capture may change.
    mode = torch.no_grad if chosen.captured or chosen.compiled else torch.inference_mode

    def job() -> list[Found]:
        found = []
        queued: deque[Callable[[], Found]] = deque()
        with mode():
            for batch in batches():
                queued.append(_fetch(launch(batch)))
                if len(queued) > _AHEAD:
                    found.append(queued.popleft()())
        return found + [read() for read in queued]

    return job


def _joined_nodes(model: Model, encoded: tuple[Tensor, ...], batch: Batch) -> Tensor:
    nodes = list(model.nodes(encoded, batch).values())
    return torch.cat(nodes, -1) if len(nodes) > 1 else nodes[0]


def _product_in_f32(x: Tensor, kernel: Tensor) -> Tensor:
    """Logits that were rounded to bf16 would often tie. Only CUDA has a product that keeps its f32 sums."""
    if x.is_cuda and x.dtype != torch.float32:
        return torch.mm(x.flatten(0, 1), kernel, out_dtype=torch.float32).unflatten(0, x.shape[:2])
    return x.float() @ kernel.float()


def _fetch(decoded: Tensor) -> Callable[[], Found]:
    """Queues a copy into pinned memory of its own, and returns the function that waits for it and reads it."""
    on_host = torch.empty(decoded.shape, pin_memory=decoded.is_cuda).copy_(decoded, non_blocking=True)
    copied = torch.cuda.current_stream(decoded.device).record_event() if decoded.is_cuda else None

    def read() -> Found:
        if copied is not None:
            copied.synchronize()
        return spans_of(on_host.numpy())

    return read
