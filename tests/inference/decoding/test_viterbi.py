import itertools
import re

import numpy as np
import pytest

from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.inference.decoding.numpy_viterbi import Decoder


def valid_sequences(scheme, length):
    """Every valid sequence over two labels with its spans, by a regular expression over all sequences."""
    letters, span = ("ObiBI", "bi*|BI*") if scheme == "bio" else ("ObiesBIES", "s|bi*e|S|BI*E")
    for tags in itertools.product(range(len(letters)), repeat=length):
        text = "".join(letters[tag] for tag in tags)
        if re.fullmatch(f"(O|{span})*", text):
            yield tags, [(*match.span(), int(match[0].isupper())) for match in re.finditer(span, text)]


@pytest.mark.parametrize("offset", [-1.5, 0.0, 1.0])
@pytest.mark.parametrize("scheme", ["bio", "bioes"])
def test_decoder_finds_the_best_valid_sequence(scheme, offset):
    rng, tags = np.random.default_rng(0), TagSet(["a", "b"], scheme)
    lengths = rng.integers(1, 5, 120)
    scores = rng.normal(size=(lengths.sum(), tags.size)).astype(np.float32)
    valid, expected = {length: list(valid_sequences(scheme, length)) for length in range(1, 5)}, []
    for start, length in zip(np.cumsum(lengths) - lengths, lengths, strict=True):
        own = scores[start : start + length] + offset * (np.arange(tags.size) == 0)
        totals = [own[np.arange(length), sequence].sum() for sequence, _ in valid[length]]
        expected += [[start + a, start + b, label] for a, b, label in valid[length][np.argmax(totals)][1]]
    assert sorted(Decoder(scores, lengths, tags).spans(offset).tolist()) == expected


def test_a_span_never_runs_into_the_next_sentence():
    scores = np.float32([[0, 9, 0], [0, 1, 9]])
    assert Decoder(scores, np.array([1, 1]), TagSet(["a"], "bio")).spans().tolist() == [[0, 1, 0], [1, 2, 0]]


def test_confidence_is_the_geometric_mean_of_the_tags_probabilities():
    decoder = Decoder(np.log([[0.05, 0.9, 0.05], [0.3, 0.3, 0.4]]), np.array([2]), TagSet(["a"], "bio"))
    assert decoder.confidence(decoder.spans()) == pytest.approx([0.6])
