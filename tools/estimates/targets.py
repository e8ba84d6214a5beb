"""Devices that XLA can compile for though they are absent: H100s and TPU slices.

Their compilers are installed once, each into a folder of its own where JAX does not find it otherwise.
"""

import os
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from cfie_jax.support.environment import cache_folder
from cfie_jax.support.messages import CfieError

_TPU_VARIABLES = {
    "TPU_SKIP_MDS_QUERY": "1",  # With these three, libtpu asks no metadata server.
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}
_H100 = {
    "cuda_compute_capability": "{ major: 9 }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 << 20,
    "shared_memory_per_core": 228 << 10,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "registers_per_core_limit": 1 << 16,
    "registers_per_block_limit": 1 << 16,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": (1 << 31) - 1,
    "block_dim_limit_y": (1 << 16) - 1,
    "block_dim_limit_z": (1 << 16) - 1,
}
"""The card, as the fields of XLA's GpuDeviceInfoProto."""


class Chip(NamedTuple):
    """Nominal figures: bfloat16 FLOP/s, memory, and the bytes a second of the memory and of one link."""

    flops: float
    memory: float
    bandwidth: float
    link: float


CHIPS = {
    "h100": Chip(989e12, 80e9, 3350e9, 450e9),
    "v4": Chip(275e12, 32e9, 1200e9, 45e9),
    "v5e": Chip(197e12, 16e9, 819e9, 45e9),
    "v5p": Chip(459e12, 95e9, 2765e9, 90e9),
    "v6e": Chip(918e12, 32e9, 1640e9, 90e9),
}


def chip_of(topology: str) -> Chip:
    if not re.fullmatch(rf"h100(:[1-8])?|({'|'.join(list(CHIPS)[1:])}):\w+", topology):
        raise CfieError(
            f"--topology is {topology!r}. Write it as h100:8, v5e:2x2 or v4:2x2x1, with one of {', '.join(CHIPS)}."
        )
    return CHIPS[topology.partition(":")[0]]


def compiler_folder(topology: str) -> Path:
    """Returns the folder of the compiler that fits this JAX, and installs it there if need be."""
    name, wanted = "cuda", [f"jax-cuda12-{part}=={metadata.version('jaxlib')}" for part in ("pjrt", "plugin")]
    wanted.append("nvidia-cuda-nvcc-cu12==12.9.*")
    if not topology.startswith("h100"):
        name = "libtpu"
        wanted = [next(each for each in metadata.requires("jax") or () if each.startswith(name)).partition(";")[0]]
    folder = cache_folder() / name / f"jax-{metadata.version('jax')}"
    if not folder.exists():
        print(f"Installing {', '.join(wanted)} into {folder}", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", f"{draft}/new"]
            if subprocess.run([*command, *wanted], stdout=sys.stderr).returncode:
                raise CfieError(f"pip could not install {wanted[0]}. It needs Linux, and an index that has it.")
            Path(draft, "new").rename(folder)
    return folder


def absent_devices(topology: str) -> list[Any]:
    """Returns devices to compile for. Whatever runs in this process runs on the CPU."""
    chip_of(topology)
    folder, (kind, _, size) = compiler_folder(topology), topology.partition(":")
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_COMPILATION_CACHE="false")  # These programs cannot run.
    if kind == "h100":
        sys.path.append(str(folder))
        return _h100s(int(size or 1))
    os.environ.update(_TPU_VARIABLES, TPU_LIBRARY_PATH=str(folder / "libtpu" / "libtpu.so"))
    os.environ.setdefault("TPU_LOG_DIR", "disabled")
    from jax.experimental import topologies

    try:
        return topologies.get_topology_desc(topology, "tpu").devices
    except RuntimeError as error:
        raise CfieError(f"libtpu has no topology {topology}: {error}") from error


def _h100s(count: int) -> list[Any]:
    """JAX's public function asks for a real card first, so this calls what lies beneath it."""
    import jax
    from jax._src import xla_bridge

    jax.devices()  # It registers the plugin.
    card = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = (
        f'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" gpu_device_info {{ {card} }} '
        "runtime_version { major: 12 minor: 9 } dnn_version_info { major: 9 minor: 10 }"
    )
    make: Any = xla_bridge._topology_factories["cuda"]
    return make("", target_config=target, topology=f"1x1x{count}")._make_compile_only_devices()
