"""Real processes on loopback: several hosts, signals and a full disk."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy

import cfie_jax
from cfie_jax.config.schema import flatten
from cfie_jax.main import main
from tests.builders import tiny_flags, write_corpus

pytestmark = pytest.mark.xdist_group("hosts")
PATIENCE = 240
EPOCHS = 5


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("data"), (45, 13, 3))


@pytest.fixture(scope="module")
def train(data):
    settings = {"model.heads": "x,s", "model.char_size": 0, "data.dir": data, "train.epochs": EPOCHS}
    settings |= {"train.log_steps": 2, "train.patience": 0, "rules.tried": "x_only,cfie", "rules.alphas": ""}
    settings |= {"rules.confidence": 0, "train.cross_fit": 0, "model.recase": False}
    return ["--config", "ner:light", *tiny_flags(settings, "model.encoder_size", "model.char_hidden", "model.feature")]


@pytest.fixture(scope="module")
def start():
    """Starts a command on some hosts. `{host}` in an argument is each one's number.

    Several hosts lie in the mesh in the reverse order of their numbers, as they may on a TPU.
    """
    started = []

    def start(*words, hosts=1, devices=2, **options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            joining = ["--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--num_processes", str(hosts)]
        variables = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        variables["CFIE_HEARTBEAT"] = "12"
        for host in range(hosts):
            program = "tests.reversed_hosts" if hosts > 1 else "cfie_jax.main"
            command = [sys.executable, "-m", program, *(str(word).format(host=host) for word in words)]
            command += [*joining, "--process_id", str(host)] if hosts > 1 else []
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            started.append(
                subprocess.Popen(command, env=variables | {"JAX_NUM_CPU_DEVICES": str(devices)}, **pipes, **options)
            )
        return started[-hosts:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def finish(processes, *codes):
    outputs = [process.communicate(timeout=PATIENCE) for process in processes]
    for process, code, (_, errors) in zip(processes, codes or [0] * len(processes), outputs, strict=True):
        assert process.returncode == code and "Traceback" not in errors, errors[-3000:]
    return outputs


def wait_for(condition, processes):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline and all(each.poll() is None for each in processes), processes[
            0
        ].stderr.read()
        time.sleep(0.001)


def steps_in(folder):
    """The step of the newest checkpoint, if there is one."""
    return sorted(int(each.name) for each in folder.glob("checkpoints/latest/*") if each.name.isdigit())[-1:]


def losses(folder):
    return [json.loads(line)["loss"] for line in (folder / "log.jsonl").read_text().splitlines()]


def figures(folder):
    flat = flatten(json.loads((folder / "metrics.json").read_text()))
    return {key: str(value) if isinstance(value, list) else value for key, value in flat.items()}


def weights(folder):
    return (folder / "model/weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def alone(start, train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    finish(start(*train, "--workdir", folder, "--profile"))
    return folder


@pytest.fixture(scope="module")
def together(start, train, data, tmp_path_factory):
    """Only host 0 has the corpus."""
    folder, disks = tmp_path_factory.mktemp("together"), tmp_path_factory.mktemp("disks")
    (disks / "0").symlink_to(data)
    (table, _), (silence, _) = finish(
        start(*train, f"--config.data.dir={disks}/{{host}}", "--workdir", folder, hosts=2)
    )
    assert "exact spans" in table and not silence
    return folder


def test_a_run_leaves_events_and_a_profile_for_tensorboard(alone):
    (events,) = alone.glob("tensorboard/events.out.tfevents.*")
    assert b"tokens_per_second" in events.read_bytes() and list(alone.glob("tensorboard/plugins/profile/*/*.xplane.pb"))


def test_two_hosts_give_the_losses_and_the_scores_of_one(alone, together):
    np.testing.assert_allclose(losses(together), losses(alone), rtol=1e-4)
    assert figures(alone) == pytest.approx(figures(together), abs=1e-3) and figures(alone)["dev.cfie.micro_f1"] > 25
    assert len(json.loads((together / "config.json").read_text())["devices"]) == 4


def test_two_hosts_train_a_parser_as_one_does(start, data, tmp_path):
    settings = {"data.dir": data, "data.vectors": "none", "data.spacy_model": "blank:en", "model.word_size": 8}
    settings |= {"model.char_size": 0, "model.encoder_size": 8, "model.encoder_layers": 1, "train.epochs": 1}
    command = ["--config", "parser", *(f"--config.{key}={value}" for key, value in settings.items())]
    finish(start(*command, "--workdir", tmp_path / "two", hosts=2))
    assert main([*command, "--workdir", str(tmp_path / "one")]) == 0
    one, two = (json.loads((tmp_path / name / "log.jsonl").read_text().splitlines()[-1]) for name in ("one", "two"))
    assert (one["loss"], one["dev"]) == pytest.approx((two["loss"], two["dev"]), rel=1e-3) and one["dev"] > 0


def test_two_hosts_cross_fit_as_one_does(start, train, tmp_path):
    command = [*train, "--config.train.cross_fit=2", "--config.train.epochs=2"]
    finish(start(*command, "--workdir", tmp_path / "two", hosts=2))
    assert main([*map(str, command), "--workdir", str(tmp_path / "one")]) == 0
    one, two = (figures(tmp_path / name) for name in ("one", "two"))
    assert one == pytest.approx(two, abs=1e-3) and one["out_of_fold.x_only.micro_f1"] > 0


def test_members_that_train_in_one_program_save_their_checkpoints_from_two_hosts(start, train, tmp_path):
    settings = {"hardware": "accelerator", "train.cross_fit": 2, "train.epochs": 1, "model.edge": "mlp"}
    settings |= {"mask.scope": "token", "rules.offsets": 0, "score.test": False}
    finish(
        start(*train, *(f"--config.{key}={value}" for key, value in settings.items()), "--workdir", tmp_path, hosts=2)
    )
    assert steps_in(tmp_path) and steps_in(tmp_path) == steps_in(tmp_path / "members/2")


def test_two_hosts_predict_and_score_each_record_once(start, together, data, tmp_path, capsys):
    """13 records, and 3, which are fewer than the devices."""
    (printed, _), _ = finish(start("predict", "--model", together, "--input", data / "dev.jsonl", hosts=2))
    assert main(["predict", "--model", str(together), "--input", str(data / "dev.jsonl")]) == 0

    def spans(text):
        return [[(s["start"], s["end"], s["label"]) for s in json.loads(line)["spans"]] for line in text.splitlines()]

    assert spans(printed) == spans(capsys.readouterr().out) and len(spans(printed)) == 13
    parts = ["--input", *(data / f"{name}.jsonl" for name in ("train", "dev", "test")), "--output", tmp_path / "parts"]
    finish(start("predict", "--model", together, *parts, hosts=2))
    assert spans((tmp_path / "parts/dev.jsonl").read_text()) == spans(printed)
    assert sorted(each.name for each in (tmp_path / "parts").glob("[!.]*")) == [
        "dev.jsonl",
        "test.jsonl",
        "train.jsonl",
    ]
    finish(start("evaluate", "--model", together, "--input", data / "test.jsonl", "--output", tmp_path / "m", hosts=2))
    assert (
        json.loads((tmp_path / "m").read_text())["test"] == json.loads((together / "metrics.json").read_text())["test"]
    )


def test_two_hosts_in_the_accelerators_options_score_what_one_predicts(start, train, data, tiny_bert, tmp_path):
    settings = {"hardware": "accelerator", "model.encoder": "bert", "model.bert": tiny_bert, "model.bert_frozen": True}
    settings |= {"model.bert_keeps_words": True, "model.edge": "mlp", "mask.scope": "token", "rules.offsets": 0}
    settings |= {"model.input_dropout": 0, "model.hidden_dropout": 0}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    finish(start(*train, *flags, "--workdir", tmp_path, hosts=2))
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    alone = cfie_jax.load(tmp_path).evaluate(cfie_jax.read(data / "dev.jsonl", "ner"))
    assert alone["test"] == metrics["dev"] and metrics["dev"]["cfie"]["micro_f1"] > 30
    scores = [json.loads(line).get("dev", 0) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert max(scores) == metrics["dev"]["x_only"]["macro_f1"]  # The devices' counts, and the host's of the spans.


def test_hosts_that_do_not_share_a_workdir_are_told_so(start, train, tmp_path):
    for _, errors in finish(start(*train, "--workdir", tmp_path / "disk{host}", hosts=2), 2, 2):
        assert "do not share the workdir" in errors and "host 1 cannot see" in errors
    assert not list(tmp_path.rglob("*.json"))


def test_hosts_stop_together_and_resume_to_the_same_weights(start, train, together, tmp_path):
    """First one of them gets SIGTERM, then one is killed, and then the newest checkpoint and the log are cut short."""
    command = (*train, "--workdir", tmp_path)
    processes = start(*command, hosts=2)
    wait_for((tmp_path / "log.jsonl").exists, processes)
    processes[1].terminate()
    assert "Run the same command to resume" in finish(processes, 143, 143)[0][1]
    (saved,) = steps_in(tmp_path)

    processes = start(*command, hosts=2)
    wait_for(lambda: f'"step": {saved + 2},' in (tmp_path / "log.jsonl").read_text(), processes)
    processes[1].kill()
    errors = processes[0].communicate(timeout=PATIENCE)[1]
    assert processes[0].returncode and ("another host was lost" in errors or "distributed service" in errors), errors

    newest = tmp_path / f"checkpoints/latest/{steps_in(tmp_path)[0]}"
    for file in (*newest.glob("arrays/**/d/*"), tmp_path / "log.jsonl"):
        file.write_bytes(file.read_bytes()[:30])
    errors = finish(start(*command, hosts=2))[0][1]
    assert f"{newest} is damaged" in errors and "Traceback" not in errors
    assert weights(tmp_path) == weights(together)


def test_a_run_survives_sigterm_a_full_disk_and_sigkill_within_a_checkpoint(start, train, alone, tmp_path):
    folder = tmp_path / "run"
    command = (*train, "--workdir", folder)
    processes = start(*command)
    wait_for((folder / "log.jsonl").exists, processes)
    processes[0].send_signal(signal.SIGTERM)
    finish(processes, 143)
    saved = steps_in(folder)
    assert saved == [json.loads((folder / "log.jsonl").read_text().splitlines()[-1])["step"]]

    limit = (folder / "config.json").stat().st_size + 200  # It fits, and a checkpoint's largest file does not.
    processes = start(*command)
    resource.prlimit(processes[0].pid, resource.RLIMIT_FSIZE, (limit, limit))
    assert "The last one is whole" in processes[0].communicate(timeout=PATIENCE)[1]
    assert processes[0].returncode == 2 and steps_in(folder) == saved

    processes = start(*command)
    old = set(folder.glob("checkpoints/latest/*tmp*"))
    wait_for(lambda: steps_in(folder) != saved and set(folder.glob("checkpoints/latest/*tmp*")) - old, processes)
    processes[0].kill()
    finish(processes, -signal.SIGKILL)
    elsewhere = shutil.copytree(folder, tmp_path / "elsewhere")

    finish(start(*command))
    assert weights(folder) == weights(alone)
    assert main([*train, "--workdir", str(elsewhere)]) == 0  # On this process's four devices.
    ours, theirs = (safetensors.numpy.load(weights(each)) for each in (elsewhere, alone))
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-3)


def test_compare_spreads_its_runs_over_hosts_and_workers(start, train, tmp_path):
    settings = {"compare.systems": "word_list,word_list rules.offsets=0", "compare.seeds": 3}
    command = ["compare", *train, *(f"--config.{key}={value}" for key, value in settings.items())]
    idle = ("--config.model", "--config.train", "--config.rules")
    command = [word for word in command if not word.startswith(idle)]
    shared = ["--workdir", tmp_path, "--num_processes", 2]
    assert "2 run(s) are left" in finish(start(*command, *shared, "--process_id", 0, "--workers", 2))[0][1]
    assert {each.parent.name for each in tmp_path.glob("systems/*/*/metrics.json")} == {"seed0", "seed2"}
    assert not (tmp_path / "comparison.json").exists()
    finish(start(*command, *shared, "--process_id", 1))
    assert len(json.loads((tmp_path / "comparison.json").read_text())["systems"]) == 2
