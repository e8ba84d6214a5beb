"""The accelerator's options, run on the CPU and held equal to the plain ones, and lowered for CUDA and TPU."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

from cfie_jax.batching.batches import into_rows, make_batch, shape_for
from cfie_jax.config.schema import ModelConfig
from cfie_jax.devices import hardware
from cfie_jax.devices.hardware import ACCELERATOR, CPU, compiler_options, options_for, precision_of
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.layers import lookup
from cfie_jax.layers.char_cnn import word_maxima
from cfie_jax.layers.dropout import Noise, row_keys
from tests.builders import (
    random_model,
    random_records,
    relation_config,
    relation_records,
    tiny_config,
    write_corpus,
    write_relation_corpus,
)
from tools.estimates.steps import steps_of

EXACT = dataclasses.replace(ACCELERATOR, half=False)
NO_MASK = {"model__edge": "none", "model__heads": ("x",), "mask__scope": "none"}


def config_of(model, bert, **changes):
    return {
        "tagger": lambda: tiny_config(**changes),
        "bert_crf": lambda: tiny_config(
            model__encoder="bert",
            model__bert=str(bert),
            model__bert_layers=(1, 3),
            model__crf=True,
            **NO_MASK | changes,
        ),
        "attention": lambda: relation_config(
            model__readout="attention", model__bidirectional=False, model__input_features=("role",), **changes
        ),
        "between": lambda: relation_config(
            model__readout="between", model__encoder="words", model__edge="aggcn", model__prune=1, **changes
        ),
    }[model]()


def outputs_and_gradients(config, options):
    """With dropout, and for BERT with sentences beyond its position limit."""
    records = (relation_records if config.task == "re" else random_records)([9, 5, 7, 6, 8])
    architecture, weights, sentences = random_model(config, records)
    architecture, rows = dataclasses.replace(architecture, hardware=options), into_rows(np.arange(5), 6, 1)
    batch = make_batch(sentences, rows[0], shape_for(sentences, rows, int(sentences.sizes.max()), 1))

    def loss(weights):
        model, noise = architecture.bind(weights), Noise(row_keys(1, 2, jnp.arange(6)))
        y = model.logits(*model.factual(batch, sentences.lexicon.vectors, noise), batch, noise)[0][:5]
        gold = jnp.zeros(y.shape[:2], int).at[:, 1].set(1)
        return (model.crf.loss(y, gold, batch.lengths[:5]) if model.crf else jax.nn.logsumexp(y, -1)).mean(), y

    gradients, y = jax.jit(jax.grad(loss, has_aux=True))(weights)
    return {"y": y} | gradients


@pytest.mark.parametrize("model", ["tagger", "bert_crf", "attention"])
def test_the_options_give_the_plain_logits_and_gradients_and_in_bfloat16_nearly_so(tiny_bert, model):
    config = config_of(model, tiny_bert)
    plain, exact = outputs_and_gradients(config, CPU), outputs_and_gradients(config, EXACT)
    for name in plain:
        np.testing.assert_allclose(exact[name], plain[name], rtol=1e-3, atol=2e-5, err_msg=name)
    if config.task != "re":
        half, full = (
            np.concatenate([np.ravel(array) for array in outputs.values()])
            for outputs in (outputs_and_gradients(config, ACCELERATOR), plain)
        )
        assert 1e-4 < np.linalg.norm(half - full) / np.linalg.norm(full) < 0.05


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def races(equation):
    """Whether a scatter's result could depend on the order in which a GPU's threads arrive."""
    name = equation.primitive.name
    if not name.startswith("scatter") or equation.params["unique_indices"] or name in ("scatter-max", "scatter-min"):
        return False
    return name != "scatter-add" or jnp.issubdtype(equation.outvars[0].aval.dtype, jnp.floating)


@pytest.mark.parametrize("model", ["tagger", "bert_crf", "attention", "between"])
def test_the_steps_lower_for_cuda_and_tpu_and_sum_nothing_in_a_race(tiny_bert, tmp_path, monkeypatch, model):
    write = write_relation_corpus if model in ("attention", "between") else write_corpus
    config = config_of(model, tiny_bert, data__dir=str(write(tmp_path, (8, 2, 2))))
    monkeypatch.setattr(lookup, "LARGEST_ONE_HOT", 150)
    monkeypatch.setattr(hardware, "ACCELERATOR", dataclasses.replace(ACCELERATOR, general_step_up_to=0))
    for name, _, step, arguments in steps_of(config, make_mesh()):
        traced = step.trace(*arguments)
        assert [equation for equation in equations(traced.jaxpr.jaxpr) if races(equation)] == [], name
        text = traced.lower(lowering_platforms=("cuda", "tpu")).as_text()
        assert ("bf16" in text) == (name != "decoding") and "threefry" not in text


def test_a_plain_look_up_is_a_race():
    traced = jax.jit(jax.grad(lambda table: lookup.take_rows(table, jnp.zeros(3, int), CPU).sum())).trace(jnp.eye(2))
    assert any(map(races, equations(traced.jaxpr.jaxpr)))


@pytest.mark.parametrize("limit", [0, 1 << 23])
def test_sums_by_id_equal_a_scatter(monkeypatch, limit):
    monkeypatch.setattr(lookup, "LARGEST_ONE_HOT", limit)
    rng = np.random.default_rng(0)
    ids, values = np.minimum(rng.zipf(1.4, 1000), 299), rng.normal(size=(1000, 3)).astype(np.float32)
    expected = np.zeros((300, 3))
    np.add.at(expected, ids, values)
    sums = jax.jit(lambda *both: lookup.sum_by_id(*both, 300, False))(values, ids)
    np.testing.assert_allclose(sums, expected, atol=1e-4)
    assert not sums[np.setdiff1d(np.arange(300), ids)].any()


def test_tied_characters_share_a_words_gradient():
    x, owners = jnp.array([[1.0, 2], [1, 5], [0, 3], [4, 4]]), jnp.array([0, 0, 0, 2])
    gradient = jax.jit(jax.grad(lambda x: jnp.maximum(word_maxima(x, owners, 3), -9).sum()))(x)
    assert gradient.tolist() == [[0.5, 0], [0.5, 1], [0, 0], [1, 1]]


def test_the_setting_chooses_the_options_and_the_precision():
    assert [options_for("auto", platform) for platform in ("cpu", "gpu", "tpu")] == [CPU, ACCELERATOR, ACCELERATOR]
    assert (options_for("cpu", "gpu"), options_for("accelerator", "cpu")) == (CPU, ACCELERATOR)
    bert, full = ModelConfig(encoder="bert"), ModelConfig(encoder="bert", bert_precision="f32")
    assert ACCELERATOR.half_bert(bert) and not CPU.half_bert(bert)
    assert [precision_of(CPU, bert, platform) for platform in ("cpu", "gpu", "tpu")] == ["f32", "TF32", "bf16"]
    assert precision_of(ACCELERATOR, full, "gpu") == "bf16 (BERT: TF32)"


def test_xla_knows_the_gpus_compiler_options():
    assert jax.jit(jnp.negative, compiler_options=compiler_options("gpu"))(1) == -1
    with pytest.raises(Exception, match="xla_gpu_unheard_of"):
        jax.jit(jnp.negative, compiler_options={"xla_gpu_unheard_of": True})(1)
