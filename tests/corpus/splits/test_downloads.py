"""Downloads, from a server on loopback."""

import functools
import hashlib
import http.server
import json
import threading

import pytest

from cfie_jax import CfieError, read
from cfie_jax.corpus.splits.downloads import source_folder
from cfie_jax.corpus.splits.files import splits_in
from cfie_jax.corpus.splits.sources import SOURCES, Remote, Source
from cfie_jax.corpus.text import read_text
from tests.builders import spans_of


@pytest.fixture
def publish(tmp_path, write, monkeypatch):
    """Puts content on the server, and gives its Remote. Only the source `local` exists meanwhile."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in list(SOURCES):
        monkeypatch.delitem(SOURCES, name)
    monkeypatch.setitem(SOURCES, "local", None)
    monkeypatch.setenv("CFIE_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("CFIE_OFFLINE")

    def publish(name, content):
        write(f"served/{name}", content)
        return Remote(f"http://127.0.0.1:{server.server_port}/{name}", hashlib.sha256(content.encode()).hexdigest())

    yield publish
    server.shutdown()
    server.server_close()


def test_only_missing_files_are_downloaded(publish, write):
    SOURCES["local"] = Source("Local", {"train/seq.in": publish("a", "served"), "dev": publish("b", "served")})
    write("data/local/dev", "the user's own")
    folder = source_folder("local")
    assert [(folder / name).read_text() for name in ("train/seq.in", "dev")] == ["served", "the user's own"]


@pytest.mark.parametrize(("fault", "reason"), [("changed", "wrong checksum"), ("gone", "failed")])
def test_a_bad_download_leaves_no_file_and_says_what_to_put_where(publish, tmp_path, fault, reason):
    remote = publish("a", "right")
    SOURCES["local"] = Source("Local", {"train.json": remote})
    (tmp_path / "served/a").unlink()
    if fault == "changed":
        publish("a", "wrong")
    with pytest.raises(CfieError, match=reason) as error:
        source_folder("local")
    assert str(tmp_path / "data/local/train.json") in str(error.value) and remote.url in str(error.value)
    assert not list((tmp_path / "data/local").iterdir())


def test_the_subsets_train_is_rebuilt_without_sentences_of_dev_or_repeats(publish):
    def sentences(*words):
        event = {"start": 0, "end": 1, "event_type": "E"}
        return json.dumps([{"tokens": [word], "events": [event | {"trigger": word}]} for word in words])

    parts = {"a": publish("a", sentences("Ran", "fell")), "b": publish("b", sentences("FELL", "rose"))}
    SOURCES["local"] = Source("Local", {"dev.json": publish("dev", sentences("ran"))}, parts)
    assert spans_of(read(source_folder("local") / "train.json", "ed")) == [[("fell", "E")], [("rose", "E")]]


def test_a_file_is_stored_under_its_splits_name_whatever_its_address_is(publish):
    SOURCES["local"] = Source("Local", {"train.jsonlines": publish("dev.jsonlines", "served")})
    assert [path.name for path in splits_in(source_folder("local"))["train"]] == ["train.jsonlines"]


def test_offline_without_data_names_the_files_and_the_demo():
    with pytest.raises(CfieError, match=r"(?s)CFIE_OFFLINE.*official/train\.jsonl.*cfie --config demo"):
        source_folder("maven/official")


@pytest.mark.parametrize("name", ["maven/subset", "atis/seq", "atis/cfie", "phee", "geneva", "genia"])
def test_checksums_are_those_of_the_public_files(shared, name):
    for file, remote in SOURCES[name].files.items():
        assert hashlib.sha256(read_text(shared / "data" / name / file).encode()).hexdigest() == remote.digest
