"""Orbax checkpoints: `latest` to resume from, and `best` for the weights that scored highest on dev."""

import logging
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from cfie_jax.files import check_format
from cfie_jax.messages import CfieError

FORMAT = 1


class Checkpoint:
    """One folder that keeps one tree of arrays. The old one stays until the new one is complete."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    @property
    def step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, tree: Any, **notes: Any) -> None:
        items = {
            "arrays": ocp.args.StandardSave(_by_name(tree)),
            "notes": ocp.args.JsonSave({"format": FORMAT} | notes),
        }
        logging.getLogger("absl").addFilter(_without_traceback)
        try:
            self._manager.save(step, args=ocp.args.Composite(**items), force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            reason = str(error).strip().partition("\n")[0][:300]
            raise CfieError(
                f"A checkpoint cannot be written in {self._folder}: {reason}. The last one is whole. "
                "If the disk is full, make room and run the same command again."
            ) from error
        finally:
            logging.getLogger("absl").removeFilter(_without_traceback)

    def notes(self) -> dict[str, Any]:
        notes = self._manager.restore(self.step, args=ocp.args.Composite(notes=ocp.args.JsonRestore()))["notes"]
        check_format(notes, FORMAT, self._folder)
        return notes

    def restore(self, like: Any) -> Any:
        """The stored tree, on the devices that `like` is on, whichever ones it was saved from."""
        self.notes()
        target = {
            name: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=leaf.sharding)
            for name, leaf in _by_name(like).items()
        }
        found = self._manager.restore(self.step, args=ocp.args.Composite(arrays=ocp.args.StandardRestore(target)))
        return jax.tree.unflatten(jax.tree.structure(like), [found["arrays"][name] for name in target])

    def close(self) -> None:
        self._manager.close()


def _without_traceback(record: logging.LogRecord) -> bool:
    """Orbax logs an error in full before it raises it, and we report it once."""
    return not record.exc_info


def _by_name(tree: Any) -> dict[str, Any]:
    """Flat names keep the stored form apart from the classes that hold the arrays."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=".").replace("/", "."): leaf for path, leaf in leaves}
