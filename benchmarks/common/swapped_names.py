"""A split whose arguments' names are swapped for others of their type, from the same split."""

from collections.abc import Sequence

import numpy as np

from cfie_jax.augmentation.recombine.names import names_by_type, other_names, renamed
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record
from cfie_jax.syntax.annotate import annotate
from cfie_jax.syntax.needs import EVERYTHING


def with_swapped_names(records: Sequence[Record], config: Config) -> tuple[list[Record], float]:
    """Returns the records, parsed afresh, and the percentage of their arguments that were swapped."""
    parsed, rng = annotate(records, config, "the split", EVERYTHING), np.random.default_rng(0)
    pool = names_by_type((record, relation.args) for record in parsed for relation in record.relations)
    swapped, changed, total = [], 0, 0
    for record in parsed:
        arguments = sorted({index for relation in record.relations for index in relation.args})
        swapped.append(renamed(record, other_names(record, arguments, pool, rng)))
        changed += sum(swapped[-1].spans[index].text != record.spans[index].text for index in arguments)
        total += len(arguments)
    return annotate(swapped, config, "the swapped split", EVERYTHING), round(100 * changed / total, 1)
