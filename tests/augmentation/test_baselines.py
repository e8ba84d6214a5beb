"""GYC and CounterfactualGAN learn to flip a backbone that goes by one word."""

import numpy as np
import pytest

from cfie_jax.augmentation.baselines import gan, gan_networks
from cfie_jax.augmentation.baselines.gan import COUNTERFACTUAL_GAN
from cfie_jax.augmentation.baselines.gyc import GYC
from cfie_jax.augmentation.generation import generate
from cfie_jax.augmentation.generator import Tools
from cfie_jax.augmentation.language_models import CausalLM
from cfie_jax.config.schema import CocoConfig
from cfie_jax.corpus.records import from_relations
from cfie_jax.pretrained.gpt2 import Gpt2Checkpoint
from tests.augmentation.examples import Guesser, examples
from tests.encoders import save_tiny_gpt2

pytestmark = pytest.mark.xdist_group("rivals")


class NearOrNot:
    labels = (None, "near", "by")

    def __call__(self, records):
        return np.array([[0, 0.9, 0.1] if "near" in each.tokens else [0, 0.1, 0.9] for each in records]).reshape(-1, 3)


def corpus(count):
    """The arguments are words that the generators could write, and so could overwrite."""
    rng, records = np.random.default_rng(0), []
    for number in range(count):
        first, second, last = rng.choice(["the", "old", "then", "of"], 3).tolist()
        label = ("near", "by")[number % 2]
        pair = [(0, 1, "ENTITY"), (2, 3, "ENTITY")]
        tokens = [first, label, second, last, "."]
        records.append(from_relations(str(number), tokens, [(pair, label)], pos=["X"] * 5, heads=[1] * 5))
    return examples(records)


def check_flips(generator, tools):
    kept, counts = generate(generator, tools, list)
    assert counts["kept"] >= counts["examples"] / 2
    for candidate, record in kept:
        source = tools.examples[candidate.source]
        assert source.label != candidate.label == NearOrNot.labels[NearOrNot()([record]).argmax()]
        assert [record.tokens[at] for at in (0, 2, 4)] == [source.record.tokens[at] for at in (0, 2, 4)]
    return kept


def test_gyc_finds_flips_with_few_edits(tmp_path):
    gpt2 = CausalLM(Gpt2Checkpoint(str(save_tiny_gpt2(tmp_path, size=32))), half=False)
    kept = check_flips(GYC, Tools(CocoConfig(), 0, backbone=NearOrNot(), gpt2=gpt2, examples=corpus(12)))
    assert np.median([len(candidate.edits) for candidate, _ in kept]) == 1


def test_the_gan_learns_to_write_the_word_of_the_target(monkeypatch):
    monkeypatch.setattr(gan_networks, "SIZE", 16)
    monkeypatch.setattr(gan, "BATCH_SIZE", 8)
    config = CocoConfig(gan_epochs=12, sample=20)
    check_flips(COUNTERFACTUAL_GAN, Tools(config, 0, None, NearOrNot(), Guesser(), examples=corpus(160)))
