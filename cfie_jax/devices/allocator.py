"""Keeping freed memory in the process, which XLA's CPU backend needs to run at full speed.

XLA allocates a step's scratch space anew for every step. glibc hands blocks that large back to the kernel,
so each step would fault all its pages in again. The setting affects the whole process, so the command
line applies it and the Python API does not.
"""

import ctypes
import importlib.util
import os
import platform

_SETTINGS = {"MALLOC_ARENA_MAX": (-8, 1), "MALLOC_MMAP_MAX_": (-4, 0), "MALLOC_TRIM_THRESHOLD_": (-1, -1)}
"""The parameter and value for `mallopt`, by the environment variable that has the same effect."""


def may_have_accelerator() -> bool:
    plugins = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    return plugins and os.environ.get("JAX_PLATFORMS") != "cpu"


def _is_glibc_on_cpu() -> bool:
    return not may_have_accelerator() and platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """Tunes glibc's malloc, except on accelerator hosts or if the user has. Call it before JAX starts its threads."""
    if _is_glibc_on_cpu() and _SETTINGS.keys().isdisjoint(os.environ):
        for parameter, value in _SETTINGS.values():
            ctypes.CDLL(None).mallopt(parameter, value)


def release_freed_memory() -> None:
    """Returns the kept memory to the kernel once. Call it between kinds of work that cannot use each other's blocks."""
    if _is_glibc_on_cpu():
        ctypes.CDLL(None).malloc_trim(0)
