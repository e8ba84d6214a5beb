"""Opening a model by its name on the hub, against a stand-in server on loopback."""

import json
from pathlib import Path

import pytest

import cfie_jax
from cfie_jax import CfieError
from cfie_jax.main import main
from cfie_jax.storage.model_folder import load_model
from tests.stand_in_hub import files_in, serving

pytestmark = pytest.mark.xdist_group("exports")


@pytest.fixture
def hub(tree_free, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving("acme/tagger", files_in(tree_free / "export"), tmp_path, monkeypatch) as state:
        yield state


def test_a_name_is_fetched_once_and_opens_while_the_hub_is_down(hub, tree_free, capsys):
    hub.failures = [429]
    hub.files |= {"training-notes.txt": b"x", "parser/tiny/code.py": b"x", "parser/tiny/../../../escaped": b"x"}
    assert load_model("acme/tagger").weights_sha256() == load_model(tree_free / "export").weights_sha256()
    assert not [path for path in hub.asked if path.endswith((".txt", ".py", "escaped"))]
    hub.asked.clear()
    assert cfie_jax.load("acme/tagger@v1").labels == ["LOC", "ORG", "PER"]
    assert hub.asked == ["/acme/tagger/resolve/v1/model.json", f"/api/models/acme/tagger/revision/{hub.main}"]
    hub.is_down = True
    assert main(["export", "--model", "acme/tagger", "--output", "mine"]) == 0
    assert Path("mine/README.md").read_bytes() == hub.files["README.md"]
    assert "copy in the cache" in capsys.readouterr().err


def test_a_path_is_not_sent_to_the_hub(hub, tree_free):
    Path("acme").mkdir()
    for path in ("acme/tagger", "runs/mine", "./other/tagger", "other/tagger/model", "tagger", Path("other/tagger")):
        with pytest.raises(CfieError, match="holds no model"):
            load_model(path)
    Path("acme/tagger").symlink_to(tree_free / "export")
    assert load_model("acme/tagger").rule == "plain" and not hub.asked


def test_a_name_that_is_no_model_gets_one_request_and_a_message(hub):
    del hub.files["model.json"]
    for name, message in (("acme/typo", "is not a folder and cannot be fetched"), ("acme/tagger", "has no model.json")):
        with pytest.raises(CfieError, match=message):
            load_model(name)
    assert len(hub.asked) == 2


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["bundled"], {}),
        (["bundled"], {"parser": "parser/tiny", "encoder": "encoder"}),
        (["bundled"], {"parser": "parser/tiny", "vectors": "parser/tiny/vocab"}),
        (["bundled", "parser"], "../other"),
        (["local"], {"data.vectors": "note"}),
        (["format"], 1),
        (["integer_labels"], "labels.txt"),
        (["config", "data", "labels"], "labels.txt"),
    ],
)
def test_a_model_that_points_outside_is_refused_before_its_weights_are_fetched(hub, keys, value):
    stored = section = json.loads(hub.files["model.json"])
    for key in keys[:-1]:
        section = section[key]
    section[keys[-1]] = value
    hub.files["model.json"] = json.dumps(stored).encode()
    with pytest.raises(CfieError, match="needs files outside its folder"):
        load_model("acme/tagger")
    assert {path.rpartition("/")[2] for path in hub.asked if "/resolve/" in path} == {"model.json"}


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("parser/tiny/config.cfg", 'factory = "senter"', 'source = "other_package"', "other_package"),
        ("parser/tiny/config.cfg", "before_creation = null", 'before_creation = {"@callbacks":"own.v1"}', "own.v1"),
        ("parser/tiny/config.cfg", 'pipeline = ["senter"]', 'pipeline = ["../senter"]', "../senter"),
        ("encoder/tokenizer_config.json", "{", '{"vocab_file": "../words.txt",', "vocab_file"),
    ],
)
def test_so_is_a_pipeline_or_a_tokenizer_that_does(hub, file, old, new, named):
    hub.files[file] = hub.files[file].replace(old.encode(), new.encode(), 1)
    with pytest.raises(CfieError, match=f"{named}.*If you trust its author"):
        load_model("acme/tagger")
