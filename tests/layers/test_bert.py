"""Our encoders against PyTorch's, and CFIE on top of them."""

import dataclasses
import itertools
import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx

import cfie_jax
from cfie_jax import CfieError
from cfie_jax.batching.batches import batch_pieces
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.corpus.records import from_tokens
from cfie_jax.devices.hardware import ACCELERATOR, CPU
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.word_states import WordEncoder
from cfie_jax.layers import bert_blocks
from cfie_jax.layers.base import use_hardware
from cfie_jax.layers.bert import Bert
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import BERT, merge_weights
from cfie_jax.pretrained.encoders import MAX_PIECES, open_pretrained
from cfie_jax.storage.model_folder import load_model
from tests.builders import (
    encoded,
    in_corpus_order,
    random_model,
    random_records,
    random_vectors,
    tiny_config,
    write_corpus,
)
from tests.conftest import USER_CACHE
from tests.encoders import TorchEncoder, change_config, save_tiny_encoder
from tests.slow_model import SlowModel, masked_words

pytestmark = pytest.mark.xdist_group("bert")

RECORDS = [each for each in random_records([1, 2, 9, 5, 7, 3, 30, 4] * 3) if all(len(x) < 20 for x in each.tokens)]
RECORDS.append(dataclasses.replace(random_records([25])[0], tokens=["Sorn", "a", "of", "Bo", "x"] * 5))


def as_sentences(encoder, sentences):
    records = [from_tokens("s", words, heads=[0] * len(words)) for words in sentences]
    return encoded(records, Vocabulary.build(records, ModelConfig()), encoder)


def frozen_encoder(encoder, layers):
    return WordEncoder(encoder, ModelConfig(bert_layers=layers), make_mesh(), CPU)


def assert_equal_to_pytorch(encoder, sentences, layers, tolerance=1e-4):
    corpus, chosen = as_sentences(encoder, sentences), encoder.spec.layer_numbers(layers)
    graph, state = jax.eval_shape(lambda: nnx.split(Bert(encoder.spec, chosen, nnx.Rngs(0))))
    run = jax.jit(lambda weights, *inputs: merge_weights(graph, state, weights)(*inputs, corpus.lengths.max(), Noise()))
    pieces = batch_pieces(corpus, np.arange(len(sentences)), corpus.sizes.max() + 9)
    theirs = TorchEncoder(encoder.folder)
    weights, expected = read_bert(encoder, max(chosen)), [theirs.word_states(words, layers) for words in sentences]
    for states, ours in zip(expected, run(weights, *pieces), strict=True):
        np.testing.assert_allclose(ours[: len(states)], states, atol=tolerance)

    options = dataclasses.replace(CPU, encoder_grids=((1, 32),), resident_tokens=2048)
    packing = WordEncoder(encoder, ModelConfig(bert_layers=layers), make_mesh(), options, tuned=weights)
    *_, table = packing.fill(packing.empty_table(), corpus)
    np.testing.assert_allclose(np.asarray(table)[: len(corpus.words)], np.concatenate(expected), atol=tolerance)


@pytest.mark.parametrize(
    ("kind", "layers"),
    [
        *itertools.product(["bert", "roberta", "modernbert"], [(-1,), (1, 2)]),
        *itertools.product(["camembert", "distilbert", "electra"], [(1, -1)]),
    ],
)
def test_word_states_equal_pytorchs_within_and_beyond_the_position_limit(tmp_path, kind, layers):
    sentences = [record.tokens for record in RECORDS] + [["a"] * count for count in (13, 14, 15, 21, 22)]
    assert_equal_to_pytorch(open_pretrained(str(save_tiny_encoder(tmp_path, kind))), sentences, layers)


def test_modernbert_attends_in_parts_and_reads_the_older_config(tmp_path, monkeypatch):
    monkeypatch.setattr(bert_blocks, "QUERIES_AT_ONCE", 5)
    newer = open_pretrained(str(save_tiny_encoder(tmp_path, "modernbert"))).spec
    older = {"global_attn_every_n_layers": 2, "global_rope_theta": 160_000.0, "local_rope_theta": 30.0}
    change_config(tmp_path, without=("layer_types", "rope_parameters"), **older)
    encoder = open_pretrained(str(tmp_path))
    assert encoder.spec == newer and newer.rotary == ((160_000, 16), (30, 3), (160_000, 16))
    assert_equal_to_pytorch(encoder, [record.tokens for record in RECORDS[-3:]], (-1,))
    assert open_pretrained(str(change_config(tmp_path, local_rope_theta=None))).spec.rotary[1] == (160_000, 3)


