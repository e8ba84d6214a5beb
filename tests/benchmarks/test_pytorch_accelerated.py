"""The yardstick for accelerators against the plain PyTorch one. Nothing here is timed, compiled or captured."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.pytorch.accelerated import decoding, inference_job, setups, training_job
from benchmarks.pytorch.accelerated.setup import setup_named
from benchmarks.pytorch.bert import PyTorchBert
from benchmarks.pytorch.tagger import PyTorchTagger, PyTorchTrainer, Tuning, to_tensors, total
from cfie_jax.batching.batches import FILLER, make_batch, shape_for
from cfie_jax.config.schema import Config
from cfie_jax.model.weights import BERT
from cfie_jax.pretrained.encoders import BertSpec
from tests.builders import random_model, random_records, tiny_config

pytestmark = pytest.mark.xdist_group("pytorch_accelerated")

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
SETTINGS = {f"model__{name}_dropout": 0.0 for name in ("word", "input", "hidden")}
SETTINGS |= {"train__learning_rate": 0.01, "train__clip": 1.0, "train__weight_decay": 0.01}
LENGTHS = [1, 4, 3, 2, 4, 5, 3]
PLAN = [([1, 0, 2], 4), ([5, 3, FILLER], 6), ([3, 4, 6], 4), ([0, FILLER, FILLER], 6)]
"""Rows and widths. Each shape comes back with other sentences."""
TAGS = 7


class Case(NamedTuple):
    config: Config
    bert: BertSpec | None
    weights: dict
    vectors: np.ndarray
    batches: list

    def oracle(self):
        if self.bert:
            return PyTorchBert(self.config.model, self.weights, Tuning(), self.bert)
        return PyTorchTagger(self.config.model, self.weights, Tuning())

    def with_tags(self):
        rng = np.random.default_rng(0)
        return [(batch, rng.integers(TAGS, size=batch.tokens.shape)) for batch in self.batches]

    def training(self, setup, half=False):
        return training_job(setup, *self[:4], self.with_tags, CPU, half)

    def inference(self, setup, half=False):
        return inference_job(setup, *self[:4], lambda: self.batches * 2, CPU, half)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On tiny tensors, threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def tagger():
    config, everything = tiny_config(data__benchmark=True, **SETTINGS), np.arange(len(LENGTHS))[None]
    _, weights, corpus = random_model(config, random_records([*LENGTHS, 60]))  # The last one has every label.
    batches = [make_batch(corpus, np.array(rows), shape_for(corpus, everything, width, 1)) for rows, width in PLAN]
    assert len(weights["heads/x/bias"]) == TAGS
    return Case(config, None, weights, corpus.lexicon.vectors, batches)


@pytest.fixture(scope="module")
def bert(tagger):
    """A BERT without a tokenizer, whose words have one random piece or two."""
    rng, size, inner, layers = np.random.default_rng(0), 8, 12, 2
    spec = BertSpec(20, size, inner, layers, 2, 16, 0, 1e-12, 0.0, 0.0, cls=1, sep=2, mask=3)
    kernels = {
        "query_key_value": (size, 3 * size),
        "attended": (size, size),
        "inner": (size, inner),
        "output": (inner, size),
    }
    shapes = {
        "pieces": (20, size),
        "positions": (16, size),
        "segment": (size,),
        "norm/scale": (size,),
        "norm/bias": (size,),
    }
    for name, shape in kernels.items():
        shapes |= {f"blocks/{name}/kernel": (layers, *shape), f"blocks/{name}/bias": (layers, shape[1])}
    for name, part in itertools.product(("attended", "output"), ("scale", "bias")):
        shapes[f"blocks/{name}_norm/{part}"] = (layers, size)
    shapes = {BERT + name: each for name, each in shapes.items()} | {
        "heads/x/kernel": (size, TAGS),
        "heads/x/bias": (TAGS,),
    }
    weights = {name: rng.normal(name.endswith("scale"), 0.4, each).astype(np.float32) for name, each in shapes.items()}

    def with_pieces(batch):
        owners = np.full((len(batch.lengths), 2 * batch.tokens.shape[1]), -1, np.int32)
        for row, length in zip(owners, batch.lengths, strict=True):
            own = np.repeat(np.arange(length), rng.integers(1, 3, length))
            row[: len(own)] = own
        return batch._replace(pieces=rng.integers(4, 20, owners.shape) * (owners >= 0), piece_words=owners)

    model = {"model__encoder": "bert", "model__edge": "none", "model__heads": ("x",), "mask__scope": "none"}
    config = tiny_config(**SETTINGS, **model, train__branch_weight=0.0)
    return Case(config, spec, weights, tagger.vectors, [with_pieces(batch) for batch in tagger.batches])


@pytest.fixture(params=["tagger", "bert"])
def case(request):
    return request.getfixturevalue(request.param)


def by_brute_force(sentences):
    """The spans and confidences of the best of all valid sequences, for each sentence's [tokens, tags] scores."""
    spans, confidences = [], []
    for row, scores in enumerate(sentences):
        length, size = scores.shape
        paths = np.indices([size] * length).reshape(length, -1).T
        before, continues = np.pad(paths, ((0, 0), (1, 0)))[:, :-1], (paths > 0) & (paths % 2 == 0)
        paths = paths[(~continues | (before == paths) | (before == paths - 1)).all(1)]
        best = paths[scores[np.arange(length), paths].sum(1).argmax()]
        own = scores[np.arange(length), best] - np.logaddexp.reduce(scores, axis=1)
        for start in np.flatnonzero(best % 2):
            end = next(at for at in range(start + 1, length + 1) if at == length or best[at] != best[start] + 1)
            spans.append([row, start, end, best[start] // 2])
            confidences.append(np.exp(own[start:end].mean()))
    return spans, confidences


def assert_same_spans(found, expected, rtol):
    assert found[0].tolist() == expected[0]
    np.testing.assert_allclose(found[1], expected[1], rtol=rtol)


@pytest.mark.parametrize("compiled", [False, True], ids=["token by token", "in chunks"])
def test_the_decoder_finds_the_best_valid_sequence(monkeypatch, compiled):
    monkeypatch.setattr(decoding, "region", lambda function, _: function)
    rng = np.random.default_rng(0)
    scores, bias = rng.normal(size=(5, 60, 8)).astype(np.float32), np.float32([0.5, 0, 0.7, 0, 0.7])
    lengths = np.append(rng.integers(1, 6, 59), 0)
    decode = decoding.Decoder(torch.tensor(bias), compiled)
    expected = by_brute_force(scores[:length, row, :5] + bias for row, length in enumerate(lengths[:-1]))
    assert {end - start for _, start, end, _ in expected[0]} == {1, 2, 3, 4, 5}
    assert_same_spans(decoding.spans_of(decode(torch.tensor(scores), torch.tensor(lengths)).numpy()), expected, 1e-5)

    # A span over several chunks, as many spans as tokens, and no span.
    tags = torch.tensor([[1] + [2] * 16, [3] * 17, [0] * 17]).T
    spans, _ = decoding.spans_of(decode(9.0 * torch.eye(5)[tags], torch.tensor([17] * 3)).numpy())
    assert spans.tolist() == [[0, 0, 17, 0], *([1, at, at + 1, 1] for at in range(17))]


def test_every_setup_gives_the_spans_of_the_oracles_logits(case):
    oracle, expected = case.oracle().eval().requires_grad_(False), []
    for batch in case.batches:
        logits = total(oracle(to_tensors(batch, CPU), torch.tensor(case.vectors)))
        expected.append(by_brute_force(each.numpy() for each in logits.split([n for n in batch.lengths if n])))
    assert sum(len(spans) for spans, _ in expected) > 5
    for setup, half in [*itertools.product(setups(CPU), [False]), ("fixed", True), ("fixed+fp16_lstm", True)]:
        for found, own in zip(case.inference(setup, half)(), expected * 2, strict=True):
            assert_same_spans(found, own, 0.05 if half else 1e-4)


def test_every_setup_takes_the_oracles_steps(case):
    oracle, vectors = PyTorchTrainer(case.oracle(), case.config.train), torch.tensor(case.vectors)
    expected = [[oracle.step(*each, vectors).item() for each in case.with_tags()][-1] for _ in range(2)]
    assert expected[1] < 0.9 * expected[0]
    for setup, half in [*itertools.product(setups(CPU), [False]), ("fixed", True), ("fixed+fp16_lstm", True)]:
        job = case.training(setup, half)
        np.testing.assert_allclose([job(), job()], expected, rtol=0.03 if half else 1e-4)


class Recorder(TorchDispatchMode):
    """Notes each operation, with the type and shape of its first result."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        first = result[0] if isinstance(result, tuple | list) and result else result
        self.calls.append(
            (operation.overloadpacket.__name__, getattr(first, "dtype", None), getattr(first, "shape", None))
        )
        return result


def test_a_step_with_dropout_can_be_captured_and_multiplies_in_bf16(case):
    """Batches of one shape take the same operations, none of which reads a value on the host or brings one from it."""
    model = dataclasses.replace(case.config.model, word_dropout=0.1, input_dropout=0.1, hidden_dropout=0.1)
    case, queue = case._replace(config=dataclasses.replace(case.config, model=model)), []
    training = training_job("fixed", *case[:4], lambda: [queue.pop()], CPU, True)
    inference = inference_job("fixed", *case[:4], lambda: [queue.pop()[0]], CPU, True)
    for job, reads, in_f32 in ((training, 1, 0), (inference, 0, 1)):
        first, _, second, _ = case.with_tags()
        queue += [second, first, first]
        job()
        with Recorder() as one:
            job()
        with Recorder() as other:
            job()
        assert one.calls == other.calls
        names = [name for name, _, _ in one.calls]
        assert names.count("_local_scalar_dense") == reads  # The job's last loss.
        assert not {"nonzero", "masked_select", "lift_fresh"}.intersection(names)
        products = [dtype for name, dtype, _ in one.calls if name in ("mm", "addmm", "matmul", "linear")]
        assert products.count(torch.bfloat16) == len(products) - in_f32 > 0


def test_what_cannot_run_as_asked_raises(tagger):
    assert len({setup_named(name, CUDA) for name in setups(CUDA)}) == 7
    with pytest.raises(ValueError, match="needs a CUDA device"):
        tagger.training("cuda_graph")
    with pytest.raises(ValueError, match="no setup fastest"):
        tagger.inference("fastest")
    with pytest.raises(ValueError, match=r"model\.scheme to be bio"):
        tagger._replace(config=tiny_config(model__scheme="bioes")).inference("eager")
    with pytest.raises(ValueError, match="no batch"):
        tagger._replace(batches=[]).training("eager")()
    with pytest.raises(FloatingPointError):
        tagger._replace(vectors=tagger.vectors * np.nan).training("eager")()
