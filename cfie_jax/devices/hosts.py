"""Multi-host runs: joining the hosts that run one command, and exchanging Python values between them.

Every host must make the same calls in the same order. With one host, nothing is exchanged.

A host has a `number`, which the user gave it, and an `index`, which is its devices' place in the mesh. On a TPU the
two differ, as the wiring decides the place. Host number 0 is the leader. Rows and gathered values are ordered by index.
"""

import pickle
import time
import uuid
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from cfie_jax.support.environment import heartbeat_seconds, local_gpus
from cfie_jax.support.messages import CfieError, some

T = TypeVar("T")

VISIBLE_SECONDS = 5
"""How long a new file may take to become visible on another host."""
_joined_as: list[int] = []
"""The number that `join` was given."""


class SharedError(CfieError):
    """An error that every host raises, so that they can still shut down together."""


def join(coordinator: str | None, processes: int, own_number: int) -> None:
    """Starts `jax.distributed`. Without a coordinator, JAX takes the first node from Slurm's variables.

    JAX's other ways of finding hosts stay off, since they ask a metadata server.
    """
    jax.config.update("jax_enable_preemption_service", False)  # Its handler would swallow SIGTERM outside training.
    on_loopback = (coordinator or "").startswith(("127.", "localhost:", "[::1]:"))
    jax.distributed.initialize(
        coordinator,
        processes,
        own_number,
        local_device_ids=local_gpus(),  # An empty list means all. With None, a Slurm task would get just one.
        cluster_detection_method="deactivate" if coordinator else "slurm",
        coordinator_bind_address=coordinator if on_loopback else None,
        heartbeat_timeout_seconds=heartbeat_seconds(),
    )
    _joined_as[:] = [own_number]
    counts = list(Counter(device.process_index for device in jax.devices()).values())
    if len(counts) != processes:
        raise SharedError(f"{processes} processes were started, but the devices belong to {len(counts)} host(s).")
    if len(set(counts)) > 1:
        raise SharedError(f"Every host must have as many devices as the others, and they have {some(counts, 16)}.")
    all_gather(None)  # The first exchange opens the connections, which needs all hosts there at about the same time.


def count() -> int:
    """Returns the number of hosts. This starts JAX's backend, which on a TPU pod spans all hosts even if not joined."""
    total = jax.process_count()
    if total > 1 and not jax.distributed.is_initialized():
        raise CfieError(
            f"This is one of {total} hosts of a pod, and they have not been joined. Give each the same command with "
            f"--coordinator HOST_0:PORT --num_processes {total} --process_id I, as tools/launch_pod does. "
            "From Python, call jax.distributed.initialize first. For compare, give --num_processes and --process_id."
        )
    return total


def index() -> int:
    """Returns the place of this host's devices in the mesh, and of its rows in a batch. The leader's may not be 0."""
    return jax.process_index() if count() > 1 else 0


def number() -> int:
    """Returns this host's `--process_id`, or its `index` if the user's own code has joined the hosts."""
    return _joined_as[0] if _joined_as else index()


def is_leader() -> bool:
    return number() == 0


def all_gather(value: T) -> list[T]:
    """Returns every host's value on every host, ordered by `index`. Values are pickled, and stay within the job."""
    if count() == 1:
        return [value]
    content = pickle.dumps((index(), value))
    sizes = multihost_utils.process_allgather(np.int32(len(content)))
    rows = multihost_utils.process_allgather(_as_int32(content, int(sizes.max())))
    by_index = dict(pickle.loads(row.tobytes()) for row in rows)
    return [by_index[host] for host in range(count())]


def from_leader(work: Callable[[], T]) -> T:
    """Runs `work` on the leader while the others wait. Every host returns its result, or raises its error."""
    if count() == 1:
        return work()
    content = b""
    if is_leader():
        try:
            content = pickle.dumps((work(), None))
        except (CfieError, OSError) as error:
            content = pickle.dumps((None, str(error)))
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(content)), is_source=is_leader()))
    packed = multihost_utils.broadcast_one_to_all(_as_int32(content, size), is_source=is_leader())
    result, message = pickle.loads(np.asarray(packed).tobytes())
    if message is not None:
        raise SharedError(message)
    return result


def _as_int32(content: bytes, size: int) -> np.ndarray:
    """Packs bytes into an array, padded to a power of two above `size` so that few programs are compiled."""
    return np.frombuffer(content.ljust(1 << max(8, size.bit_length()), b"\0"), np.int32)


def check_shared(folder: epath.Path) -> None:
    """Raises a SharedError unless every host sees the same folder at this path."""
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
    blind = sorted(host for host, sees in all_gather((number(), mark.exists())) if not sees)
    from_leader(mark.unlink)
    if blind:
        raise SharedError(
            f"The hosts do not share the workdir {folder}: host {some(blind)} cannot see what host 0 writes there. "
            "Give all of them one folder on a shared disk, or a gs:// address."
        )
