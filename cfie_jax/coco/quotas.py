"""How many records each example gets from the generators that keep its label."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cfie_jax.coco.examples import Example
from cfie_jax.coco.tools import Tools

MAX_COPIES = 8
"""More records than this from one example would teach little but its own words."""


def draws(sources: Sequence[Example], tools: Tools, rng: np.random.Generator) -> Iterator[tuple[Example, int]]:
    """Yields each source once for each record that it gets, with that record's number.

    A source's share is its label's count to the power of minus `coco.balance`. In all they get `coco.copies` each, or
    `coco.limit` if that is fewer, less what exceeds MAX_COPIES.
    """
    config, counts = tools.config, Counter(example.label for example in tools.examples)
    shares = np.array([counts[source.label] for source in sources], float) ** -config.balance
    expected = np.minimum(shares / shares.sum() * min(config.copies * len(sources), config.limit), MAX_COPIES)
    for source, copies in zip(sources, np.floor(expected + rng.random(len(sources))).astype(int), strict=True):
        yield from ((source, copy) for copy in range(copies))