def test_sinusoidal_positions_need_not_be_stored(tmp_path):
    path = save_tiny_encoder(tmp_path, "distilbert", sinusoidal_pos_embds=True) / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    stored = tensors.pop("distilbert.embeddings.position_embeddings.weight")
    assert (read_bert(open_pretrained(str(tmp_path)), 1)["positions"] == stored).all()
    safetensors.numpy.save_file(tensors, path)
    theirs = TorchEncoder(tmp_path).model.embeddings.position_embeddings.weight.detach()
    np.testing.assert_allclose(read_bert(open_pretrained(str(tmp_path)), 1)["positions"], theirs, atol=1e-6)


@pytest.mark.parametrize("kind", ["electra", "modernbert"])
def test_the_accelerators_form_gives_nearly_the_same_states_and_gradients(tmp_path, kind):
    encoder = open_pretrained(str(save_tiny_encoder(tmp_path, kind)))
    pieces = batch_pieces(as_sentences(encoder, [["Ada", "of", "Sorn"], ["x"]]), np.arange(2), 13)

    def run(options):
        def build():
            bert = Bert(encoder.spec, [1, 2], nnx.Rngs(0), half=options.half, remat=options.half)
            use_hardware(bert, options)
            return nnx.split(bert)

        graph, state = jax.eval_shape(build)
        noise = np.arange(2, dtype=np.uint32)
        total = jax.value_and_grad(
            lambda weights: jax.numpy.sin(merge_weights(graph, state, weights)(*pieces, 3, Noise(noise))).sum()
        )
        return np.concatenate([np.ravel(each) for each in jax.tree.leaves(jax.jit(total)(read_bert(encoder, 2)))])

    full, half = run(CPU), run(ACCELERATOR)
    assert 0 < np.linalg.norm(full - half) < 0.1 * np.linalg.norm(full)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-cased",
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased",
        "answerdotai/ModernBERT-base",
    ],
)
def test_published_encoders_equal_pytorchs(name, monkeypatch):
    monkeypatch.setenv("CFIE_CACHE", USER_CACHE)
    words = ["Floodwaters", "overran", "Zoë's", "mill", "in", "1887", ",", "unsurprisingly", "."]
    encoder = open_pretrained(name)
    assert_equal_to_pytorch(encoder, [words, words[:2]], (-1,))
    # ModernBERT amplifies rounding on repeated text: here PyTorch's f32 is 2e-3 from its own f64.
    assert_equal_to_pytorch(encoder, [words[:2], words * 40], (-1,), 2e-2 if encoder.spec.is_modern else 1e-4)


def test_every_word_has_pieces_of_its_own(tiny_bert):
    encoder = open_pretrained(str(tiny_bert))
    invisible, empty, surrogate, special, long = encoder.split(["\u200b", "", "\ud800", "[SEP]", "a-" * 9000])
    assert invisible == empty == surrogate == [1] and encoder.spec.sep not in special and len(long) == MAX_PIECES


def test_every_unfilled_tensor_is_listed(tiny_bert, tmp_path):
    path = shutil.copytree(tiny_bert, tmp_path / "bert") / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    del tensors["bert.encoder.layer.2.output.dense.bias"]
    tensors["bert.embeddings.LayerNorm.weight"] = np.zeros(5, np.float32)
    safetensors.numpy.save_file(tensors, path)
    with pytest.raises(CfieError, match=r"2 of .*embeddings.LayerNorm.weight \(its shape.*layer.2.output.dense.bias"):
        read_bert(open_pretrained(str(path.parent)), 3)
    path.unlink()
    with pytest.raises(CfieError, match=r"no model\.safetensors"):
        open_pretrained(str(path.parent))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", "version https://git-lfs", "Git LFS"),
        ("tokenizer.json", "{}", "cannot open"),
        ("config.json", '{"model_type": "gpt2"}', "Only BERT, RoBERTa, .* and ModernBERT"),
        ("config.json", '{"model_type": "bert", "vocab_size": 9000}', "do not belong together"),
    ],
)
def test_a_damaged_encoder_is_refused_on_opening(tiny_bert, tmp_path, name, content, message):
    (shutil.copytree(tiny_bert, tmp_path / "bert") / name).write_text(content)
    with pytest.raises(CfieError, match=message):
        open_pretrained(str(tmp_path / "bert")).spec.layer_numbers([1])


