"""The update, the loop and its checkpoints."""

import dataclasses
import json
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath

from benchmarks.common.measuring import compilations
from cfie_jax import CfieError
from cfie_jax.batching.batches import FILLER
from cfie_jax.batching.encoding import gold_tags
from cfie_jax.batching.schedule import Schedule
from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.devices.hardware import ACCELERATOR, CPU
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.layers import lstm
from cfie_jax.model.weights import BERT
from cfie_jax.training.checkpoints import Checkpoint
from cfie_jax.training.fit import fit
from cfie_jax.training.step import learning_rate
from cfie_jax.training.trainer import Trainer
from tests.builders import random_model, random_records, random_vectors, tiny_config
from tests.slow_model import SlowModel

RECORDS = random_records([3, 9, 4, 8, 2, 7] * 4)
SMALL = {"model__char_size": 0, "model__heads": ("x", "s")}
NO_DROPOUT = {f"model__{name}_dropout": 0.0 for name in ("word", "input", "hidden")}


def make_trainer(config, devices=1, widths=(9,), spoil_tags=0, hardware=CPU, seeds=(0,), given=None, records=RECORDS):
    architecture, weights, sentences = random_model(config, records)
    pretrained = {name: each for name, each in weights.items() if name.startswith(BERT)}
    tags = gold_tags(records, TagSet(architecture.vocabulary.labels, config.model.scheme)) + spoil_tags
    schedules = [
        Schedule(sentences, tags, widths, config.train, seed, devices, hardware.few_programs) for seed in seeds
    ]
    architecture, mesh = dataclasses.replace(architecture, hardware=hardware), make_mesh(jax.devices("cpu")[:devices])
    return Trainer(architecture, schedules, config.train, mesh, given or pretrained)


def losses(trainer, steps):
    return [float(trainer.train_step()[0][0]) for _ in range(steps)]


def fit_one(trainer, config, dev_score, folder):
    def begin(weights):
        score = dev_score(weights)
        return lambda: score

    return fit(trainer, config.train, begin, [epath.Path(folder)])[0]


def copied(tree):
    return jax.tree.map(np.array, tree)


def test_the_loss_is_equation_2_over_the_real_tokens():
    config = tiny_config(train__batch_size=32, train__branch_weight=0.7, **NO_DROPOUT)
    architecture, weights, _ = random_model(config, RECORDS)
    trainer = make_trainer(config, devices=4, given=weights)
    slow = SlowModel(config, architecture.vocabulary, weights, random_vectors())
    expected = slow.loss(RECORDS, trainer.schedules[0].tags, 0.7)
    assert losses(trainer, 1) == pytest.approx([expected], rel=1e-5)


def test_the_lstms_own_backward_pass_equals_autodiff():
    rng = np.random.default_rng(0)
    projected, kernel, weight = (jnp.float32(rng.normal(size=shape)) for shape in ((5, 3, 8), (2, 8), (2, 5, 3, 2)))
    real = (np.arange(5)[:, None] < [5, 2, 0])[..., None]

    def gradients(function):
        return jax.grad(lambda *both: (weight * jnp.stack(function(*both, real, CPU)[:2])).sum(), (0, 1))

    for ours, plain in zip(*(gradients(each)(projected, kernel) for each in (lstm.recur, lstm._scan)), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"model__fusion": "gated"},
        {"model__encoder": "bilstm", "model__edge": "gcn"},
    ],
)
def test_one_step_moves_every_parameter_and_filler_rows_keep_them_finite(changes):
    trainer = make_trainer(tiny_config(**changes))
    before = copied(trainer.state.weights)
    trainer.train_step()
    assert [name for name, value in trainer.state.weights.items() if (value == before[name]).all()] == []
    (filler,) = trainer.feed.batches([(np.full(8, FILLER), trainer.planned(0)[1])])
    state, loss = trainer.update(trainer.state, np.zeros(1, np.uint32), trainer.feed.tables, filler)
    assert loss == 0 and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def test_losses_do_not_depend_on_the_device_count_and_an_uneven_batch_is_padded(caplog):
    config = tiny_config(train__batch_size=6)
    assert losses(make_trainer(config, 4), 6) == pytest.approx(losses(make_trainer(config, 1), 6), rel=1e-4)
    assert "train.batch_size is 6, which 4 devices do not divide" in caplog.text


def test_each_bucket_compiles_once_and_a_checkpoint_restores_on_other_devices(tmp_path):
    config, checkpoint = tiny_config(**SMALL), Checkpoint(epath.Path(tmp_path))
    first, second = make_trainer(config, 4, (4, 9)), make_trainer(config, 1, (4, 9))
    with compilations("update") as durations:
        losses(first, 5)
        checkpoint.save(5, first.snapshot(0)[0])
        expected = losses(first, 4)
        checkpoint.wait()
        first.resume([checkpoint.restore(first.abstract_state)])
        assert losses(first, 4) == expected
    assert len(durations) == 2
    assert not any(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in jax.tree.leaves(first.state))
    second.resume([checkpoint.restore(second.abstract_state)])
    assert losses(second, 4) == pytest.approx(expected, rel=1e-4)


