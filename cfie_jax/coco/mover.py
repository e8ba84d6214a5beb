"""MoverScore (Zhao et al., 2019) over single words: the similarity filter of RM/REP-CT."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float


def inverse_frequencies(sentences: Sequence[Sequence[str]]) -> Callable[[Sequence[str]], np.ndarray]:
    """The function from words to their smoothed IDF in these sentences, which is always above 0."""
    counts = Counter(word for words in sentences for word in set(map(str.lower, words)))
    return lambda words: np.log((len(sentences) + 2) / (1 + np.array([counts[word.lower()] for word in words])))


def mover_score(
    a: Float[np.ndarray, "words size"],
    weights_a: Float[np.ndarray, " words"],
    b: Float[np.ndarray, "others size"],
    weights_b: Float[np.ndarray, " others"],
) -> float:
    """1 less the earth mover's distance between two weighted sets of unit vectors."""
    from scipy.stats import wasserstein_distance_nd

    a, b = (each / np.maximum(np.linalg.norm(each, axis=1, keepdims=True), 1e-12) for each in (a, b))
    return 1 - float(wasserstein_distance_nd(a, b, weights_a, weights_b))
