"""Before a run resumes: moving damaged checkpoints out of its way, so that it goes on from the newest whole ones."""

import re
import shutil
import uuid

import orbax.checkpoint as ocp
from etils import epath

from cfie_jax.support.files import atomic_write, input_path, is_remote, writing
from cfie_jax.support.messages import CfieError, warn
from cfie_jax.training.checkpoints import is_whole
from cfie_jax.training.log import read_log

_NOT_THE_FILES_FAULT = re.compile("PERMISSION_DENIED|UNAUTHENTICATED|UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED")


def set_damage_aside(workdir: epath.Path) -> None:
    """Moves away every checkpoint that is damaged, or that a damaged one makes unusable. Only one host may call it."""
    root = workdir / "checkpoints"
    latest, bad_latest = _whole_and_damaged(root / "latest")
    best, bad_best = _whole_and_damaged(root / "best")
    # Steps after a lost best epoch are taken again, or the run would end with other weights than it should.
    usable = [step for step in latest if all(step < lost for lost in bad_best)]
    if usable and usable != latest and _fault(root / "latest" / str(usable[-1])):
        usable = []
    scored = any("dev" in line and line["step"] <= max(usable, default=0) for line in read_log(workdir))
    if not best and (bad_best or scored):
        usable = []
    leaving = [("latest", step) for step in (*latest, *bad_latest) if step not in usable]
    leaving += [("best", step) for step in bad_best]
    if not leaving:
        return
    aside = root / "set-aside" / uuid.uuid4().hex[:8]
    with writing(aside):
        aside.mkdir(parents=True)
        for name, step in leaving:
            _move(root / name / str(step), aside / f"{name}-{step}")
    faults = "; ".join([*bad_latest.values(), *bad_best.values()]) or f"{root / 'best'} is missing or empty"
    start = f"goes on from step {usable[-1]}" if usable else "starts again"
    warn(f"{faults}. Training {start}. What cannot be used is now in {aside}, which you may delete.")


def _whole_and_damaged(folder: epath.Path) -> tuple[list[int], dict[int, str]]:
    """Returns the steps up to the newest whole one, and what is wrong with each later one."""
    steps, faults = sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else [], {}
    while steps and (fault := _fault(folder / str(steps[-1]))):
        faults[steps.pop()] = fault
    return steps, faults


def _fault(step: epath.Path) -> str | None:
    """Reads all of a checkpoint on this host. Returns what is damaged, or None."""
    try:
        if is_whole(step):
            return None
    except (CfieError, MemoryError):
        raise
    except Exception as error:  # Damaged metadata can raise almost anything.
        reason = str(error)
        unreadable = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
        if unreadable or _NOT_THE_FILES_FAULT.search(reason):
            raise CfieError(
                f"{step} cannot be read ({reason.strip().splitlines()[0][:200]}). Mend that, and run the command again."
            ) from error
    return f"{step} is damaged"


def _move(source: epath.Path, target: epath.Path) -> None:
    """A bucket has no folders to rename, so there each object is copied."""
    if not is_remote(source):
        source.rename(target)
        return
    for file in (each for each in input_path(source).rglob("*") if not each.is_dir()):
        with atomic_write(target / file.relative_to(source)) as copy, file.open("rb") as original:
            shutil.copyfileobj(original, copy)
    source.rmtree()
