"""The real steps, compiled for an H100 and for TPU slices that are not there."""

import dataclasses
import json
import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from etils import epath

from cfie_jax.corpus.records import from_tokens, write_records
from cfie_jax.storage.model_folder import save_model
from tests.builders import TINY, random_records, tiny_config
from tests.conftest import USER_CACHE, unavailable
from tests.inference.test_stream import BARE, untrained
from tools.estimates.kernels import estimate
from tools.estimates.steps import matrix_flops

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
    tool = [sys.executable, str(TOOLS / "compile_for_device.py")]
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


def test_only_the_gradients_cross_between_256_cpu_devices(settings):
    """This checks the sharding without libtpu. It says nothing of what the TPU compiler accepts."""
    script = """
import json, sys, jax
from cfie_jax.config.loading import resolve
from tools.estimates import steps, targets
assert jax.device_count() == 256
only = ("training", "counterfactual inference", "decoding")
configs = [resolve("ner:light", settings) for settings in json.load(sys.stdin)]
print(json.dumps([steps.step_costs(each, jax.devices(), targets.CHIPS["v5e"], only) for each in configs]))
"""
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "256", "JAX_PLATFORMS": "cpu"}
    options = {"input": json.dumps([settings(model, 256) for model in MODELS]), "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", script], cwd=TOOLS.parent, env=variables, **options)
    assert done.returncode == 0, done.stderr
    for steps in json.loads(done.stdout.splitlines()[-1]):
        assert_only_gradients_cross(steps, 256)


@pytest.fixture(scope="module")
def for_an_h100(tmp_path_factory):
    """Runs Python with a cache of its own, which shares the compiler that is installed into the user's."""
    if platform.system() != "Linux":
        unavailable("XLA's GPU compiler exists for Linux alone")
    own = ("XLA_FLAGS", "JAX_NUM_CPU_DEVICES", "JAX_DEFAULT_MATMUL_PRECISION")
    variables = {name: value for name, value in os.environ.items() if name not in own}
    command = [sys.executable, TOOLS / "compile_for_device.py", "--install", "--topology", "h100"]
    install = subprocess.run(command, env=variables | {"CFIE_CACHE": USER_CACHE}, capture_output=True, text=True)
    if install.returncode:
        unavailable(f"XLA's GPU compiler could not be installed: {install.stderr}")
    cache = tmp_path_factory.mktemp("cache")
    (cache / "cuda").symlink_to(Path(USER_CACHE, "cuda"))

    def run(*words):
        options = {"cwd": TOOLS.parent, "env": variables | {"CFIE_CACHE": str(cache)}, "text": True}
        done = subprocess.run([sys.executable, *words], capture_output=True, **options)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return run


def test_no_program_passes_its_budget_on_an_h100(for_an_h100):
    budget = json.loads(Path(__file__).with_name("h100_budget.json").read_text())
    if budget["jaxlib"] != metadata.version("jaxlib"):
        unavailable(f"the budget was recorded with jaxlib {budget['jaxlib']}")
    found = json.loads(for_an_h100("-m", "tests.tools.h100_costs"))["steps"]
    assert found.keys() == budget["steps"].keys()
    over = {
        f"{step}, {name}": f"{found[step][name]:,} against {allowed:,}"
        for step, figures in budget["steps"].items()
        for name, allowed in figures.items()
        if not 0 < found[step][name] <= 1.03 * allowed
    }
    assert not over, "If the cost is worth paying, record it as tests/tools/h100_costs.py says."


def test_a_whole_command_is_estimated_and_leaves_no_zeros_in_the_cache(for_an_h100, tiny_bert, tmp_path):
    frozen = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__bert_frozen": True}
    model = untrained(tiny_config(**BARE | frozen), records := random_records([2] * 9))
    shapes = dataclasses.replace(model, vectors=None).architecture().shapes()
    save_model(
        dataclasses.replace(model, vectors=None, weights={name: model.weights[name] for name in shapes}),
        epath.Path(tmp_path / "model"),
    )
    (tmp_path / "model" / tiny_bert.name).symlink_to(tiny_bert)
    write_records(tmp_path / "test.jsonl", [each for each in records if len(each.text) < 12])
    command = ["evaluate", "--model", tmp_path / "model", "--input", tmp_path / "test.jsonl"]
    stored = set(tmp_path.parent.glob("cache*/states/**/*"))
    printed = for_an_h100(
        TOOLS / "compile_for_device.py", "--topology", "h100", "--json", tmp_path / "out", "--", *command
    )
    found = json.loads((tmp_path / "out").read_text())
    assert [each["name"] for each in found["programs"]] == ["encode", "logits", "decode"] and "ESTIMATE" in printed
    assert 0 < found["seconds"]["device"] < 0.1 and set(tmp_path.parent.glob("cache*/states/**/*")) == stored


def test_an_estimate_counts_each_turn_of_a_loop_and_only_what_a_slice_reads():
    hlo = """
%sliced (p: f32[1000], i: s32[]) -> f32[10] {
  %p = f32[1000]{0} parameter(0)
  %i = s32[] parameter(1)
  ROOT %part = f32[10]{0} dynamic-slice(%p, %i), dynamic_slice_sizes={10}
}
%body (q: f32[1000], j: s32[]) -> f32[10] {
  %q = f32[1000]{0} parameter(0)
  %j = s32[] parameter(1)
  ROOT %f = f32[10]{0} fusion(%q, %j), kind=kLoop, calls=%sliced
}
ENTRY %main (a: bf16[4,8], b: bf16[8,2]) -> f32[10] {
  %a = bf16[4,8]{1,0} parameter(0)
  %b = bf16[8,2]{1,0} parameter(1)
  %dot = (f32[4,2]{1,0}, s8[999]{0}) custom-call(%a, %b), backend_config={"lhs_contracting_dimensions":["1"]}
  ROOT %loop = f32[10]{0} while(%a), body=%body, backend_config={"known_trip_count":{"n":"7"}}
}"""
    found = estimate(hlo)
    assert (found["kernels"], found["flops"], found["bytes"]) == (8, 2 * 4 * 8 * 2, 64 + 32 + 32 + 7 * (40 + 4 + 40))


def test_an_unknown_topology_is_refused():
    words = [sys.executable, TOOLS / "compile_for_device.py", "--config", "demo", "--topology", "16x16"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2 and "v5e:2x2" in done.stderr and "Traceback" not in done.stderr


def test_flops_count_every_turn_of_a_scan():
    def repeated(x, kernel):
        return jax.lax.scan(lambda x, _: (x @ kernel, None), x, length=7)[0] @ kernel[:, :2]

    traced = jax.jit(repeated).trace(jnp.ones((3, 5)), jnp.ones((5, 5)))
    assert matrix_flops(traced.jaxpr.jaxpr) == 2 * 3 * 5 * (7 * 5 + 2)
