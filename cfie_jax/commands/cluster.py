"""Running the command line on several hosts: detecting and joining them, and exiting without a hang."""

import argparse
import contextlib
import logging
import os
import re
import sys
from collections.abc import Iterator

from cfie_jax.support.environment import in_slurm_step
from cfie_jax.support.messages import CfieError, Stopped, logger, print_error

_LOST_CONTACT = re.compile(r"gloo|nccl|connection (reset|closed|refused)|coordination|heartbeat|barrier", re.IGNORECASE)
_POD_PORT = 8482
"""Where JAX itself puts the coordinator of a pod."""


def _is_slurm_task() -> bool:
    return in_slurm_step() and "SLURM_PROCID" in os.environ


def process_id_and_count(flags: argparse.Namespace) -> tuple[int, int]:
    """Returns this host's number and the count of hosts: from the flags, or else Slurm's or a pod's variables."""
    if flags.num_processes is not None or flags.process_id is not None:
        if flags.num_processes is None or flags.process_id is None or not 0 <= flags.process_id < flags.num_processes:
            raise CfieError("Give both --num_processes N and --process_id I, with I from 0 to N - 1.")
        return flags.process_id, flags.num_processes
    if flags.coordinator:
        raise CfieError("--coordinator needs --num_processes and --process_id.")
    env = os.environ
    if _is_slurm_task():
        return int(env["SLURM_PROCID"]), int(env.get("SLURM_STEP_NUM_TASKS", env.get("SLURM_NTASKS", 1)))
    if "TPU_WORKER_ID" in env and env.get("TPU_WORKER_HOSTNAMES"):
        size = len(env["TPU_WORKER_HOSTNAMES"].split(","))
        slice_id, slices = int(env.get("MEGASCALE_SLICE_ID") or 0), int(env.get("MEGASCALE_NUM_SLICES") or 1)
        return slice_id * size + int(env["TPU_WORKER_ID"]), slices * size
    return 0, 1


def coordinator_of(flags: argparse.Namespace) -> str | None:
    """Returns host 0's address, from the flags or a pod's variables. Under Slurm it is None: JAX works it out."""
    if flags.num_processes is not None:
        if not re.fullmatch(r".+:\d{1,5}", flags.coordinator or ""):
            raise CfieError("Several processes need --coordinator HOST:PORT, which is the address of process 0.")
        return flags.coordinator
    env = os.environ
    if address := env.get("JAX_COORDINATOR_ADDRESS"):
        return address
    if _is_slurm_task():
        return None
    first = re.split("[,:]", env.get("MEGASCALE_COORDINATOR_ADDRESS") or env["TPU_WORKER_HOSTNAMES"])[0]
    return f"{first}:{env.get('JAX_COORDINATOR_PORT') or _POD_PORT}"


@contextlib.contextmanager
def distributed(flags: argparse.Namespace) -> Iterator[None]:
    """Joins the other hosts, if there are any. Only host 0 prints results and progress."""
    number, count = process_id_and_count(flags)
    if count == 1:
        yield
        return
    coordinator = coordinator_of(flags)
    from cfie_jax.devices import hosts

    # The collectives' libraries write to stdout, where they would spoil the results.
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    try:
        hosts.join(coordinator, count, number)
        if not hosts.is_leader():
            sys.stdout = open(os.devnull, "w")  # noqa: SIM115  It lasts as long as the process.
            logger.setLevel(logging.ERROR)
        yield
    except (hosts.SharedError, Stopped):
        raise
    except BaseException as error:
        # A usual exit would wait at a barrier that the other hosts never reach. They notice this one instead.
        if isinstance(error, CfieError | OSError):
            print_error(error)
        elif _LOST_CONTACT.search(str(error)):
            reason = str(error).strip().partition("\n")[0][:200]
            print(f"error: Contact with another host was lost ({reason}).", file=sys.stderr)
            print("Run the same command on every host to resume.", file=sys.stderr)
        else:
            sys.excepthook(type(error), error, error.__traceback__)
        sys.stderr.flush()
        os._exit(2 if isinstance(error, CfieError | OSError) else 1)
