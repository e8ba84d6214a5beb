"""A setting is used as it was given, or refused."""

import contextlib
import re
import shlex
from pathlib import Path

import pytest
from etils import epath

from cfie_jax import CfieError
from cfie_jax.commands.flags import parse_arguments
from cfie_jax.config.loading import refuse_idle_in_file, resolve, shipped_configs
from cfie_jax.experiment import comparison
from cfie_jax.experiment.run_folder import RunFolder
from cfie_jax.main import main

ROOT = Path(__file__).parents[2]
PAGES = "".join(path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
SHOWN = re.findall(r"^cfie (.*--config\.(?:model|train|mask|rules|coco|data).*)", PAGES.replace("\\\n", " "), re.M)


class AcceptedError(Exception):
    """The command got as far as its workdir."""


@pytest.fixture
def refusal(monkeypatch, capsys):
    """What a command says before it runs anything, or None if it is accepted."""

    def stop(*_):
        raise AcceptedError

    monkeypatch.setattr(RunFolder, "check", stop)
    monkeypatch.setattr("cfie_jax.experiment.pipeline.train", stop)

    def refusal(command):
        try:
            assert main(shlex.split(command, comments=True)) == 2
        except AcceptedError:
            return None
        return capsys.readouterr().err

    return refusal


def test_a_list_keeps_its_repeats_or_is_refused():
    assert resolve("re:aggcn", {"model.aggcn_sublayers": "2,2"}).model.aggcn_sublayers == (2, 2)
    with pytest.raises(CfieError, match="must list each item once"):
        resolve("ner", {"model.bert_layers": "-1,-1,-2"})


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("--config ner:light --config.model.bert=google-bert/bert-base-cased", "model.encoder=bert"),
        ("prepare --config ner:light --config.model.bert=x", "model.encoder=bert"),
        ("--config ner:frozen --config.train.bert_learning_rate=1e-4", "model.bert_frozen=false"),
        ("--config ner:word_list --config.train.epochs=2", "only counts"),
        ("--config ner:bilstm --config.rules.alpha=2", "the rule cfie"),
        ("--config ner --config.compare.seeds=5", "the verb compare"),
        ("augment --config re:light,synco --config.coco.sst=0.1", "the generator semco"),
        ("compare --config ner --config.compare.systems=bilstm,cfie --config.model.bert_precision=bf16", "=bert"),
        ("compare --config ner --config.compare.systems='cfie,bilstm model.edge_size=9'", "other than none"),
        ("compare --config ner --config.compare.systems='cfie train.epochs=1' --config.train.epochs=2", "replaces"),
    ],
)
def test_an_override_that_matters_to_no_system_is_refused(refusal, command, reason):
    said = refusal(command)
    assert "would change nothing" in said and reason in said


def test_an_override_need_matter_to_only_one_of_the_compared_systems(refusal):
    command = "compare --config ner --config.compare.systems=bert,bilstm --config.model.bert_precision=bf16"
    assert refusal(command) is None
    given = parse_arguments(command.split()).overrides
    assert comparison.parse_system("bert", "ner", given).config.model.bert_precision == "bf16"


def test_the_commands_in_the_docs_are_accepted(refusal):
    assert len(SHOWN) > 10
    for command in SHOWN:
        assert refusal(re.sub(r"--(coordinator|num_processes|process_id) \S+", "", command)) is None, command


def test_a_run_that_stored_an_idle_setting_resumes_without_it(tmp_path):
    folder = epath.Path(tmp_path)
    with RunFolder(folder).claim(resolve("ner:light", {"model.bert": "x"}), {}):
        (folder / "log.jsonl").write_text("")
    RunFolder(folder).check(resolve("ner:light"), {})
    with pytest.raises(CfieError, match="another config"):
        RunFolder(folder).check(resolve("ner:light", {"model.edge_size": "9"}), {})


@pytest.mark.parametrize(
    ("more", "variant", "is_refused"),
    [("", "", True), ("", ":bilstm", False), ("VARIANTS = {'wide': TAGGING['bilstm']}", "", False)],
)
def test_a_config_file_may_not_set_what_changes_nothing(write, more, variant, is_refused):
    lines = ["from cfie_jax import load_config", "from cfie_jax.config.variants import TAGGING", "def get_config():"]
    lines += [" config = load_config('maven')", " config.model.encoder_size = 9", " return config", more]
    name = f"{write('mine.py', chr(10).join(lines))}{variant}"
    with pytest.raises(CfieError, match=r"mine.py: .*encoder_size") if is_refused else contextlib.nullcontext():
        refuse_idle_in_file(name, [resolve(name)])


@pytest.mark.parametrize("name", ["demo", "ner", "re", "events", "maven", "semeval"])
def test_a_copy_of_a_shipped_config_sets_nothing_idle(write, name):
    copy = write("mine.py", shipped_configs()[name].read_text())
    assert refuse_idle_in_file(copy, [resolve(copy)]) is None
