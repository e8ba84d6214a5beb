"""Orbax checkpoints: `latest` to resume from, and `best` for the weights that scored highest on dev."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from cfie_jax.devices import hosts, timings
from cfie_jax.support.checksums import checksum
from cfie_jax.support.files import check_format, digest
from cfie_jax.support.messages import CfieError

FORMAT = 2
"""2 has a checksum for each array, and one for the notes."""

# Orbax gives this advice for each array that is checked and each large save, and a user can follow none of it.
_ADVICE = ("Global object size logging", "Waiting for previous save")
logging.getLogger("absl").addFilter(lambda record: not str(record.msg).startswith(_ADVICE))


class Checkpoint:
    """A folder of checkpoints, which are written in the background. It keeps the last two, in case of damage."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder
        # A model's members save the same step at once, so each folder needs its own barriers between the hosts.
        barriers = ocp.options.MultiprocessingOptions(barrier_sync_key_prefix=digest(folder.parts[-4:])[:16])
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, cleanup_tmp_directories=True, multiprocessing_options=barriers
        )
        with self._reporting_errors():
            self._manager = ocp.CheckpointManager(folder, options=options)
        logging.getLogger("absl").addFilter(self._without_traceback)

    @property
    def step(self) -> int | None:
        return self._manager.latest_step()

    @property
    def writing(self) -> bool:
        return self._manager.is_saving_in_progress()

    def save(self, step: int, tree: Any, **notes: Any) -> None:
        """Returns once the arrays, which must be replicated, are on the host."""
        if hosts.count() == 1:  # Or Orbax would compile a program for each array, to slice it among devices.
            tree = jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)
        arrays = _by_name(tree)
        on_host = jax.device_get({name: leaf.addressable_data(0) for name, leaf in arrays.items()})
        notes = {"format": FORMAT, **notes, "checksums": _checksums(on_host)}
        items = {
            "arrays": ocp.args.StandardSave(arrays),
            "notes": ocp.args.JsonSave(notes | {"sha256": digest(notes)}),
        }
        timings.count_transfer(tree)
        with self._reporting_errors():
            self._manager.save(step, args=ocp.args.Composite(**items), force=True)

    def wait(self) -> None:
        """Returns once the checkpoint is whole."""
        with self._reporting_errors():
            self._manager.wait_until_finished()

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            reason = str(error).strip().partition("\n")[0][:300]
            raise CfieError(
                f"A checkpoint cannot be written in {self._folder}: {reason}. The last one is whole. "
                "If the disk is full, make room and run the same command again."
            ) from error

    def _without_traceback(self, record: logging.LogRecord) -> bool:
        """Orbax logs an error in full before it raises it, and we report it once."""
        return not record.exc_info

    def notes(self) -> dict[str, Any]:
        notes = self._manager.restore(self.step, args=ocp.args.Composite(notes=ocp.args.JsonRestore()))["notes"]
        check_format(notes, FORMAT, self._folder)
        return notes

    def restore(self, like: Any) -> Any:
        """Returns the stored tree, placed as `like` is, whichever devices it was saved from."""
        self.notes()
        target = {
            name: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=leaf.sharding)
            for name, leaf in _by_name(like).items()
        }
        restored = self._manager.restore(self.step, args=ocp.args.Composite(arrays=ocp.args.StandardRestore(target)))
        return jax.tree.unflatten(jax.tree.structure(like), [restored["arrays"][name] for name in target])

    def close(self) -> None:
        try:
            with self._reporting_errors():
                self._manager.close()
        finally:
            logging.getLogger("absl").removeFilter(self._without_traceback)


def is_whole(step: epath.Path) -> bool:
    """Reads a checkpoint on this host alone, and compares it with its checksums. A damaged one may raise anything."""
    alone = ocp.options.MultiprocessingOptions(primary_host=None, active_processes={jax.process_index()})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    ocp.metadata.get_step_metadata(step)
    notes = ocp.JsonCheckpointHandler(multiprocessing_options=alone).restore(step / "notes")
    if ("sha256" in notes or notes["format"] != 1) and notes.pop("sha256") != digest(notes):
        return False
    check_format(notes, FORMAT, step)
    for name in notes.get("checksums") or handler.metadata(step / "arrays").tree:
        # One at a time: after a fault, Orbax would leave other reads going, which end in tracebacks.
        one = ocp.args.PyTreeRestore({name: 0}, {name: ocp.RestoreArgs(np.ndarray)}, partial_restore=True)
        found = _checksums(handler.restore(step / "arrays", args=one))
        if not found.items() <= notes.get("checksums", found).items():
            return False
    return True


def _checksums(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    def of_array(array: np.ndarray) -> str:
        return checksum(f"{array.dtype}{array.shape}".encode(), np.ascontiguousarray(array).reshape(-1).view(np.uint8))

    with ThreadPoolExecutor(4) as pool:
        return dict(zip(arrays, pool.map(of_array, map(np.asarray, arrays.values())), strict=True))


def _by_name(tree: Any) -> dict[str, Any]:
    """Flattens a tree under dotted names, so that the stored form does not depend on our classes."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "."): leaf for path, leaf in leaves}
