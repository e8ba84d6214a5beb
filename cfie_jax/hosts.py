"""Several hosts that run one command in step: joining them, and what they tell each other.

Every host must make the same calls in the same order. With one host, each function does the obvious thing.
"""

import os
import pickle
import time
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from cfie_jax.environment import heartbeat_seconds
from cfie_jax.messages import CfieError, some

T = TypeVar("T")

VISIBLE_SECONDS = 5
"""How long a file may take to show on another host."""


class SharedError(CfieError):
    """An error that every host raises, so that they can still part in good order."""


def join(coordinator: str | None, processes: int | None, index: int | None) -> None:
    """Starts `jax.distributed`. Only without a coordinator may JAX ask the pod or Slurm for the details."""
    jax.config.update("jax_enable_preemption_service", False)  # Its handler would swallow SIGTERM outside training.
    options: dict[str, Any] = {"heartbeat_timeout_seconds": heartbeat_seconds()}
    if coordinator is not None:
        options["cluster_detection_method"] = "deactivate"
        if coordinator.startswith(("127.", "localhost:", "[::1]:")):
            options["coordinator_bind_address"] = coordinator
    else:
        options["cluster_detection_method"] = "slurm" if "SLURM_STEP_NODELIST" in os.environ else None
    jax.distributed.initialize(coordinator, processes, index, **options)
    counts = gathered(jax.local_device_count())
    if len(set(counts)) > 1:
        raise SharedError(f"Every host must have as many devices as the others, and they have {some(counts, 16)}.")


def count() -> int:
    return jax.process_count() if jax.distributed.is_initialized() else 1


def index() -> int:
    return jax.process_index() if jax.distributed.is_initialized() else 0


def leads() -> bool:
    return index() == 0


def gathered(value: T) -> list[T]:
    """Every host's value, on every host. The values travel pickled between the processes of one job."""
    if count() == 1:
        return [value]
    content = pickle.dumps(value)
    sizes = multihost_utils.process_allgather(np.int32(len(content)))
    rows = multihost_utils.process_allgather(_words(content, int(sizes.max())))
    return [pickle.loads(row.tobytes()[:size]) for row, size in zip(rows, sizes, strict=True)]


def from_leader(work: Callable[[], T]) -> T:
    """The first host does the work while the others wait. All get its result, or its error."""
    if count() == 1:
        return work()
    content = b""
    if leads():
        try:
            content = pickle.dumps((work(), None))
        except (CfieError, OSError) as error:
            content = pickle.dumps((None, str(error)))
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(content))))
    result, message = pickle.loads(np.asarray(multihost_utils.broadcast_one_to_all(_words(content, size))).tobytes())
    if message is not None:
        raise SharedError(message)
    return result


def _words(content: bytes, size: int) -> np.ndarray:
    """Padded to a power of two, so that few programs are compiled."""
    return np.frombuffer(content.ljust(1 << max(8, size.bit_length()), b"\0"), np.int32)


def check_shared(folder: epath.Path) -> None:
    """Refuses a workdir that is not one and the same for every host."""
    if count() == 1:
        return

    def leave_mark() -> str:
        folder.mkdir(parents=True, exist_ok=True)
        mark = folder / f".host-check-{uuid.uuid4().hex}"
        mark.write_bytes(b"")
        return mark.name

    mark, deadline = folder / from_leader(leave_mark), time.monotonic() + VISIBLE_SECONDS
    while not mark.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    blind = [host for host, sees in enumerate(gathered(mark.exists())) if not sees]
    from_leader(mark.unlink)
    if blind:
        raise SharedError(
            f"The hosts do not share the workdir {folder}: host {some(blind)} cannot see what host 0 writes there. "
            "Give all of them one folder on a shared disk, or a gs:// address."
        )
