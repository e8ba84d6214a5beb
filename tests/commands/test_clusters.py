"""Finding the hosts and their devices, from made-up variables. Nothing here opens a socket."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest
from jax._src.clusters import ClusterEnv

import cfie_jax
from cfie_jax import CfieError
from cfie_jax.commands.cluster import coordinator_of, process_id_and_count
from cfie_jax.devices import hosts
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.devices.workers import device_variables
from cfie_jax.main import main
from cfie_jax.support.environment import local_gpus

FOUR_GPUS = {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}


def flags(coordinator=None, count=None, index=None):
    return argparse.Namespace(coordinator=coordinator, num_processes=count, process_id=index)


def slurm(task, per_node, **others):
    return {
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_LOCALID": str(task),
        "SLURM_STEP_TASKS_PER_NODE": per_node,
    } | others


@pytest.fixture
def given(monkeypatch):
    """Replaces all the environment variables."""
    return lambda variables: monkeypatch.setattr(os, "environ", variables)


def test_hosts_are_found_only_from_flags_or_a_clusters_own_variables(given):
    def share(*words, **variables):
        given(variables)
        return process_id_and_count(flags(*words))

    assert share() == share(SLURM_NTASKS="8", SLURM_PROCID="0") == (0, 1)
    assert share(SLURM_STEP_NODELIST="n[1-4]", SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="3") == (3, 4)
    assert share(SLURM_STEP_NODELIST="n1", SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="0", SLURM_PTY_PORT="1") == (0, 1)
    assert share(TPU_WORKER_ID="1", TPU_WORKER_HOSTNAMES="a,b") == share("127.0.0.1:1", 2, 1) == (1, 2)
    for words in (("127.0.0.1:1",), (None, 2, 2), (None, None, 0)):
        with pytest.raises(CfieError, match="--process_id"):
            share(*words)


def test_a_pods_variables_give_the_coordinator(given):
    pod = {"TPU_WORKER_ID": "1", "TPU_WORKER_HOSTNAMES": "a,b"}
    given(pod)
    assert coordinator_of(flags()) == "a:8482"
    with pytest.raises(CfieError, match="--coordinator"):
        coordinator_of(flags(None, 2, 1))
    given(pod | {"MEGASCALE_NUM_SLICES": "3", "MEGASCALE_SLICE_ID": "2", "MEGASCALE_COORDINATOR_ADDRESS": "c:8080"})
    assert (coordinator_of(flags()), process_id_and_count(flags())) == ("c:8482", (5, 6))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (FOUR_GPUS, []),
        (slurm(0, "1(x4)", **FOUR_GPUS), []),
        (slurm(1, "2(x4)", **FOUR_GPUS), [2, 3]),
        (slurm(2, "4(x12),3", **FOUR_GPUS), [2]),
        (slurm(3, "4"), [3]),
        (slurm(3, "4", CUDA_VISIBLE_DEVICES="0"), [0]),
        (slurm(1, "2", CUDA_VISIBLE_DEVICES="0,1", SLURM_GPUS_PER_TASK="2"), []),
        (slurm(0, "1", JAX_LOCAL_DEVICE_IDS="1,3"), [1, 3]),
    ],
)
def test_slurm_tasks_share_out_a_nodes_gpus(given, variables, expected):
    given(variables)
    assert local_gpus() == expected


@pytest.mark.parametrize(("variables", "gpus"), [(FOUR_GPUS, "4567"), ({}, "0123")])
@pytest.mark.parametrize(("tasks", "workers"), [(1, 4), (2, 2), (4, 1)])
def test_the_workers_of_a_nodes_tasks_get_a_device_each(given, variables, gpus, tasks, workers):
    found = []
    for task in range(tasks):
        given(slurm(task, f"{tasks}(x2)", **variables))
        found += [device_variables(worker, workers) for worker in range(workers)]
    assert "".join(each["CUDA_VISIBLE_DEVICES"] for each in found) == gpus
    assert "".join(each["TPU_VISIBLE_CHIPS"] for each in found) == "0123"


@pytest.mark.parametrize(("variables", "gpus"), [({"CUDA_VISIBLE_DEVICES": "4,5"}, "4545"), ({}, "0101")])
def test_surplus_workers_share_the_gpus_and_claim_no_memory_ahead(given, variables, gpus):
    given(variables)
    found = [device_variables(worker, 4, gpus=2) for worker in range(4)]
    assert "".join(each["CUDA_VISIBLE_DEVICES"] for each in found) == gpus
    assert {each["XLA_PYTHON_CLIENT_PREALLOCATE"] for each in found} == {"false"}
    assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in device_variables(0, 2, gpus=2)


def test_a_forked_child_claims_no_memory_ahead_and_nothing_private_is_imported():
    check = "import os, cfie_jax.devices.forks\nif not os.fork(): print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'])"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "false\n"
    sources = (file.read_text() for file in Path(cfie_jax.__file__).parent.rglob("*.py"))
    assert not any(re.search(r"^\s*(from|import) \S*\._src", source, re.MULTILINE) for source in sources)


def test_jax_leaves_a_nodes_only_task_all_its_gpus(given, monkeypatch):
    class Reached(Exception):
        pass

    def initialize(*address_and_numbers, local_device_ids, cluster_detection_method, **_):
        assert cluster_detection_method == "slurm"
        raise Reached(
            ClusterEnv.auto_detect_unset_distributed_params(*address_and_numbers, local_device_ids, "slurm", 1)
        )

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    given(slurm(0, "1(x2)", SLURM_JOB_ID="1", SLURM_NTASKS="2", SLURM_PROCID="1", JAX_COORDINATOR_PORT="9"))
    with pytest.raises(Reached) as reached:
        hosts.join(None, 2, 1)
    assert reached.value.args[0] == ("127.0.0.1:9", 2, 1, [])


@pytest.mark.parametrize(("owners", "message"), [((0, 0, 1), "they have 2, 1"), ((0, 1, 2), "belong to 3 host")])
def test_devices_that_do_not_fit_the_hosts_are_refused(monkeypatch, owners, message):
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **__: None)
    monkeypatch.setattr(jax, "devices", lambda: [SimpleNamespace(process_index=each) for each in owners])
    with pytest.raises(hosts.SharedError, match=message):
        hosts.join("127.0.0.1:9", 2, 0)


def test_a_pod_that_was_not_joined_is_refused_before_anything_is_written(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    for verb, config in (("train", "demo"), ("train", "pubmed"), ("augment", "semeval")):
        assert main([verb, "--config", config, "--workdir", str(tmp_path / "run")]) == 2
        assert "--num_processes 4" in capsys.readouterr().err
    for call in (lambda: cfie_jax.train("demo", tmp_path / "run"), make_mesh):
        with pytest.raises(CfieError, match="one of 4 hosts"):
            call()
    assert not list(tmp_path.iterdir())
