"""The ways of running a step, of which the benchmark keeps the fastest."""

from dataclasses import dataclass, replace

import torch

from cfie_jax.pretrained.encoders import BertSpec

FP16_LSTM = "+fp16_lstm"


@dataclass(frozen=True)
class Setup:
    fixed: bool = False
    """Batches keep their buckets' shapes. Otherwise their filler is cut off."""
    captured: bool = False
    """Each shape's whole step is one CUDA graph."""
    compiled: bool = False
    """`torch.compile` takes everything but cuDNN's LSTM and the optimiser, which are fused already."""
    fp16_lstm: bool = False
    """cuDNN's LSTM runs in fp16, as under autocast. Its bf16 kernels are recent, and may be the slower ones."""


_SETUPS = {
    "eager": Setup(),
    "fixed": Setup(fixed=True),
    "cuda_graph": Setup(fixed=True, captured=True),
    "compiled": Setup(compiled=True),
    "compiled_cuda_graph": Setup(fixed=True, captured=True, compiled=True),
}


def setups(device: torch.device, bert: BertSpec | None = None) -> list[str]:
    """The setups that are worth a trial, with those that compile last. A `bert` has no LSTM, and so fewer.

    A CPU gets the two that start at once: `fixed` is `cuda_graph` without the capture.
    """
    if device.type != "cuda":
        return ["eager", "fixed"]
    endings = ("",) if bert else ("", FP16_LSTM)
    return ["eager", *(name + end for name in ("cuda_graph", "compiled_cuda_graph", "compiled") for end in endings)]


def setup_named(name: str, device: torch.device) -> Setup:
    setup = _SETUPS.get(name.removesuffix(FP16_LSTM))
    if setup is None:
        raise ValueError(f"There is no setup {name}. The setups are {', '.join(_SETUPS)}.")
    if setup.captured and device.type != "cuda":
        raise ValueError(f"The setup {name} needs a CUDA device.")
    return replace(setup, fp16_lstm=name.endswith(FP16_LSTM))
