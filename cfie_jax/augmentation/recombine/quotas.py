"""How many records each example gets from the generators that keep its label."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Tools

MAX_COPIES = 8
"""More records than this from one example would teach little but its own words."""
MAX_SOURCE_TOKENS = 1_000_000
"""Each generated record holds its whole source, so long documents get fewer."""


def draws(sources: Sequence[Example], tools: Tools, rng: np.random.Generator) -> Iterator[tuple[Example, int]]:
    """Yields each source once for each record that it gets, with that record's number.

    A source's share is its label's count to the power of minus `coco.balance`. They get `coco.copies` each on average,
    within `coco.limit` and the two limits above.
    """
    if not sources:
        return
    config, counts = tools.config, Counter(example.label for example in tools.examples)
    shares = np.array([counts[source.label] for source in sources], float) ** -config.balance
    mean_length = np.average([source.whole_length for source in sources], weights=shares)
    total = min(config.copies * len(sources), config.limit, MAX_SOURCE_TOKENS / mean_length)
    expected = np.minimum(shares / shares.sum() * total, max(MAX_COPIES, config.copies))
    for source, copies in zip(sources, np.floor(expected + rng.random(len(sources))).astype(int), strict=True):
        yield from ((source, copy) for copy in range(copies))
