"""A frozen encoder's states are cached for each sentence. A stand-in encoder gives other numbers at every call."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.corpus.records import from_tokens
from cfie_jax.devices import hosts
from cfie_jax.devices.hardware import CPU
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.inference import state_cache, word_states
from cfie_jax.inference.word_states import WordEncoder
from tests.builders import encoded

LETTERS = SimpleNamespace(
    sha256="letters",
    spec=SimpleNamespace(layer_numbers=tuple),
    split=lambda words: [list(word.encode()) for word in words],
)
TEXTS = ["a b c", "ab c", "a bc", "d e f g h", "i", "j k"]


class Noisy(WordEncoder):
    def __init__(self, meanwhile=lambda: None):
        super().__init__(LETTERS, ModelConfig(), make_mesh(), CPU)
        self.encoded, self._meanwhile = [], meanwhile

    def _computed(self, corpus):
        self.encoded.append(len(corpus.lengths))
        self._meanwhile()
        first_letters = corpus.pieces.ids[corpus.pieces.starts[corpus.words]]
        return np.column_stack([first_letters, np.random.default_rng().random((len(corpus.words), 3))]).astype("f2")

    def by_text(self, texts):
        corpus = corpus_of(texts)
        states = np.asarray(self.states(corpus, use_cache=True))
        assert states[:, 0].tolist() == [ord(word[0]) for text in texts for word in text.split()]
        return {text: part.tolist() for text, part in zip(texts, np.split(states, corpus.starts[1:]), strict=True)}


def corpus_of(texts):
    records = [from_tokens("s", text.split(), heads=[0] * len(text.split())) for text in texts]
    return encoded(records, Vocabulary.build(records, ModelConfig()), LETTERS)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CFIE_CACHE", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("most_mapped", [0, 128])
def test_only_new_sentences_are_encoded(cache, monkeypatch, most_mapped):
    monkeypatch.setattr(state_cache, "MOST_MAPPED", most_mapped)
    encoder = Noisy()
    first = encoder.by_text(TEXTS[:4] + TEXTS[:2])
    grown = encoder.by_text(TEXTS[::-1])
    assert first.items() <= grown.items() and encoder.by_text(TEXTS[1::2]).items() <= grown.items()
    assert encoder.encoded == [4, 2] and len(list(cache.rglob("*.npy"))) == 4


def test_a_large_corpus_is_encoded_in_parts_and_pairs_share_their_sentence(monkeypatch):
    monkeypatch.setattr(word_states, "SHARD_WORDS", 6)
    encoder, corpus, owners = Noisy(), corpus_of(TEXTS), np.array([0, 0, 1, 2, 3, 3, 4, 5])
    pairs = dataclasses.replace(corpus, starts=corpus.starts[owners], lengths=corpus.lengths[owners])
    states, positions = encoder.states(pairs, use_cache=True), np.array([[14, 0], [7, 7]])
    whole = np.concatenate(list(encoder.by_text(TEXTS).values()))
    assert encoder.encoded == [2, 1, 3] and np.array_equal(states[positions], whole[positions])


def test_of_two_runs_at_once_both_get_the_states_that_were_stored_first():
    other = {}
    mine = Noisy(meanwhile=lambda: other.update(Noisy().by_text(TEXTS[:3]))).by_text(TEXTS)
    assert len(other) == 3 and other.items() <= mine.items() and Noisy().by_text(TEXTS) == mine


def test_a_host_helps_to_encode_what_another_lacks_and_keeps_its_own(monkeypatch):
    encoder = Noisy()
    first = encoder.by_text(TEXTS)
    monkeypatch.setattr(hosts, "all_gather", lambda mine: [mine, np.array([1, 4])])
    assert encoder.by_text(TEXTS) == first and encoder.encoded == [6, 2]


@pytest.mark.parametrize("part", ["index", "states"])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_damaged_shard_is_encoded_again(cache, part, is_cut):
    encoder = Noisy()
    encoder.by_text(TEXTS)
    [file] = cache.rglob(f"*.{part}.npy")
    content = file.read_bytes()
    file.write_bytes(content[:-9] if is_cut else content[:-1] + bytes([content[-1] ^ 1]))
    assert encoder.by_text(TEXTS) == encoder.by_text(TEXTS) and encoder.encoded == [6, 6]


def test_a_cache_that_cannot_be_written_costs_only_time(cache, caplog):
    (cache / "states").touch()
    assert len(Noisy().by_text(TEXTS)) == 6 and "cannot be written" in caplog.text
