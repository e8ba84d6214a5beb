"""Inputs and workdirs at gs:// addresses. A folder stands in for the bucket."""

import contextlib
import gzip
import importlib
import os
import threading
from unittest import mock

import pytest
from etils import epath
from etils.epath import backend, gpath
from fsspec.implementations.local import LocalFileSystem

from cfie_jax import CfieError, read
from cfie_jax.batching.label_names import read_descriptions
from cfie_jax.corpus import readers
from cfie_jax.corpus.graphs import read_graphs
from cfie_jax.corpus.readers import ReadOptions, read_in_parts
from cfie_jax.corpus.readers.tags import TagOptions
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.main import main
from cfie_jax.pretrained.vectors import load_vectors
from cfie_jax.support.files import write_bytes
from cfie_jax.training import log, recovery
from tests.builders import tiny_config, write_corpus

BUCKET = "gs://bucket"


@pytest.fixture(autouse=True)
def bucket(tmp_path, monkeypatch):
    class StandIn(LocalFileSystem):
        cachable = False

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(os.fspath(path).replace(BUCKET, str(tmp_path)))

        def listdir(self, path, **options):
            return [f"{path}/", *super().listdir(path, **options)]  # A folder made in the console lists itself.

    monkeypatch.setitem(importlib.import_module("fsspec.registry")._registry, "gs", StandIn)
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", lambda _: StandIn(auto_mkdir=True))


def test_splits_come_from_a_bucket_as_from_a_disk(tmp_path):
    folder = write_corpus(tmp_path / "train-data")
    (folder / "dev.jsonl.gz").write_bytes(gzip.compress((folder / "dev.jsonl").read_bytes()))
    (folder / "dev.jsonl").unlink()
    by_folder = {"dir": "train-data", "augment": "train-data/test.jsonl"}
    for named in (by_folder, {name: f"train-data/{name}.jsonl" for name in ("train", "dev", "test")}):
        here, there = (
            load_splits(tiny_config(**{f"data__{key}": f"{root}/{path}" for key, path in named.items()}))
            for root in (tmp_path, BUCKET)
        )
        assert here == there and len(here) == 3


def test_a_folder_of_documents_is_searched(write, tmp_path):
    write("brat/news/a.txt", "Ada left.")
    write("brat/news/a.ann", "T1\tPER 0 3\tAda\n")
    write("brat/.hidden.ann", "")
    (record,) = read(f"{BUCKET}/brat", "ner")
    assert [record] == read(tmp_path / "brat", "ner") and record.id == "news/a"
    assert read(f"{BUCKET}/brat/news/a.txt", "ner")[0].spans == record.spans


def test_prediction_reads_a_bucket_in_parts(tmp_path, monkeypatch):
    write_corpus(tmp_path)
    monkeypatch.setattr(readers, "PART_SIZE", 500)
    parts = list(read_in_parts(f"{BUCKET}/train.jsonl", ReadOptions()))
    assert len(parts) > 1 and [each for part in parts for each in part] == read(tmp_path / "train.jsonl", "ner")


def test_labels_descriptions_and_graphs(write):
    write("labels.txt", "O\nB-PER\n")
    write("about.json", '{"PER": "a person"}')
    write("graphs.conllu", "1\tAda\t_\t_\t_\t_\t2\tnsubj\t2:nsubj\t_\n2\tleft\t_\t_\t_\t_\t0\troot\t0:root\t_\n")
    assert TagOptions(labels=f"{BUCKET}/labels.txt").names() == ["O", "B-PER"]
    assert read_descriptions(f"{BUCKET}/about.json") == {"PER": "a person"}
    assert list(read_graphs(f"{BUCKET}/graphs.conllu")) == [("Ada", "left")]


def test_vectors_are_read_again_when_they_change(write):
    data = tiny_config(data__vectors=f"{BUCKET}/glove.txt").data
    for number in (1, 25):
        write("glove.txt.gz", gzip.compress(f"ada {number} 2\n".encode() * number))
        assert load_vectors(data).lookup(["Ada"]).tolist() == [[number, 2]]


def test_the_corpus_verbs_read_and_write_a_bucket_but_never_over_their_input(tmp_path, capsys):
    before = (write_corpus(tmp_path) / "dev.jsonl").read_bytes()
    assert main(["check", "--task", "ner", "--input", BUCKET]) == 0
    convert = ["convert", "--task", "ner", "--input", f"{BUCKET}/dev.jsonl", "--output"]
    for _ in ("new", "replaced"):
        assert main([*convert, f"{BUCKET}/out.jsonl"]) == 0
    assert len(read(tmp_path / "out.jsonl", "ner")) == 13
    assert main([*convert, f"{BUCKET}/dev.jsonl"]) == 2 and "is the input" in capsys.readouterr().err
    assert (tmp_path / "dev.jsonl").read_bytes() == before


def test_a_missing_file_or_a_closed_bucket_is_one_error(monkeypatch):
    with pytest.raises(CfieError, match=f"{BUCKET}/none.jsonl cannot be read"):
        read(f"{BUCKET}/none.jsonl", "ner")

    def refuse(_):
        raise Exception("Anonymous caller, 401")

    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", refuse)
    with pytest.raises(CfieError, match=f"{BUCKET}/a cannot be reached .*401"):
        read(f"{BUCKET}/a", "ner")


def test_a_log_in_a_bucket_is_written_rarely_and_not_by_the_training_thread(tmp_path, monkeypatch):
    writers = []
    monkeypatch.setattr(log, "LEAST_SECONDS", 0)
    monkeypatch.setattr(log, "_Events", lambda *_: mock.Mock())
    monkeypatch.setattr(log, "write_bytes", lambda *given: (writers.append(threading.get_ident()), write_bytes(*given)))
    with contextlib.closing(log.Log(epath.Path(BUCKET), 0)) as opened:
        for step in range(1, 101):
            opened.add(step, loss=1.0)
    assert len(writers) <= 2 and threading.get_ident() not in writers
    assert len(log.read_log(epath.Path(tmp_path))) == 100


def test_a_damaged_checkpoint_in_a_bucket_is_set_aside_without_renaming_a_folder(write, tmp_path, monkeypatch):
    write("checkpoints/best/6/notes/metadata", "damaged")
    monkeypatch.setattr(recovery.ocp.utils, "checkpoint_steps", lambda _: [6])
    monkeypatch.setattr(type(epath.Path(BUCKET)), "rename", None)
    recovery.set_damage_aside(epath.Path(BUCKET))
    [kept] = tmp_path.rglob("metadata")
    assert kept.match("set-aside/*/best-6/notes/metadata") and kept.read_text() == "damaged"
