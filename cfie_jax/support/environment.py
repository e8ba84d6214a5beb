"""The environment variables that the package reads."""

import os
import re
from pathlib import Path

import platformdirs

from cfie_jax.support.messages import CfieError


def cache_folder() -> Path:
    """Returns `CFIE_CACHE`, the folder for parses, vectors, pipelines, encoders, their output and compiled programs."""
    folder = os.environ.get("CFIE_CACHE") or platformdirs.user_cache_dir("cfie_jax")
    return Path(folder).expanduser().absolute()


def data_root() -> Path:
    """Returns `CFIE_DATA`, which has a folder for each public corpus."""
    return Path(os.environ.get("CFIE_DATA") or cache_folder() / "data").expanduser()


def offline() -> bool:
    """Returns whether `CFIE_OFFLINE` forbids downloads. The model hub and conda clients are exempt."""
    return os.environ.get("CFIE_OFFLINE", "").lower() not in ("", "0", "false", "no")


def heartbeat_seconds() -> int:
    """Returns `CFIE_HEARTBEAT`: how long a host may be silent before the others count it as lost."""
    value = os.environ.get("CFIE_HEARTBEAT", "60")
    if not value.isdecimal() or not int(value):
        raise CfieError(f"CFIE_HEARTBEAT must be a whole number of seconds, not {value!r}.")
    return int(value)


def in_slurm_step() -> bool:
    """Returns whether `srun` started this command in each of its tasks. Under `--pty`, one task has a shell."""
    return "SLURM_STEP_NODELIST" in os.environ and "SLURM_PTY_PORT" not in os.environ


def slurm_task() -> tuple[int, int]:
    """Returns this task's number on its node, and the most tasks that a node has: (0, 1) outside a Slurm step."""
    if not in_slurm_step():
        return 0, 1
    task = int(os.environ.get("SLURM_LOCALID", 0))
    counts = re.findall(r"(?:^|,)(\d+)", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))  # Such as 4(x2),3
    return task, max([task + 1, *map(int, counts)])


def local_gpus(wanted: int = 1) -> list[int]:
    """Returns this process's GPUs, as indices into the visible ones. An empty list means all of them.

    The Slurm tasks of a node get equal shares of its GPUs, or `wanted` each if Slurm does not list them.
    """
    if chosen := os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        if not re.fullmatch(r"\d+(, *\d+)*", chosen):
            raise CfieError(f"JAX_LOCAL_DEVICE_IDS must be numbers parted by commas, not {chosen!r}.")
        return list(map(int, chosen.split(",")))
    task, tasks = slurm_task()
    if tasks == 1 or "SLURM_GPUS_PER_TASK" in os.environ:  # With --gpus-per-task, a task sees only its own.
        return []
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    visible = len(listed.split(",")) if listed else tasks * wanted
    share = max(1, visible // tasks)
    return [(task * share + i) % visible for i in range(share)]
