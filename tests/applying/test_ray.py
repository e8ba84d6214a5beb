"""`BatchPredictor` on a real local Ray, and as Spark calls it."""

import os
import pickle
import subprocess
import sys
import tempfile

import pyarrow as pa
import pytest
from pyarrow import parquet

import cfie_jax
from tests.builders import random_records

pytestmark = pytest.mark.xdist_group("applying")
TABLE = pa.table({"n": range(200), "text": [each.text for each in random_records([6] * 199)] + [None]})


def spans_in(table):
    return [[(span["start"], span["end"], span["label"]) for span in own] for own in table["spans"].to_pylist()]


def test_no_row_is_lost_or_doubled_when_a_worker_dies(raw_tagger, tmp_path):
    parquet.write_to_dataset(TABLE, tmp_path / "in", max_rows_per_file=25, row_group_size=25)
    # Without this file Ray asks the clouds' metadata servers where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    local = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with tempfile.TemporaryDirectory() as short:  # The path of a socket has a limit.
        variables = os.environ | local | {"RAY_TMPDIR": short, "JAX_NUM_CPU_DEVICES": "1", "RAY_worker_niceness": "0"}
        command = [sys.executable, "-m", "tests.applying.on_ray", raw_tagger, str(tmp_path)]
        subprocess.run(command, env=variables, check=True, timeout=400)
    answer = parquet.read_table(tmp_path / "out").sort_by("n")
    assert answer.select(["n", "text"]) == TABLE and spans_in(answer) == spans_in(cfie_jax.load(raw_tagger)(TABLE))
    loads = [each.read_text() for each in tmp_path.glob("loads-*")]
    assert (tmp_path / "died").exists() and len(loads) >= 2 and set(loads) == {"1"}


def test_an_iterator_of_batches_gives_one_with_the_promised_schema(raw_tagger):
    predictor = pickle.loads(pickle.dumps(cfie_jax.BatchPredictor(raw_tagger, threshold=0.5)))
    answer = pa.Table.from_batches(predictor(iter(TABLE.to_batches(150))), predictor.schema(TABLE.schema))
    assert spans_in(answer) == spans_in(cfie_jax.load(raw_tagger)(TABLE, threshold=0.5))