OVERLAPPING = dataclasses.replace(CPU, overlap=True, checkpoint_seconds=ACCELERATOR.checkpoint_seconds)


def test_an_interrupted_run_resumes_to_the_same_weights_and_log(tmp_path):
    config = tiny_config(train__checkpoint_steps=2, train__log_steps=1, **SMALL)

    def run(name, stop_at=None):
        trainer = make_trainer(config)

        def dev_score(_):
            if trainer.step == stop_at:
                raise KeyboardInterrupt
            return trainer.step

        weights, _ = fit_one(trainer, config, dev_score, tmp_path / name)
        lines = map(json.loads, (tmp_path / name / "log.jsonl").read_text().splitlines())
        return copied(weights), [(line["step"], line["loss"]) for line in lines]

    with pytest.raises(KeyboardInterrupt):
        run("cut", stop_at=6)
    assert max(map(int, os.listdir(tmp_path / "cut/checkpoints/latest"))) == 4
    np.testing.assert_equal(run("cut"), run("whole"))


@pytest.mark.parametrize(
    ("scores", "best", "options"), [([1.0, 5.0, 4.0, 3.0], 2, OVERLAPPING), ([1.0, 5.0, 5.0, 5.0], 4, CPU)]
)
def test_early_stopping_gives_the_best_epochs_weights(tmp_path, scores, best, options):
    config, seen = tiny_config(train__epochs=9, train__patience=2, **SMALL), []

    def dev_score(weights):
        seen.append(copied(weights))
        return scores[len(seen) - 1]

    for _ in range(2):  # The second time it is all read from the checkpoints.
        weights, epoch = fit_one(make_trainer(config, hardware=options), config, dev_score, tmp_path)
        assert (len(seen), epoch, max(map(int, os.listdir(tmp_path / "checkpoints/latest")))) == (4, best, 12)
        np.testing.assert_equal(copied(weights), seen[best - 1])


def test_the_last_epoch_can_be_kept_whatever_dev_says(tmp_path):
    config, scores = tiny_config(train__keep="last", train__patience=0, **SMALL), iter([3, 2, 1])
    assert fit_one(make_trainer(config), config, lambda _: next(scores), tmp_path)[1] == 3


def test_a_non_finite_loss_stops_the_run_before_it_is_saved(tmp_path):
    config = tiny_config(**SMALL)
    trainer = make_trainer(config, hardware=dataclasses.replace(OVERLAPPING, checkpoint_seconds=0))
    trainer.state.weights["heads/x/bias"] *= np.nan
    with pytest.raises(CfieError, match="diverged"):
        fit_one(trainer, config, lambda _: 0.0, tmp_path)
    assert not list(tmp_path.glob("checkpoints/*/*"))


def test_a_tag_out_of_range_is_caught_on_the_host():
    with pytest.raises(ValueError, match="outside the model's tags"):
        make_trainer(tiny_config(**SMALL), spoil_tags=7)


def test_learning_rate_warms_up_and_then_decays():
    settings = {"train__epochs": 10, "train__learning_rate": 1.0, "train__warmup_steps": 4}
    stepped = learning_rate(tiny_config(train__schedule="exponential", **settings).train, 10)
    assert [float(stepped(step)) for step in (0, 3, 9, 10, 25)] == pytest.approx([0.25, 1, 1, 0.9, 0.81])
    assert float(learning_rate(tiny_config(**settings).train, 10)(50)) == pytest.approx(0.5)


def test_accumulating_and_rematerialising_take_the_same_steps(tiny_bert):
    bert = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__edge": "mlp", "mask__scope": "none"}
    quiet = SMALL | NO_DROPOUT | {"train__warmup_steps": 0}
    for base, change in ((quiet, {"train__accumulate": 2}), (quiet | bert, {"model__bert_remat": True})):
        plain, changed = (losses(make_trainer(tiny_config(**base | each)), 3) for each in ({}, change))
        assert changed == pytest.approx(plain, rel=1e-4)


def test_a_small_corpus_is_gone_over_several_times_in_an_epoch():
    schedule = make_trainer(tiny_config(train__min_epoch_steps=8, **SMALL)).schedules[0]
    rows = np.concatenate([schedule.rows(step)[1] for step in range(schedule.steps_per_epoch)])
    assert np.bincount(rows).tolist() == [3] * len(RECORDS)
