"""The planner places every sentence once, in shapes that depend on lengths alone."""

import numpy as np
import pytest

from cfie_jax.batching.batches import FILLER
from cfie_jax.batching.planning import Planner
from cfie_jax.devices.hardware import ACCELERATOR, CPU

SIZES = np.append(np.random.default_rng(0).gamma(6, 6, 4000).astype(int) + 1, [1, 128, 129, 700])


@pytest.mark.parametrize("shards", [1, 4])
@pytest.mark.parametrize("options", [CPU, ACCELERATOR], ids=lambda options: options.name)
def test_every_sentence_gets_a_row_of_a_known_shape(options, shards):
    planner = Planner(options.grids, shards, options.step_cost)
    batches = list(planner.deal(SIZES))
    assert sorted(row for rows, _ in batches for row in rows if row != FILLER) == list(range(len(SIZES)))
    assert all(SIZES[rows[rows != FILLER]].max() <= width for rows, width in batches)
    assert {(len(rows) // shards, width) for rows, width in batches} <= set(planner.grids_up_to(700))


@pytest.mark.parametrize("shards", [1, 4])
def test_packed_rows_are_nearly_full_and_no_sentences_overlap(shards):
    batches = list(Planner(CPU.encoder_grids, shards, CPU.encoder_step_cost).pack(SIZES))
    assert sorted(each for batch in batches for each in batch.sentences) == list(range(len(SIZES)))
    for batch in batches:
        starts, ends = np.array(batch.slots), batch.slots + SIZES[batch.sentences]
        assert (starts[1:] >= ends[:-1]).all() and (starts // batch.width == (ends - 1) // batch.width).all()
        assert ends[-1] <= batch.rows * batch.width
    assert SIZES.sum() > 0.95 * sum(batch.rows * batch.width for batch in batches)


def test_one_sentence_takes_a_small_shape():
    [(rows, width)] = Planner(CPU.grids, 1, CPU.step_cost).deal(np.array([20]))
    [packed] = Planner(CPU.encoder_grids, 1, CPU.encoder_step_cost).pack(np.array([20]))
    assert (len(rows), width) == (packed.rows, packed.width) == (1, 32)