def test_the_encoder_loads_without_torch(tiny_bert):
    script = f"""
import sys; sys.modules["torch"] = None
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.layers.bert_weights import read_bert
encoder = open_pretrained({str(tiny_bert)!r})
print(encoder.split(["Ada"]), read_bert(encoder, 2)["blocks/inner/kernel"].shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[6]] (2, 12, 20)\n"


def test_a_frozen_encoder_runs_once_for_a_corpus(tiny_bert, monkeypatch):
    encoder, sentences = open_pretrained(str(tiny_bert)), [record.tokens for record in RECORDS]
    first = frozen_encoder(encoder, (2,)).states(as_sentences(encoder, sentences), use_cache=True)
    theirs = TorchEncoder(tiny_bert)
    np.testing.assert_allclose(first, np.concatenate([theirs.word_states(each, (2,)) for each in sentences]), atol=3e-3)
    monkeypatch.delattr(WordEncoder, "_computed")
    assert np.array_equal(frozen_encoder(encoder, (2,)).states(as_sentences(encoder, sentences), True), first)
    with pytest.raises(AttributeError):
        frozen_encoder(encoder, (3,)).states(as_sentences(encoder, sentences), True)


@pytest.mark.parametrize(("site", "scope"), [("input", "one_hop"), ("edge", "parent")])
@pytest.mark.parametrize("frozen", [False, True])
def test_cfie_on_bert_equals_one_masked_pass_per_token(tiny_bert, frozen, site, scope):
    settings = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__bert_frozen": frozen}
    config = tiny_config(mask__site=site, mask__scope=scope, **settings)
    encoder, (architecture, weights, _) = open_pretrained(str(tiny_bert)), random_model(config, RECORDS)
    weights |= {} if frozen else {BERT + name: each for name, each in read_bert(encoder, 3).items()}
    predictor = Predictor(Model(config, architecture.vocabulary, None, encoder, (80,), (), weights), make_mesh())
    found = in_corpus_order(predictor.blocks(predictor.encode(RECORDS), ["x", "x_star"]), ["x", "x_star"])

    slow, theirs = SlowModel(config, architecture.vocabulary, weights, random_vectors()), TorchEncoder(tiny_bert)

    def x(record, masked):
        s = theirs.word_states(record.tokens, masked=masked if site == "input" else ())
        return slow.linear("heads/x", slow.edge(s, record, masked if site == "edge" else ()))

    stars = [x(each, masked_words(scope, each.heads, j))[j] for each in RECORDS for j in range(len(each.tokens))]
    tolerance = 1e-2 if frozen else 1e-4  # A frozen encoder's states are rounded to 16 bits.
    np.testing.assert_allclose(found["x"], np.concatenate([x(each, ()) for each in RECORDS]), atol=tolerance)
    np.testing.assert_allclose(found["x_star"], stars, atol=tolerance)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_tunes_the_encoder_at_its_own_rate_or_does_not_store_it(tiny_bert, tmp_path, monkeypatch, frozen):
    folder = shutil.copytree(tiny_bert, tmp_path / "bert")
    monkeypatch.chdir(tmp_path)
    settings = {"model__encoder": "bert", "model__bert": "./bert", "model__bert_frozen": frozen}
    config = tiny_config(data__dir=str(write_corpus(tmp_path)), rules__tried=("cfie",), train__epochs=2, **settings)
    metrics = cfie_jax.train(config, tmp_path / "run")
    monkeypatch.chdir(tmp_path / "run")
    losses = [json.loads(line)["loss"] for line in (tmp_path / "run/log.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0]

    stored = {name: each for name, each in load_model(tmp_path / "run").weights.items() if name.startswith(BERT)}
    assert bool(stored) != frozen
    for name, before in () if frozen else read_bert(open_pretrained(str(folder)), 3).items():
        assert 0 < np.abs(stored[BERT + name] - before).max() < 20 * config.train.bert_learning_rate, name
    extractor = cfie_jax.load(tmp_path / "run")
    assert extractor.evaluate(cfie_jax.read(tmp_path / "test.jsonl", "ner"))["test"] == metrics["test"]
    assert [each.spans for each in extractor([""])] == [[]]

    (folder / "config.json").write_text((folder / "config.json").read_text() + " ")
    with pytest.raises(CfieError, match="not the one that the model was trained with"):
        cfie_jax.load(tmp_path / "run")


def test_bfloat16_products_give_nearly_the_same_states_and_gradients(tiny_bert):
    encoder = open_pretrained(str(tiny_bert))
    pieces = batch_pieces(as_sentences(encoder, [["Ada", "near", "Sorn"], ["x"]]), np.arange(2), 8)

    def run(half):
        graph, state = jax.eval_shape(lambda: nnx.split(Bert(encoder.spec, [3], nnx.Rngs(0), half)))
        total = jax.value_and_grad(
            lambda weights: jax.numpy.sin(merge_weights(graph, state, weights)(*pieces, 3, Noise())).sum()
        )
        return np.concatenate([np.ravel(each) for each in jax.tree.leaves(jax.jit(total)(read_bert(encoder, 3)))])

    full, half = run(False), run(True)
    assert 0 < np.linalg.norm(full - half) < 0.05 * np.linalg.norm(full)
