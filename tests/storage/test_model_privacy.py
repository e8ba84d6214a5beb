"""A model folder holds no local path and no training word, and still finds what it was trained with."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import spacy
from etils import epath

from cfie_jax import CfieError
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import from_tokens
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.storage.bundled_encoder import copy_encoder
from cfie_jax.storage.exporting import export
from cfie_jax.storage.model_folder import load_model, save_model
from cfie_jax.storage.model_sources import without_paths
from cfie_jax.tasks import learn_vocabulary
from tests.builders import tiny_config, unpacked


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A model of format 1, with all that it names given by absolute paths."""
    private = unpacked("format-1", tmp_path / "private")
    monkeypatch.setenv("CFIE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(private)
    model = load_model("run")
    parser = spacy.blank("xx")
    parser.config["paths"]["train"] = str(private / "train.spacy")
    parser.to_disk("own-parser")
    Path("names").write_text("O\nCause(e1,e2)\n")
    names = {"dir": ".", "train": "train.jsonl", "vectors": "glove.txt", "spacy_model": "own-parser", "labels": "names"}
    data = dataclasses.replace(model.config.data, **{key: str(private / name) for key, name in names.items()})
    monkeypatch.chdir(tmp_path)
    return dataclasses.replace(model, config=dataclasses.replace(model.config, data=data))


def test_neither_a_model_nor_its_export_has_a_path_or_a_word(old, tmp_path):
    words = json.loads(Path("private/run/model/model.json").read_text())["vocabulary"]["words"]
    save_model(old, epath.Path(tmp_path / "saved"))
    export("saved", "exported")
    shutil.rmtree("private/run")
    for folder in map(Path, ("saved", "exported")):
        assert not any(str(tmp_path).encode() in each.read_bytes() for each in folder.rglob("*") if each.is_file())
        model = load_model(folder)
        keys = model.vocabulary.words
        assert not set(keys) & set(words) and keys == sorted(keys)
        rows = model.vocabulary.ids("words", model.vocabulary.keys(words))
        np.testing.assert_array_equal(model.weights["inputs/tuned"][rows], old.weights["inputs/tuned"][1:])
        assert model.integer_labels == ["O", "Cause(e1,e2)"]


def test_a_stored_config_does_not_say_where_the_generators_files_were():
    files = {f"coco.{key}": f"/private/{key}" for key in ("graphs", "masked_lm", "language_model")}
    config = resolve("semeval:palstm", {"coco.generators": "semco,closs,gyc", **files})
    assert "/private" not in str(without_paths(config))


def test_on_another_machine_local_sources_are_asked_for_by_name(old, tmp_path, monkeypatch):
    save_model(old, epath.Path(tmp_path / "saved"))
    monkeypatch.setenv("CFIE_CACHE", str(tmp_path / "another"))
    for name, place in (("own-parser", "saved"), ("glove.txt", ".")):
        with pytest.raises(CfieError, match=f"Copy or link {name} into"):
            load_model("saved")
        shutil.move(Path("private", name), place)
    assert load_model("saved").vectors.sha256 == old.vectors.sha256


def test_an_exported_encoder_does_not_say_where_it_came_from(write, tmp_path):
    file = write("bert/config.json", json.dumps({"model_type": "bert", "_name_or_path": str(tmp_path)}))
    copy = copy_encoder(Pretrained(file.parent), tmp_path / "copy", depth=0)
    assert json.loads((copy.folder / "config.json").read_text()) == {"model_type": "bert"}


def test_a_model_has_no_key_for_a_word_and_tells_no_number_from_another():
    records = [from_tokens("1", ["PIN", "48213", "Ada"])] * 3
    vocabulary = learn_vocabulary(records, tiny_config())
    assert not vocabulary.words and not vocabulary.salt and vocabulary.shared_rows == 1024
    pin, other, name = vocabulary.word_ids(["48213", "90555", "Ada"])
    assert pin == other != name
