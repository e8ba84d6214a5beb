"""Which encoders open, from a folder and from a mock of the hub, and what is fetched before one is refused."""

import json
import shlex
import shutil
import subprocess
import sys
from functools import partial

import huggingface_hub
import numpy as np
import pyarrow
import pytest
import safetensors.numpy
import safetensors.torch
import torch
import transformers

from cfie_jax import CfieError
from cfie_jax.layers.bert_weights import read_bert, read_word_head
from cfie_jax.pretrained.checkpoints import read_tensor
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.storage.bundled_encoder import copy_encoder
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.files import digest, file_digest
from tests.encoders import change_config, save_tiny_encoder
from tests.stand_in_hub import COMMIT, files_in, serving
from tests.storage.exports import TREE_FREE, saved, untrained

pytestmark = pytest.mark.xdist_group("bert")


@pytest.fixture
def folder(tiny_bert, tmp_path):
    return shutil.copytree(tiny_bert, tmp_path / "Ada's $bert")


@pytest.fixture
def sharded(tmp_path):
    return save_tiny_encoder(tmp_path / "sharded", "bert", shard_size="8KB")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves lab/bert. `hub.serve(folder)` gives it its files, and `hub.fetched()` names those that were asked for."""
    with serving("lab/bert", {}, tmp_path, monkeypatch) as state:
        state.serve = lambda folder: state.files.update(files_in(folder))
        state.fetched = lambda: sorted({path.rpartition("/")[2] for path in state.asked if "/resolve/" in path})
        yield state


def assert_same_weights(one, other):
    ours, theirs = (read_bert(each, 3) | read_word_head(each) for each in (one, other))
    assert ours.keys() == theirs.keys() and all((ours[name] == theirs[name]).all() for name in ours)


def pickle_weights(folder):
    """Leaves only pytorch_model.bin, in which tied tensors share their memory."""
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    tensors["cls.predictions.decoder.weight"] = tensors["bert.embeddings.word_embeddings.weight"]
    torch.save(tensors, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def refusal(name):
    with pytest.raises(CfieError) as caught:
        open_pretrained(str(name))
    return str(caught.value)


def test_shards_are_read_exported_and_hashed(tiny_bert, sharded, tmp_path):
    shards, encoder = sorted(sharded.glob("model-*")), open_pretrained(str(sharded))
    exported = open_pretrained(str(copy_encoder(encoder, tmp_path / "exported", depth=3).folder))
    before = encoder.sha256
    assert len(shards) > 1
    assert_same_weights(encoder, open_pretrained(str(tiny_bert)))
    np.testing.assert_equal(read_bert(exported, 3), read_bert(encoder, 3))
    shards[-1].write_bytes(shards[-1].read_bytes()[:-4] + b"1234")
    assert open_pretrained(str(sharded)).sha256 != before
    shards[-1].unlink()
    assert f"has no {shards[-1].name}" in refusal(sharded)


@pytest.mark.parametrize("index", ["", [], {}, {"weight_map": {}}, {"weight_map": {"a": "../model.safetensors"}}])
def test_a_damaged_index_is_refused(folder, index):
    (folder / "model.safetensors").rename(folder.parent / "model.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "index.json is damaged" in refusal(folder)


def test_other_files_beside_a_single_one_leave_the_hash_alone(folder):
    names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    for name in ("model.safetensors.index.json", "model-00001-of-00002.safetensors", "pytorch_model.bin"):
        (folder / name).write_text("{}")
    assert open_pretrained(str(folder)).sha256 == digest({name: file_digest(folder / name) for name in names})


def test_a_name_is_fetched_once_and_then_needs_no_network(hub, tiny_bert, sharded):
    (sharded / "pytorch_model.bin").write_text("unwanted")
    hub.serve(sharded)
    hub.is_down = True
    assert "cannot be fetched from the hub" in refusal("lab/bert")
    hub.is_down, hub.failures = False, [429, 429]
    encoder = open_pretrained("lab/bert")
    assert encoder.sha256 == open_pretrained(str(sharded)).sha256 and "pytorch_model.bin" not in hub.fetched()
    hub.asked.clear()
    assert open_pretrained("lab/bert") == open_pretrained(f"lab/bert@{COMMIT}") == encoder and not hub.asked
    shutil.copytree(tiny_bert, encoder.folder.with_name("lab--copied"))
    assert_same_weights(open_pretrained("lab/copied"), encoder)


def test_the_hubs_own_cache_serves_offline(hub, folder, tmp_path):
    hub.serve(folder)
    expected = open_pretrained("lab/bert").sha256
    shutil.rmtree(tmp_path / "cache")
    hub.is_down = True
    assert open_pretrained("lab/bert").sha256 == expected


def test_an_error_keeps_the_advice_to_log_in(hub):
    assert "authenticated" in refusal("lab/private")


def test_an_interrupted_download_goes_on(hub, sharded):
    hub.serve(sharded)
    content = hub.files.pop(shard := max(sharded.glob("model-*")).name)
    assert f"has no {shard}" in refusal("lab/bert")
    hub.files[shard] = content
    assert open_pretrained("lab/bert").sha256 == open_pretrained(str(sharded)).sha256


def test_a_model_finds_its_encoder_after_the_branch_has_moved(hub, folder, tmp_path):
    hub.serve(folder)
    settings = {"model__encoder": "bert", "model__bert": "lab/bert", "data__vectors": "none"}
    saved(model := untrained("blank:en", **settings | TREE_FREE), tmp_path / "run")
    hub.main = "1" * 40
    hub.commits[hub.main] = hub.files | {"model.safetensors": hub.files["model.safetensors"][:-4] + b"1234"}
    for cache in ("cache", "hub"):
        shutil.rmtree(tmp_path / cache)
    assert open_pretrained("lab/bert").sha256 != model.encoder.sha256
    assert load_model(tmp_path / "run").encoder.sha256 == model.encoder.sha256


def test_a_model_notices_that_its_tokenizer_behaves_otherwise(folder, tmp_path, monkeypatch):
    settings = {"model__encoder": "bert", "model__bert": str(folder), "data__vectors": "none"}
    saved(untrained("blank:en", **settings | TREE_FREE), tmp_path / "run")
    load = transformers.AutoTokenizer.from_pretrained
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", partial(load, strip_accents=True))
    monkeypatch.setattr("importlib.metadata.version", lambda _: "another")
    with pytest.raises(CfieError, match="splits words otherwise than in training"):
        load_model(tmp_path / "run")


def test_a_special_piece_in_a_word_stays_text(tmp_path):
    save_tiny_encoder(tmp_path, "camembert")  # Its tokenizer is of XLM-R's kind.
    for encoder in (open_pretrained(str(tmp_path)) for _ in ("from transformers", "from the summary")):
        special = {encoder.spec.cls, encoder.spec.sep, encoder.spec.mask}
        assert all(pieces and special.isdisjoint(pieces) for pieces in encoder.split(["a<s>b", "</s>", "<mask>"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "deberta-v2"}, "is of type deberta-v2. Only BERT, "),
        ({"model_type": ["bert"]}, "is of type"),
        ({"model_type": None}, "has no model_type"),
        ({"is_decoder": True}, "has is_decoder"),
        ({"hidden_act": "relu"}, "its hidden_act is relu"),
        ({"position_embedding_type": "relative_key"}, "its position_embedding_type is relative_key"),
        ({"model_type": "distilbert", "activation": "relu"}, "its activation is relu"),
        ({"model_type": "modernbert", "mlp_bias": True}, "its mlp_bias is True"),
        ({"model_type": "modernbert", "rope_scaling": {"rope_type": "linear", "factor": 2.0}}, "scaled (linear)"),
    ],
)
def test_an_unsupported_model_is_refused_from_its_config_alone(hub, folder, settings, message):
    hub.serve(change_config(folder, without=["classifier_dropout"], **settings))
    assert message in refusal(folder) and message in refusal("lab/bert") and hub.fetched() == ["config.json"]


def test_a_stored_model_may_have_been_trained_on_a_decoder(folder):
    assert open_pretrained(str(change_config(folder, is_decoder=True)), allow_decoder=True).spec.layers == 3


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file_is_seen_in_the_hubs_list(hub, folder, file):
    (folder / file).unlink()
    hub.serve(folder)
    assert f"lab/bert has no {file}" in refusal("lab/bert") and set(hub.fetched()) <= {"config.json"}


def test_the_command_for_a_folder_of_pytorchs_weights_converts_them(tiny_bert, folder):
    subprocess.run(refusal(pickle_weights(folder)).split("\n\n")[1], shell=True, check=True)
    assert_same_weights(open_pretrained(str(folder)), open_pretrained(str(tiny_bert)))


def test_pytorchs_weights_on_the_hub_get_the_command_and_are_not_fetched(hub, folder, monkeypatch):
    hub.serve(pickle_weights(folder))
    monkeypatch.chdir(folder)
    _, command, afterwards = refusal("lab/bert").split("\n\n")
    words, target = shlex.split(command), folder / "lab--bert-safetensors"
    assert hub.fetched() == ["config.json"] and shlex.split(afterwards)[-1] == str(target)
    assert words[-2:] == [str(target / "model.safetensors"), str(target / "pytorch_model.bin")]

    calls = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **options: calls.append((name, options)))
    monkeypatch.setattr(sys, "argv", ["-c", *words[3 : words.index("&&")]])
    exec(words[2])
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "pytorch_model.bin"]
    assert calls == [("lab/bert", {"revision": None, "local_dir": str(target), "allow_patterns": files})]


def test_a_head_that_is_missing_or_of_another_kind_is_refused(folder, tmp_path):
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    safetensors.torch.save_file({k: v for k, v in tensors.items() if "cls." not in k}, folder / "model.safetensors")
    with pytest.raises(CfieError, match="has no masked-language-model head"):
        read_word_head(open_pretrained(str(folder)))
    modern = save_tiny_encoder(tmp_path / "modern", "modernbert", classifier_activation="silu")
    with pytest.raises(CfieError, match="has the activation silu"):
        read_word_head(open_pretrained(str(modern)))


def test_an_exports_compressed_tensors_are_read(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    planes = np.frombuffer(pyarrow.compress(matrix.ravel().view(np.uint8).reshape(-1, 4).T.ravel(), "zstd"), np.uint8)
    safetensors.numpy.save_file({"matrix": planes}, tmp_path / "file", {"zstd_byte_planes": '{"matrix": [5, 4]}'})
    np.testing.assert_array_equal(read_tensor(safetensors.safe_open(tmp_path / "file", "np"), "matrix"), matrix)
