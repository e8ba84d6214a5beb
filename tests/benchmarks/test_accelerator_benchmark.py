"""The accelerator benchmark in miniature. Nothing here asserts a time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.throughput import bundle
from benchmarks.throughput.figures import aims, job_figures
from tests.builders import tiny_config, write_corpus
from tests.encoders import save_tiny_encoder


def test_the_benchmark_measures_every_aim_from_one_file_without_spacy(tmp_path, write):
    shared = {"data__dir": str(write_corpus(tmp_path, (16, 16, 8))), "train__epochs": 1, "rules__tried": ("cfie",)}
    bert = {"model__encoder": "bert", "model__edge": "none", "model__heads": ("x",), "mask__scope": "none"}
    bert |= {"model__bert": str(save_tiny_encoder(tmp_path / "bert", "bert", limit=128)), "rules__tried": ()}
    vectors = str(write("glove.txt", "the 1 2 3\nAda 0 1 0\n"))
    configs = {
        "tagger": tiny_config(data__benchmark=True, data__vectors=vectors, model__heads=("x", "s"), **shared),
        "bert": tiny_config(train__branch_weight=0.0, **shared | bert),
    }
    bundle.write(tmp_path / "prepared.zip", configs)
    for name in ("spacy", "transformers"):
        absent = write(f"absent/{name}.py", "raise ImportError").parent
    words = ["-m", "benchmarks.throughput", "--small", "--prepared", tmp_path / "prepared.zip"]
    options = {
        "cwd": Path(__file__).parents[2],
        "env": os.environ | {"PYTHONPATH": str(absent), "JAX_NUM_CPU_DEVICES": "1"},
    }
    done = subprocess.run(
        [sys.executable, *words, "--json", tmp_path / "out"], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    figures = json.loads((tmp_path / "out").read_text())
    assert all(each["measured"] > 0 for each in figures["aims"]) and figures["same_bits"]
    assert figures["whole_runs"]["warm"]["timings"]["programs"]["from_cache"] > 0
    setups = [setup for job in figures["jobs"].values() for setup in job["pytorch"].values()]
    assert setups and all("error" not in setup and setup.get("same_spans", 1) > 0.8 for setup in setups)


def test_pytorchs_fastest_setup_counts_unless_it_failed_or_found_other_spans():
    spans = np.array([[0, 1, 0], [2, 4, 1]])
    ours = {"seconds": [1.0], "real_tokens": 100, "compiled": {}, "bytes_to_host": 0, "output": spans}
    theirs = {
        name: {"seconds": [time], "output": own}
        for name, time, own in (("slow", 4.0, spans), ("fast", 2.0, spans), ("wrong", 0.1, spans + 1))
    }
    figures = job_figures(ours, theirs | {"broken": {"error": "no"}})
    assert (figures["fastest_pytorch"], figures["over_pytorch"]["median"]) == ("fast", 2)
    found = aims({"cold": {"seconds": 31}}, {"tagger inference at 2": figures}, {"tagger": (1, 2), "bert": (1, 2)})
    assert {each["aim"]: each["met"] for each in found if each["measured"]} == {
        "whole run with nothing compiled: seconds": False,
        "tagger inference at 2: tokens_per_second": False,
        "tagger inference at 2: over_pytorch": True,
    }
