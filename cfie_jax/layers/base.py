"""The base class of the layers that compute differently on a CPU and on an accelerator."""

from flax import nnx

from cfie_jax.devices.hardware import CPU, HardwareOptions


class Layer(nnx.Module):
    """A module whose `hardware` chooses how it computes, never what its weights are. `use_hardware` sets it."""

    hardware: HardwareOptions = CPU


def use_hardware(model: nnx.Module, hardware: HardwareOptions) -> None:
    for _, module in nnx.iter_modules(model):
        if isinstance(module, Layer):
            module.hardware = hardware
