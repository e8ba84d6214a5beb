"""Training steps: Eq. 2, clipping and fused AdamW."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.pytorch.accelerated.compiling import region
from benchmarks.pytorch.accelerated.models import Model, make_model, real_tokens, round_operands
from benchmarks.pytorch.accelerated.running import Launcher
from benchmarks.pytorch.accelerated.setup import Setup, setup_named
from benchmarks.pytorch.tagger import total
from cfie_jax.batching.batches import Batch
from cfie_jax.config.schema import Config, TrainConfig
from cfie_jax.pretrained.encoders import BertSpec

_FP16_LOSS_SCALE = 256.0
"""Keeps small gradients from vanishing in fp16."""


def training_job(
    setup: str,
    config: Config,
    bert: BertSpec | None,
    weights: Mapping[str, np.ndarray],
    vectors: np.ndarray,
    batches: Callable[[], Iterable[tuple[Batch, np.ndarray]]],
    device: torch.device,
    half: bool,
) -> Callable[[], float]:
    """A job that takes one step on each one-shard batch and its gold tags, waits for them, and returns the last loss.

    Its first call may compile and capture. Each call goes on from the weights that the one before left.
    """
    chosen = setup_named(setup, device)
    model = make_model(config.model, bert, weights, vectors, chosen).to(device).train()
    launch = Launcher(_Step(model, config.train, chosen, half), model.fields, chosen, device)

    def job() -> float:
        loss = None
        for batch, tags in batches():
            loss = launch(batch, tags)
        if loss is None:
            raise ValueError("There is no batch to train on.")
        if not math.isfinite(last := loss.item()):
            raise FloatingPointError(f"PyTorch's loss is {last} in the setup {setup}.")
        return last

    return job


class _Step:
    """The optimiser holds every weight in f32. The model shares those that it does not round, and copies the others."""

    def __init__(self, model: Model, train: TrainConfig, setup: Setup, half: bool) -> None:
        self._model, self._train, self._loss = model, train, region(_loss, setup.compiled)
        self._scale = _FP16_LOSS_SCALE if setup.fp16_lstm else 1.0
        self._weights = list(model.parameters())
        self._masters = [each.data for each in self._weights]
        if half:
            round_operands(model)
        self._rounded = [at for at, each in enumerate(self._weights) if each.dtype != torch.float32]
        self._widened = {at: torch.zeros_like(self._masters[at]) for at in self._rounded}
        self._optimiser = torch.optim.AdamW(
            self._masters, train.learning_rate, weight_decay=train.weight_decay, fused=True, capturable=setup.captured
        )

    def __call__(self, batch: Batch, tags: Tensor) -> Tensor:
        loss = self._loss(self._model, self._train.branch_weight, self._model.encode(batch), batch, tags)
        gradients = torch.autograd.grad(loss, self._weights, torch.full_like(loss, self._scale))
        self._update([each.contiguous() for each in gradients])
        return loss.detach()

    @torch.no_grad()
    def _update(self, gradients: list[Tensor]) -> None:
        _copy(list(self._widened.values()), [gradients[at] for at in self._rounded])
        gradients = [self._widened.get(at, each) for at, each in enumerate(gradients)]
        for master, gradient in zip(self._masters, gradients, strict=True):
            master.grad = gradient
        # The fused kernel divides the gradients by `grad_scale`, as it does for `GradScaler`. That clips them too.
        divisor = (nn.utils.get_total_norm(gradients) / self._train.clip).clamp(min=self._scale)
        vars(self._optimiser).update(grad_scale=divisor, found_inf=None)
        self._optimiser.step()
        self._optimiser.zero_grad()
        _copy([self._weights[at] for at in self._rounded], [self._masters[at] for at in self._rounded])


def _copy(targets: list, sources: list[Tensor]) -> None:
    """Many copies, with their change of type, in a few kernels."""
    if targets:
        torch._foreach_copy_(targets, sources)


def _loss(model: Model, branch_weight: float, encoded: tuple[Tensor, ...], batch: Batch, tags: Tensor) -> Tensor:
    nodes, real, gold = model.nodes(encoded, batch), real_tokens(batch).flatten(), tags.T.flatten()
    branches = {name: model._linear(f"heads/{name}", node.flatten(0, 1)).float() for name, node in nodes.items()}
    gold = gold * real
    losses = functional.cross_entropy(total(branches), gold, reduction="none")
    for logits in branches.values() if branch_weight else ():
        losses = losses + branch_weight * functional.cross_entropy(logits, gold, reduction="none")
    return (losses * real).sum() / real.sum()
