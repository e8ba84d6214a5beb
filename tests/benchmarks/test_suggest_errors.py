"""The errors that the benchmark of `cfie suggest` plants are of the kind that it says."""

from benchmarks.suggest.errors import KINDS, is_hit, plant
from cfie_jax.suggesting.doubts import most_doubtful
from tests.builders import random_records
from tests.suggesting.marked import labels_for


def test_a_perfect_model_finds_each_planted_error_and_no_other():
    clean = random_records([9] * 60)
    records, planted = plant(clean, 5, seed=0)
    found = most_doubtful(records, clean, labels_for("ner"), 60)
    kinds = {records[index].id: doubt.kind for index, [doubt] in found.items()}
    assert kinds == {name: error.kind for name, error in planted.items()} and sorted(kinds.values()) == sorted(
        KINDS * 5
    )
    assert all(is_hit({"id": records[index].id, "doubts": [own[0].to_json()]}, planted) for index, own in found.items())
    assert not is_hit({"id": next(iter(planted)), "doubts": [{"annotated": {"start": 900, "end": 901}}]}, planted)
