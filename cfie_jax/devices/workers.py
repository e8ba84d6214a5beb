"""Independent runs in parallel on one host, with a process for each device."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from cfie_jax.devices.allocator import keep_freed_memory, may_have_accelerator
from cfie_jax.devices.forks import share_gpu
from cfie_jax.support.environment import local_gpus, slurm_task
from cfie_jax.support.messages import CfieError, logger

_FIRST_TPU_PORT = 8476


def device_variables(worker: int, workers: int = 1, gpus: int = 0) -> dict[str, str]:
    """Returns the environment variables that give a worker one GPU, or one TPU chip detached from its pod.

    Under Slurm, the workers of a node's other tasks get other devices. Where there are more workers than the
    host's `gpus`, they share them, and none claims memory ahead.
    """
    task_gpus = local_gpus(workers)
    gpu = task_gpus[worker % len(task_gpus)] if task_gpus else worker
    visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",") if "CUDA_VISIBLE_DEVICES" in os.environ else None
    visible = visible or list(map(str, range(gpus)))
    are_shared = 0 < min(len(task_gpus) or len(visible), len(visible) or workers) < workers
    chip = slurm_task()[0] * workers + worker
    port = str(_FIRST_TPU_PORT + chip)
    return {
        "CUDA_VISIBLE_DEVICES": visible[gpu % len(visible)] if visible else str(gpu),
        "TPU_VISIBLE_CHIPS": str(chip),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_ADDRESSES": f"localhost:{port}",
        "TPU_PROCESS_PORT": port,
        "CLOUD_TPU_TASK_ID": "0",
    } | ({"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if are_shared else {})


def run_in_workers(work: Callable[[Any], object], jobs: Sequence[Any], workers: int) -> None:
    """Runs `work` on every job in a process pool. A failed job does not stop the others; its error comes at the end."""
    context = multiprocessing.get_context("spawn")
    platform, gpus = "", 0
    if may_have_accelerator():
        with ProcessPoolExecutor(1, context) as probe:
            platform, gpus = probe.submit(_accelerators).result()
    numbers = context.SimpleQueue()
    for worker in range(workers):  # With its platform named, one that gets no device fails, and does not take a CPU.
        numbers.put(
            (worker, device_variables(worker, workers, gpus) | ({"JAX_PLATFORMS": platform} if platform else {}))
        )
    with ProcessPoolExecutor(workers, context, _become_worker, (numbers, workers, logger.level)) as pool:
        try:
            for future in [pool.submit(work, job) for job in jobs]:
                future.result()
        except BrokenProcessPool as error:
            raise CfieError("A worker was killed, perhaps for memory. Run the same command to go on.") from error
        except RuntimeError as error:
            if "Unable to initialize backend" not in str(error):
                raise
            raise CfieError(f"A worker got no device. Give fewer --workers. ({str(error)[:200]})") from error
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            raise


def _accelerators() -> tuple[str, int]:
    """Returns this host's value for `JAX_PLATFORMS`, and its number of GPUs. It needs a process of its own."""
    os.environ.update({name: value for name, value in device_variables(0).items() if "CUDA" not in name})
    share_gpu()
    import jax

    if (platform := jax.default_backend()) != "gpu":
        return "tpu,cpu" if platform == "tpu" else "cpu", 0
    return os.environ.get("JAX_PLATFORMS") or "cuda,cpu", jax.local_device_count()


def _become_worker(numbers: Any, workers: int, level: int) -> None:
    worker, variables = numbers.get()
    os.environ.update(variables)
    if "jax" in sys.modules and "JAX_PLATFORMS" in variables:  # It read the variable when the main module was imported.
        sys.modules["jax"].config.update("jax_platforms", variables["JAX_PLATFORMS"])
    if hasattr(os, "sched_setaffinity") and len(cores := sorted(os.sched_getaffinity(0))) >= workers:
        os.sched_setaffinity(0, cores[worker::workers])
    keep_freed_memory()
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(level)
    logger.propagate = False
