"""The PyTorch yardstick is our model. Nothing here is timed."""

from functools import partial

import numpy as np
import pytest
import torch

from benchmarks.pytorch.tagger import PyTorchTagger, PyTorchTrainer, Tuning
from benchmarks.throughput import on_cpu, ours, peers, text, text_models, theirs
from benchmarks.throughput.figures import job_figures
from benchmarks.throughput.jobs import Job, Spec
from benchmarks.throughput.padding import padding_share, typical_start
from benchmarks.throughput.prepared import Prepared
from benchmarks.throughput.turns import TaskFailed, in_turns
from cfie_jax import load
from cfie_jax.devices.hardware import CPU
from cfie_jax.storage.model_folder import load_model
from cfie_jax.training.trainer import Trainer
from tests.builders import random_records, tiny_config, write_corpus
from tests.encoders import save_tiny_encoder
from tests.inference.test_stream import BARE
from tests.taking_turns import noting
from tests.training.test_training import NO_DROPOUT

pytestmark = pytest.mark.xdist_group("benchmarks")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("data"))
    (folder / "glove.txt").write_text("the 1 2 3\nAda 0 1 0\n")
    constant_rate = {"train__warmup_steps": 0, "train__schedule": "exponential"}
    return tiny_config(
        data__benchmark=True,
        data__dir=str(folder),
        data__vectors=str(folder / "glove.txt"),
        **constant_rate,
        **NO_DROPOUT,
    )


@pytest.fixture(scope="module")
def tagger(config):
    return Prepared.of(config)


@pytest.mark.parametrize("work", ["inference", "counterfactual"])
def test_each_of_pytorchs_setups_gives_our_logits_and_other_logits_do_not_count(tagger, work):
    job = Job(Spec("tagger", work, 8, 2), tagger, CPU)
    own = job.sizes() | {"seconds": [1.0], "output": ours.job_for(job)()}
    setups = {repr(each): {"seconds": [2.0], "output": theirs.cpu_job(job, each)()} for each in theirs.cpu_tunings(job)}
    wrong = {name: [block + 0.01 for block in blocks] for name, blocks in own["output"].items()}
    figures = job_figures(own, setups | {"wrong": {"seconds": [0.1], "output": wrong}})
    assert len(setups) >= 4 and all(figures["pytorch"][name]["logit_difference"] < 1e-5 for name in setups)
    assert "error" in figures["pytorch"]["wrong"] and figures["over_pytorch"]["median"] == 2


def test_pytorch_takes_our_training_steps(tagger):
    job = Job(Spec("tagger", "training", 8, 4), tagger, CPU)
    [schedule], train = job.schedules, job.config.train
    other = PyTorchTrainer(PyTorchTagger(job.config.model, job.weights, Tuning()), train)
    vectors = torch.as_tensor(schedule.corpus.lexicon.vectors)
    expected = [float(other.step(*schedule.batch(step), vectors)) for step in range(4)]
    trainer = Trainer(job.architecture, job.schedules, train, job.mesh, job.weights)
    np.testing.assert_allclose([trainer.train_step()[0][0] for _ in range(4)], expected, rtol=1e-3)


def test_the_benchmark_reports_its_figures_on_a_cpu(tagger, monkeypatch):
    monkeypatch.setattr(on_cpu, "large_product", lambda: (int, 1))
    specs = [Spec("tagger", work, 8, 2) for work in ("training", "inference", "counterfactual")]
    [figures] = on_cpu.measure({"tagger": tagger}.get, False, 1, specs)
    ratios = ("counterfactual_over_plain", "train_over_pytorch_tuned", "counterfactual_over_pytorch_tuned")
    assert all(figures[name] > 0 for name in (*ratios, "train_share_of_peak"))


def test_raw_text_is_timed_on_a_model_that_predicts_as_much_as_a_trained_one(config, tmp_path):
    encoder = {"model__encoder": "bert", "model__bert": str(save_tiny_encoder(tmp_path / "bert", "bert", limit=256))}
    settings = BARE | encoder | {"data__dir": config.data.dir, "data__spacy_model": "blank:en"}
    texts = [record.text for record in random_records([9] * 30, seed=5)]
    folder = text_models.write_model(tiny_config(**settings), texts, tmp_path / "model")
    extractor = load(folder)
    assert 15 < sum(len(record.spans) for record in extractor(texts)) < 45
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(peers.importlib.util, "find_spec", lambda name: None)
        systems = peers.with_encoder(load_model(folder), tmp_path) | {"ours": extractor}
    figures = text.side_by_side(systems, {"documents": [" ".join(texts)]}, 1, "ours")
    assert figures.keys() == {"ours", "transformers, f32", "transformers, bf16"}
    assert figures["transformers, f32"]["documents"]["ours_over_it"]["median"] > 0


def test_a_short_job_is_padded_like_the_epoch_and_neither_more_nor_less():
    nearly_empty, full_up, usual = (10, 12, 100), (100, 100, 100), (86, 96, 100)
    counts = np.array([nearly_empty, *[full_up] * 6, usual, usual, full_up])
    assert padding_share(counts) == pytest.approx(0.118)
    assert typical_start(counts, 2) == 7
    assert typical_start(counts, 99) == 0


def test_all_tasks_get_ready_before_the_first_turn_and_one_that_fails_costs_no_other_its_result(tmp_path):
    log = tmp_path / "log"
    first, failure, last = in_turns([partial(noting, log, name) for name in ("a", "broken", "b")])
    lines = log.read_text().splitlines()
    assert (first, last) == ("a", "b") and isinstance(failure, TaskFailed) and "broken" in str(failure)
    assert sorted(lines[:2]) == ["a is ready", "b is ready"]
    assert lines[2:] == ["a is timed", "b is timed"]


def test_a_task_that_is_not_ready_in_time_is_ended(tmp_path):
    (failure,) = in_turns([partial(noting, tmp_path / "log", "a")], ready_seconds=0)
    assert "ran out of time" in str(failure) and not (tmp_path / "log").exists()
