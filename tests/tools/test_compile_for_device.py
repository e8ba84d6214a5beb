"""The real steps, compiled for TPU slices that are not there. Nothing here has a network."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from benchmarks.step_costs import matrix_flops

from cfie_jax.corpus.records import from_tokens, write_records
from tests.builders import TINY
from tests.conftest import USER_CACHE, unavailable

pytestmark = pytest.mark.xdist_group("tpu")
TOOLS = Path(__file__).parents[2] / "tools"
MODELS = {
    "lstm": {},
    "gcn": {"model.encoder": "bilstm", "model.edge": "gcn", "mask.site": "input"},
    "bert": {"model.encoder": "bert", "model.edge": "none", "mask.site": "input", "model.bert_precision": "bf16"},
}


@pytest.fixture(scope="module")
def compile_for_tpu():
    """libtpu is installed into the user's cache first. The tool then runs in a network namespace of its own."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        unavailable("libtpu exists for Linux on x86-64 alone")
    tool = [sys.executable, str(TOOLS / "compile_for_tpu.py")]
    variables = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"} | {"CFIE_CACHE": USER_CACHE}
    install = subprocess.run([*tool, "--install"], env=variables, capture_output=True, text=True)
    if "No matching distribution found for libtpu" in install.stderr:  # In CI too, whose index may withhold it.
        pytest.skip("the package index does not offer libtpu, so NOTHING WAS COMPILED FOR A TPU")
    if install.returncode:
        unavailable(f"libtpu could not be installed: {install.stderr}")
    forms = (["unshare", flags] for flags in ("-n", "-rn"))
    unshare = next((each for each in forms if not subprocess.run([*each, "true"]).returncode), None)
    if unshare is None:
        unavailable("unshare cannot make a network namespace here")
    return lambda *words: subprocess.run([*unshare, *tool, *words], env=variables, capture_output=True, text=True)


@pytest.fixture
def settings(tiny_bert, tmp_path):
    record = from_tokens("s", ["Ada", "of", "the", "old", "x"], [(0, 1, "PER")], heads=[0, 0, 4, 4, 1])
    for split in ("train", "dev"):
        write_records(tmp_path / f"{split}.jsonl", [record] * 3)
    shared = {"model.heads": "x,s", "model.char_size": 0, "model.bert": tiny_bert, "data.dir": tmp_path}

    def for_model(model, chips):
        sizes = {"train.batch_size": 8 * chips, "train.eval_batch_size": 8 * chips, "data.test_share": 0}
        sizes |= {"data.benchmark": True}
        return {key: str(value) for key, value in (TINY | MODELS[model] | shared | sizes).items()}

    return for_model


def assert_only_gradients_cross(steps, chips):
    training, inference = steps["training"], steps["counterfactual inference"]
    assert (training["rows"], inference["rows"]) == (8 * chips, 8 * chips)
    assert training["collectives"].keys() == {"all-reduce"} and not inference["collectives"]
    assert training["collectives"]["all-reduce"]["bytes"] < 40_000  # The weights' size, whatever the batch's.
    assert not steps["decoding"]["collectives"]
    assert all(step[name] > 0 for step in (training, inference) for name in ("memory_bytes", "matrix_flops"))


@pytest.mark.parametrize(("topology", "chips"), [("v5e:2x2", 4), ("v5e:16x16", 256)])
@pytest.mark.parametrize("model", MODELS)
def test_only_the_gradients_cross_between_chips(compile_for_tpu, settings, tmp_path, model, topology, chips):
    flags = [f"--config.{key}={value}" for key, value in settings(model, chips).items()]
    done = compile_for_tpu("--config", "ner:light", "--topology", topology, "--json", str(tmp_path / "out"), *flags)
    assert done.returncode == 0 and "ESTIMATE" in done.stdout, done.stderr
    found = json.loads((tmp_path / "out").read_text())
    assert found["chips"] == chips
    assert_only_gradients_cross(found["steps"], chips)


@pytest.mark.parametrize("model", MODELS)
def test_only_the_gradients_cross_between_256_cpu_devices(settings, model):
    """This checks the sharding without libtpu. It says nothing of what the TPU compiler accepts."""
    script = (
        "import json, sys, jax, compile_for_tpu as tool\n"
        "assert jax.device_count() == 256\n"
        "print(json.dumps(tool.step_costs('ner:light', json.load(sys.stdin), jax.devices(), tool.CHIPS['v5e'])))"
    )
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "256", "JAX_PLATFORMS": "cpu"}
    options = {"input": json.dumps(settings(model, 256)), "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script], cwd=TOOLS, env=variables, **options)
    assert done.returncode == 0, done.stderr
    assert_only_gradients_cross(json.loads(done.stdout.splitlines()[-1]), 256)


def test_an_unknown_topology_is_refused():
    words = [sys.executable, TOOLS / "compile_for_tpu.py", "--config", "demo", "--topology", "16x16"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2 and "v5e:2x2" in done.stderr and "Traceback" not in done.stderr


def test_flops_count_every_turn_of_a_scan():
    def repeated(x, kernel):
        return jax.lax.scan(lambda x, _: (x @ kernel, None), x, length=7)[0] @ kernel[:, :2]

    traced = jax.jit(repeated).trace(jnp.ones((3, 5)), jnp.ones((5, 5)))
    assert matrix_flops(traced.jaxpr.jaxpr) == 2 * 3 * 5 * (7 * 5 + 2)
