"""Long jobs: resuming, folders of parts, and flat memory."""

import errno
import json
import os
import subprocess
import sys
import time
import weakref

import pyarrow as pa
import pytest
from pyarrow import parquet

from cfie_jax.applying import drafts, job
from cfie_jax.inference.extractor import Extractor
from cfie_jax.main import main
from tests.builders import random_records

pytestmark = pytest.mark.xdist_group("applying")
TEXTS = [each.text for each in random_records([9] * 50)]


def write_rows(path, count):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({"n": at, "text": TEXTS[at % 50]}) + "\n" for at in range(count)))
    return str(path)


@pytest.fixture
def predict(raw_tagger, monkeypatch):
    monkeypatch.setattr(Extractor, "part_tokens", lambda *_: 300)
    return lambda *words: main(["predict", "--model", raw_tagger, *map(str, words)])


def fill_disk_after(monkeypatch, parts):
    """The next part is written, and is not noted as such."""
    calls, write = iter(range(999)), drafts.write_json

    def failing(*arguments):
        if next(calls) == parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(*arguments)

    monkeypatch.setattr(drafts, "write_json", failing)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv.gz", "parquet"])
def test_a_job_resumes_after_a_full_disk_to_the_same_bytes(predict, tmp_path, monkeypatch, capsys, suffix):
    flags = ["--input", write_rows(tmp_path / "in/a.jsonl", 150), "--output"]
    assert predict(*flags, whole := tmp_path / f"whole.{suffix}") == 0
    fill_disk_after(monkeypatch, 2)
    assert predict(*flags, resumed := tmp_path / f"resumed.{suffix}") == 2 and not resumed.exists()
    assert "Make room and run the same command again" in capsys.readouterr().err
    assert predict(*flags, resumed) == 0 and "Resuming" in capsys.readouterr().err
    assert resumed.read_bytes() == whole.read_bytes() and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("change", ["input", "threshold"])
def test_another_job_does_not_take_up_the_rows(predict, tmp_path, monkeypatch, capsys, change):
    flags = ["--input", write_rows(tmp_path / "a.jsonl", 150), "--output", tmp_path / "out.jsonl"]
    fill_disk_after(monkeypatch, 2)
    assert predict(*flags) == 2
    if change == "input":
        write_rows(tmp_path / "a.jsonl", 3)
    assert (
        predict(*flags, *["--threshold", 1] * (change == "threshold")) == 0 and "begun again" in capsys.readouterr().err
    )
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert len(rows) == 3 if change == "input" else not any(row["spans"] for row in rows)


def test_a_killed_job_loses_and_doubles_no_row(raw_tagger, tmp_path, capsys):
    command = ["predict", "--model", raw_tagger, "--input", write_rows(tmp_path / "a.jsonl", 30_000)]
    command += ["--output", str(tmp_path / "out.jsonl")]
    with subprocess.Popen([sys.executable, "-m", "cfie_jax.main", *command]) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/progress.json")):
            time.sleep(0.005)
        process.kill()
    assert main(command) == 0 and "Resuming" in capsys.readouterr().err
    assert [json.loads(line)["n"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == list(range(30_000))


def test_a_pattern_gives_a_folder_of_parts_and_finished_ones_are_kept(predict, tmp_path, capsys):
    for name, count in {"a": 40, "b": 3}.items():
        write_rows(tmp_path / f"in/{name}.jsonl", count)
    flags = ["--input", tmp_path / "in/*.jsonl", "--output", output := tmp_path / "out.parquet"]
    assert predict(*flags) == 0
    assert parquet.read_table(output)["n"].to_pylist() == [*range(40), *range(3)]
    made = os.stat(output / "a.parquet").st_mtime_ns
    write_rows(tmp_path / "in/b.jsonl", 5)
    assert predict(*flags) == 0 and os.stat(output / "a.parquet").st_mtime_ns == made
    assert len(parquet.read_table(output)) == 45
    (tmp_path / "in/b.jsonl").unlink()
    assert predict(*flags) == 2 and "holds b.parquet, which this job does not write" in capsys.readouterr().err
    assert predict(*flags[:3], tmp_path / "in") == 2 and "holds the input" in capsys.readouterr().err
    assert predict("--input", tmp_path / "none*") == 2 and "No file matches" in capsys.readouterr().err


def test_a_folder_of_parquet_files_is_one_table(predict, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/_SUCCESS").touch()
    for at in range(2):
        parquet.write_table(
            pa.table({"n": pa.array([at] * 50, pa.int8()), "text": TEXTS}), tmp_path / f"in/{at}.parquet"
        )
    assert predict("--input", tmp_path / "in", "--output", tmp_path / "out.parquet") == 0
    assert parquet.read_table(tmp_path / "out.parquet").select(["n", "text"]) == parquet.read_table(tmp_path / "in")


def test_the_rows_in_memory_do_not_grow_with_the_input(predict, tmp_path, monkeypatch):
    class Part(list):
        pass

    alive, most, chunks = [], [], job.in_chunks

    def watched(*arguments):
        for part in map(Part, chunks(*arguments)):
            alive.append(weakref.ref(part))
            most.append(sum(each() is not None for each in alive))
            yield part

    monkeypatch.setattr(job, "in_chunks", watched)
    assert predict("--input", write_rows(tmp_path / "a.jsonl", 1500), "--output", tmp_path / "out.parquet") == 0
    assert len(most) > 40 and max(most) < 10
