"""What importing does, and what a wheel holds."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import cfie_jax

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_every_public_name_exists():
    assert all(getattr(cfie_jax, name).__name__ == name for name in cfie_jax.__all__)


def test_help_and_configs_load_neither_jax_nor_spacy():
    script = """
import sys, cfie_jax, cfie_jax.main
cfie_jax.commands.flags.build_parser().format_help(), cfie_jax.load_config("maven:subset,paper")
print({"jax", "spacy", "torch"} & set(sys.modules))
"""
    assert python("-c", script, cwd=ROOT) == "set()\n"


def test_no_import_touches_the_backend():
    script = """
import importlib, pkgutil, cfie_jax
print(len([importlib.import_module(each.name) for each in pkgutil.walk_packages(cfie_jax.__path__, "cfie_jax.")]))
"""
    assert int(python("-c", script, cwd=ROOT, env=os.environ | {"JAX_PLATFORMS": "absent"})) > 50


def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    where = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site"), "JAX_NUM_CPU_DEVICES": "1"}}
    assert python("-c", "import cfie_jax; print(cfie_jax.__file__)", **where).startswith(str(tmp_path))
    assert "Overall" in python("-m", "cfie_jax.main", "--config", "demo", "--config.train.epochs=4", **where)
    [metrics] = tmp_path.glob("runs/demo-*/metrics.json")
    assert json.loads(metrics.read_text())["test"]["cfie"]["micro_f1"] > 50
