"""Packed arrays are smaller, and come back bit for bit."""

import numpy as np
import pytest

from cfie_jax.support import packing


@pytest.mark.parametrize(("distinct", "is_packed"), [(3, True), (140_000, True), (None, False)])
def test_a_table_comes_back_exactly(distinct, is_packed, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_CHUNK", 200_000)
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2500, 301)).astype(np.float32)
    table = table if distinct is None else rng.choice(table.ravel()[:distinct], table.shape)
    table[0, :3] = [0.0, -0.0, 1e-42]
    packing.write_table(table, tmp_path)
    stored, rows = packing.read_table(tmp_path), np.array([7, -1, 0, 7])
    assert stored[:].tobytes() == table.tobytes() and stored[rows].tobytes() == table[rows].tobytes()
    assert stored[rows[:0]].shape == (0, 301)
    assert (sum(file.stat().st_size for file in tmp_path.iterdir()) < 0.8 * table.nbytes) == is_packed
    assert packing.same_table(stored, table)
    table[-1, -1] += 1
    assert not packing.same_table(stored, table)
