"""Damaged checkpoints and logs, and a full disk."""

import contextlib
import errno
import os
import resource
import shutil

import jax
import pytest
from etils import epath

from cfie_jax import CfieError
from cfie_jax.support.files import write_bytes
from cfie_jax.training.checkpoints import Checkpoint, is_whole
from cfie_jax.training.log import Log, read_log
from cfie_jax.training.recovery import set_damage_aside
from tests.builders import flipped_bit, unpacked


@pytest.fixture
def run(tmp_path):
    """A run with `latest` at steps 9 and 15, and `best` at 6 and 12."""
    folder = unpacked("format-1-stopped", tmp_path) / "run"
    for newer, older in (("latest/15", "latest/9"), ("best/12", "best/6")):
        shutil.copytree(folder / "checkpoints" / newer, folder / "checkpoints" / older)
    return folder


def steps(run):
    return [sorted(int(each.name) for each in run.glob(f"checkpoints/{kind}/*")) for kind in ("latest", "best")]


def sizes(run):
    return sorted(each.stat().st_size for each in run.rglob("*") if each.is_file())


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("nothing", [[9, 15], [6, 12]]),
        ("latest/15/arrays/ocdbt.process_0/d/*", [[9], [6, 12]]),
        ("latest/15/arrays/manifest.ocdbt", [[9], [6, 12]]),
        ("latest/15/_CHECKPOINT_METADATA", [[9], [6, 12]]),
        ("latest/*/arrays/_METADATA", [[], [6, 12]]),
        ("best/12/notes/metadata", [[9], [6]]),
        ("best/*/arrays/d/*", [[], []]),
    ],
)
def test_what_is_cut_short_is_named_and_set_aside(run, pattern, left, caplog):
    for file in run.glob(f"checkpoints/{pattern}"):
        os.truncate(file, file.stat().st_size // 2)
    before = sizes(run)
    set_damage_aside(epath.Path(run))
    assert steps(run) == left and sizes(run) == before
    assert (f"{run}/checkpoints/{pattern.partition('/')[0]}" in caplog.text) == (pattern != "nothing")


def test_a_flipped_bit_in_a_checkpoint_is_noticed(tmp_path, caplog):
    run, weights = epath.Path(tmp_path), {"w": jax.random.normal(jax.random.key(0), (40, 50))}
    with contextlib.closing(Checkpoint(run / "checkpoints/best")) as best:
        best.save(3, weights, score=12.5)
    step = tmp_path / "checkpoints/best/3"
    assert is_whole(epath.Path(step)) and "object size" not in caplog.text
    data = max((file for file in step.rglob("*") if file.is_file()), key=lambda file: file.stat().st_size)
    for file, share in ((data, 0.3), (data, 0.7), (step / "notes/metadata", 0.15)):
        with flipped_bit(file, share):
            set_damage_aside(run)
            [aside] = tmp_path.glob("checkpoints/set-aside/*/best-3")
            aside.rename(step)


def test_without_its_best_weights_a_run_starts_again(run):
    shutil.rmtree(run / "checkpoints/best")
    set_damage_aside(epath.Path(run))
    assert steps(run) == [[], []]


def test_a_log_goes_on_from_its_whole_lines(run, caplog):
    *whole, _ = read_log(run)
    (run / "log.jsonl").write_bytes(damaged := (run / "log.jsonl").read_bytes()[:-9] + b"\0\xff")
    with contextlib.closing(Log(epath.Path(run), 15)) as log:
        log.add(18, loss=1.0)
    assert read_log(run) == [*whole, {"format": 1, "step": 18, "loss": 1.0}] and "log.jsonl has 1" in caplog.text
    assert [each.read_bytes() for each in run.glob("log.jsonl.damaged-*")] == [damaged]


def test_a_write_without_room_names_the_file_and_leaves_the_old_one(write):
    file, limits = write("metrics.json", "old"), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(CfieError, match=f"{file} cannot be written: .* Make room"), contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        write_bytes(file, bytes(2 << 20))
    assert file.read_text() == "old" and os.listdir(file.parent) == [file.name]


def test_events_without_room_stop_the_run(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with contextlib.closing(Log(epath.Path(tmp_path), 0)) as log:
        monkeypatch.setattr("tensorboardX.record_writer.RecordWriter.write", full)
        with pytest.raises(CfieError, match="tensorboard cannot be written: No space"):
            log.add(1, loss=1.0)
