"""MoverScore (Zhao et al., 2019) over unigrams: the similarity filter of RM/REP-CT."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float


def inverse_frequencies(sentences: Sequence[Sequence[str]]) -> Callable[[Sequence[str]], np.ndarray]:
    """Returns a function from words to their smoothed IDF in `sentences`, which is always above 0."""
    counts = Counter(word for words in sentences for word in set(map(str.lower, words)))
    return lambda words: np.log((len(sentences) + 2) / (1 + np.array([counts[word.lower()] for word in words])))


def mover_score(
    a: Float[np.ndarray, "words size"],
    weights_a: Float[np.ndarray, " words"],
    b: Float[np.ndarray, "others size"],
    weights_b: Float[np.ndarray, " others"],
) -> float:
    """Returns 1 minus the earth mover's distance between two weighted sets of vectors, scaled to unit length."""
    from scipy.stats import wasserstein_distance_nd

    a, b = (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12) for rows in (a, b))
    return 1 - float(wasserstein_distance_nd(a, b, weights_a, weights_b))
