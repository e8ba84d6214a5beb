"""An export holds only what its model reads, once, and predicts as the model does."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from etils import epath

import cfie_jax
from cfie_jax import CfieError, Record
from cfie_jax.inference.explaining import explain
from cfie_jax.inference.predictor import Predictor
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.pretrained.vectors import load_vectors, store_words
from cfie_jax.storage.exporting import export, needed_columns
from cfie_jax.storage.model_folder import load_model, save_model
from cfie_jax.support.files import digest
from cfie_jax.support.messages import collect_warnings
from cfie_jax.support.packing import same_table
from cfie_jax.syntax.annotate import annotate
from cfie_jax.syntax.needs import EVERYTHING
from cfie_jax.syntax.pipelines import load_parser
from tests.builders import flipped_bit
from tests.storage.exports import TEXT, TREE_FREE, saved, untrained

pytestmark = pytest.mark.xdist_group("exports")
RAW = [Record("1", TEXT, labelled=False)]


def names_in(folder):
    return sorted(file.name for file in folder.rglob("*"))


def test_a_model_that_reads_no_trees_predicts_the_same_without_a_parser(tree_free):
    model = load_model(tree_free / "run")
    [expected] = Predictor(model).predict(annotate(RAW, model.config, "text", EVERYTHING), model.rules["plain"])
    [found] = cfie_jax.load(tree_free / "export")(TEXT)
    assert expected.heads and expected.spans and len(expected.sentence_starts) > 1
    assert found == dataclasses.replace(expected, pos=None, entity_tags=None, heads=None, deprels=None, parser=None)
    components = [each.name for each in (tree_free / "export/parser/tiny").iterdir() if each.is_dir()]
    assert sorted(components) == ["senter", "vocab"]


def test_explain_without_a_parser_masks_the_word_alone_and_says_so(tree_free):
    with collect_warnings() as warnings:
        [explanation] = explain(load_model(tree_free / "export"), TEXT, ["Ada"])
    assert [effect.factor for effect in explanation.effects] == ["nothing", "the word"]
    assert "has no parser" in warnings[0]


def test_the_table_is_stored_once_and_the_encoder_up_to_the_last_layer_read(tree_free):
    original, exported = (load_model(tree_free / name) for name in ("run", "export"))
    tables = [name for name in names_in(tree_free / "export") if name in ("vectors", "table.npy", "codes.npy")]
    assert tables == ["codes.npy"] and same_table(original.vectors.table, exported.vectors.table)
    np.testing.assert_equal(read_bert(exported.encoder, 2), read_bert(original.encoder, 2))
    stored = safetensors.numpy.load_file(tree_free / "export/encoder/model.safetensors")
    assert not [name for name in stored if "layer.2" in name or name.startswith("cls.")]


def test_a_tuned_encoder_is_stored_once_and_other_vectors_apart(tiny_pipeline, tiny_bert, write, tmp_path):
    tuned = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__bert_keeps_words": True}
    model = untrained(tiny_pipeline, data__vectors=str(write("glove.txt", "Ada 1 2\n")), **tuned, **TREE_FREE)
    export(saved(model, tmp_path / "run"), tmp_path / "export")
    exported = load_model(tmp_path / "export")
    assert not safetensors.numpy.load_file(tmp_path / "export/encoder/model.safetensors")
    assert exported.encoder.spec == model.encoder.spec and exported.vectors.lookup(["Ada"]).tolist() == [[1, 2]]
    (tmp_path / "export/vectors/table.npy").unlink()
    with pytest.raises(CfieError, match="Copy the export again"):
        load_model(tmp_path / "export")


def test_an_export_of_whole_parts_opens_and_shrinks_with_the_same_parses(tiny_pipeline, tmp_path):
    model = load_model(saved(untrained(tiny_pipeline, model__heads=("x", "s", "pos")), tmp_path / "run"))
    whole = tmp_path / "whole"
    shutil.copytree(tiny_pipeline, whole / "parser/tiny")
    store_words(model.vectors, whole / "vectors")
    np.save(whole / "vectors/table.npy", model.vectors.table)
    save_model(model, epath.Path(whole), {"parser": "parser/tiny", "vectors": "vectors"})
    export(whole, tmp_path / "once")
    export(tmp_path / "once", tmp_path / "twice")
    [expected], exported = annotate(RAW, model.config, "text", EVERYTHING), load_model(tmp_path / "twice")
    [found] = annotate(RAW, exported.config, "text", EVERYTHING)
    assert len(set(expected.deprels)) > 1 and found.parser in exported.parsers
    assert found == dataclasses.replace(expected, entity_tags=None, parser=found.parser)
    assert names_in(tmp_path / "once") == names_in(tmp_path / "twice") and "ner" not in names_in(tmp_path / "once")
    assert load_vectors(exported.config.data).sha256 == model.vectors.sha256


def test_a_bundled_part_cannot_lie_outside_the_export(tree_free, tmp_path):
    file = shutil.copytree(tree_free / "export", tmp_path / "export") / "model.json"
    stored = json.loads(file.read_text())
    stored["bundled"]["encoder"] = str(tree_free / "export/encoder")
    del stored["sha256"]
    file.write_text(json.dumps(stored | {"sha256": digest(stored)}))
    with pytest.raises(CfieError, match="puts its encoder outside its folder"):
        load_model(file.parent)


@pytest.mark.parametrize(
    ("changes", "parsing_rules", "columns"),
    [
        ({}, [], 0),
        ({"task": "ed", "model__edge": "lstm", "mask__scope": "parent"}, ["cfie"], 3),
        ({"model__edge": "gcn"}, ["plain", "cfie"], 3),
        ({"model__input_features": ("ner",)}, ["plain", "cfie"], 4),
        ({"model__span_model": "always"}, ["plain", "cfie"], 3),
        ({"task": "joint"}, ["plain", "cfie"], 3),
        ({"task": "re", "mask__scope": "path"}, ["cfie"], 4),
        ({"task": "re", "model__readout": "between"}, ["plain", "cfie"], 4),
        ({"task": "re", "model__prune": 1}, ["plain", "cfie"], 4),
        ({"task": "re", "model__arguments": "typed"}, ["plain", "cfie"], 4),
    ],
)
def test_which_rules_parse_and_what_an_export_keeps_for_them(tiny_pipeline, changes, parsing_rules, columns):
    model = untrained(tiny_pipeline, **TREE_FREE | changes)
    assert [rule for rule in model.rules if model.task.needs([rule])] == parsing_rules
    assert len(needed_columns(model)) == columns


def test_an_export_of_an_export_keeps_the_encoders_name(tree_free, tmp_path):
    export(tree_free / "export", tmp_path / "again")
    first, second = (
        json.loads((each / "model.json").read_text()) for each in (tree_free / "export", tmp_path / "again")
    )
    assert first["config"]["model"]["bert"] == second["config"]["model"]["bert"] != "encoder"


def test_a_folder_that_now_holds_another_pipeline_is_loaded_again(tree_free, tiny_pipeline, tmp_path):
    folder = shutil.copytree(tree_free / "export/parser/tiny", tmp_path / "tiny")
    assert "parser" not in load_parser(folder).component_names
    shutil.rmtree(folder)
    assert "parser" in load_parser(shutil.copytree(tiny_pipeline, folder)).component_names


def test_a_flipped_bit_in_any_file_of_an_export_is_noticed(tree_free, tmp_path):
    folder = shutil.copytree(tree_free / "export", tmp_path / "export")
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != "README.md"]
    assert any(file.suffix == ".npy" for file in files)
    for file in files:
        with flipped_bit(file), pytest.raises(CfieError):
            load_model(folder)
    assert load_model(folder).rule == "plain"
