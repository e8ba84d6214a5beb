"""Very many labels or spans, and what `check` foresees of training."""

import dataclasses
import io
import tracemalloc

import numpy as np
import pytest

import cfie_jax
from cfie_jax import CfieError, Relation
from cfie_jax.batching.pairing import Pairing
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.corpus.records import from_tokens, write_records
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.effects import Logits
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.inference.decoding import on_host
from cfie_jax.inference.decoding.findings import BatchLogits
from cfie_jax.inference.runner import Runner
from cfie_jax.main import main
from cfie_jax.model.weights import Architecture
from cfie_jax.tasks import task_of
from tests.builders import tiny_config, write_corpus


def many_labels(sentences, length=1):
    tree = {"heads": [0] * length}
    records = [from_tokens(str(at), ["w"] * length, [(0, 1, f"L{at % 2000}")], **tree) for at in range(sentences)]
    return records, Vocabulary.build(records, tiny_config().model)


def crowded(name, spans):
    record = from_tokens(name, [f"{name}w{at}" for at in range(spans)], [(at, at + 1, "X") for at in range(spans)])
    return dataclasses.replace(record, relations=[Relation((0, 1), "knows")])


def test_the_bootstrap_holds_no_table_of_sentences_by_labels():
    records, vocabulary = many_labels(8000)
    scorer = Scorer(records, vocabulary, tiny_config().score)
    tracemalloc.start()
    drawn = scorer.resampled(scorer.gold, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 2000 and (drawn["macro_f1"] == 100).all()


def test_batches_and_blocks_shrink_as_the_tags_grow(monkeypatch):
    (records, vocabulary), config = many_labels(2000, 100), tiny_config()
    corpus, tags = task_of(config, vocabulary).encode(records[:64]), vocabulary.tags("bio").size
    plan = Runner(Architecture(config.model, vocabulary, 0), config.mask, [100], 64, make_mesh()).plan(corpus)
    assert max(len(rows) for rows, _ in plan) <= 24
    monkeypatch.setattr(on_host, "_to_host", lambda corpus, batches, wanted: len(batches))
    batches = [BatchLogits(rows, 100, Logits(np.broadcast_to(0, (len(rows), 100, tags))), None) for rows, _ in plan]
    assert max(on_host.blocks(corpus, batches, ["y"])) <= 2 < len(plan)


def test_a_run_that_dies_while_tuning_does_not_look_finished(tmp_path, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr("cfie_jax.experiment.scoring.tune_rules", out_of_memory)
    parts = {"model__encoder": "word_list", "model__edge": "none", "model__heads": ("x",), "mask__scope": "none"}
    with pytest.raises(MemoryError):
        cfie_jax.train(tiny_config(data__dir=str(write_corpus(tmp_path)), **parts), tmp_path / "run")
    with pytest.raises(CfieError, match=r"has not finished.*--finish"):
        cfie_jax.load(tmp_path / "run")


def test_the_limit_on_spans_is_for_those_that_are_paired():
    pairing = Pairing.learn([crowded("a", 3)], dataclasses.replace(tiny_config().data, pairs="all"))
    assert len(pairing.candidates(crowded("a", 150))) == 150 * 149
    assert len(pairing.candidates(dataclasses.replace(crowded("a", 200), sentence_starts=range(0, 200, 2)))) == 200
    with pytest.raises(CfieError, match=r"Record a has 200 spans.*the most is 150"):
        pairing.candidates(crowded("a", 200))


def test_check_refuses_what_training_refuses_and_takes_the_same_remedy(tmp_path, capsys):
    for name in ("train", "dev", "test"):
        write_records(tmp_path / f"{name}.jsonl", [crowded(f"{name}0", 3), crowded(name, 200 if name == "test" else 3)])
    command = ["check", "--task", "re", "--input", str(tmp_path)]
    assert main(command) == 2
    out, err = capsys.readouterr()
    assert "knows" in out and "Training would refuse this. Record test has 200 spans" in err
    assert main([*command, "--config.data.pairs=listed"]) == 0


@pytest.mark.parametrize(("count", "status"), [(2, 2), (20, 0)])
def test_check_tries_the_split_of_one_file_even_from_a_pipe(monkeypatch, count, status):
    content = "".join(f"Ada B-PER\nw{at} O\n\n" for at in range(count)).encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert main(["check", "--task", "ner", "--input", "-"]) == status
