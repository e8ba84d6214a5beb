"""COSY (Yu et al., 2021), as the CoCo paper adapts it: the same words, tree and label, with random POS and deprels.

COSY's own loss term is left out, so it changes nothing that R-BERT reads.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cfie_jax.augmentation.edits import Candidate
from cfie_jax.augmentation.generator import Generator, Job, Tools


def _cosy(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    rng = np.random.default_rng([tools.seed, 2])
    tag_sets = {name: sorted({tag for job in jobs for tag in getattr(job.source, name)}) for name in ("pos", "deprels")}
    for source, _ in jobs:
        columns = {name: rng.choice(tags, len(source.heads)).tolist() for name, tags in tag_sets.items()}
        yield Candidate(source.number, None, source.label, (), columns)


COSY = Generator(_cosy, takes_donors=False, checked=False)
