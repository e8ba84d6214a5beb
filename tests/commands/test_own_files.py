"""From one export to a model, its report and its uses, as a new user would go."""

import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cfie_jax
from cfie_jax.corpus import readers
from cfie_jax.main import main
from tests.browsing import browser as browser
from tests.browsing import opened
from tests.builders import random_records, spans_of
from tests.corpus.readers.test_tool_exports import annotation, region, task

pytestmark = pytest.mark.xdist_group("own files")

MARKUP = "<img src=x onerror=alert(1)>"
RAW = "😀 near Ada by the old Sorn.\n\nThen Bo  Lind of Acme."
FOUND = [("Ada", "PER"), ("Sorn", "LOC"), ("Bo  Lind", "PER"), ("Acme", MARKUP)]


@pytest.fixture(scope="module")
def run(tmp_path_factory, english, tiny_bert):
    """The recipe frozen on a tiny encoder, which is deleted with the data once the model is exported."""
    folder, rng, tasks = tmp_path_factory.mktemp("own"), np.random.default_rng(0), []
    for number, record in enumerate(random_records([7] * 160)):
        kept = [each for each in record.spans if each.label != "ORG" or rng.random() < 0.7]
        regions = [region(each.start, each.end, each.label.replace("ORG", MARKUP), each.text) for each in kept]
        tasks.append(task(annotation(*regions), text=f"{record.text} </script><b>", name=number))
    given = folder / "given"
    shutil.copytree(tiny_bert, given / "bert")
    (given / "export.json").write_text(json.dumps(tasks))
    (given / "glove.txt").write_text("the 1 2 3\nAda 0 1 0\nSorn -1 0 2\n")
    settings = {"data.train": given / "export.json", "data.spacy_model": english, "data.vectors": given / "glove.txt"}
    settings |= {"model.bert": given / "bert", "model.bert_layers": -1, "model.edge_size": 8, "model.char_size": 4}
    settings |= {"model.char_hidden_size": 16, "train.epochs": 4, "train.learning_rate": 0.03, "train.buckets": 1}
    settings |= {"rules.rule": "cfie", "rules.offsets": 4, "mask.scope": "parent"}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    assert main(["--config", "ner:frozen", "--workdir", str(folder / "run"), *flags]) == 0
    assert main(["export", "--model", str(folder / "run"), "--output", str(folder / "exported")]) == 0
    (folder / "exported").rename(folder / "moved")
    shutil.rmtree(given)
    return folder


def test_one_export_gives_three_splits_and_groups_from_its_counts(run):
    metrics = json.loads((run / "run/metrics.json").read_text())
    for split in ("dev", "test"):
        groups = {label: own["group"] for label, own in metrics[split]["plain"]["classes"].items() if own["support"]}
        assert (groups[MARKUP], groups["PER"], len(groups)) == ("few", "many", 3)
    assert metrics["test"]["plain"]["micro_f1"] > 80


def test_the_report_in_a_browser(run, browser):
    page = opened(browser, run / "run/report.html")
    assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True] * 4
    classes = json.loads((run / "run/metrics.json").read_text())["test"]["cfie"]["classes"]
    by_count = sorted(classes, key=lambda label: classes[label]["train"])
    for order in (by_count, by_count[::-1]):
        page.click("#labels button:text-is('Train')")
        assert page.locator("#labels tbody td:first-child").all_inner_texts() == order
    cells = page.locator("#labels tbody tr").first.locator("td").all_inner_texts()
    low, high = map(float, cells[8].split(" to "))
    assert cells[7] == f"{classes['PER']['f1']:.1f}" and low <= round(classes["PER"]["f1"]) <= high
    assert page.locator(".examples .arg1").count() and page.locator(".examples .masked").count()


def test_an_exported_model_works_in_spacy_with_nothing_else_at_hand(run, tmp_path):
    script = """
import json, sys, spacy
nlp = spacy.blank("en")
assert "jax" not in sys.modules
nlp.add_pipe("cfie", config={"model": sys.argv[1], "rule": "plain"})
print(json.dumps([[(each.text, each.label_) for each in doc.ents] for doc in nlp.pipe([sys.argv[2], "", " "])]))
"""
    bare = os.environ | {"CFIE_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1", "PATH": "", "JAX_NUM_CPU_DEVICES": "1"}
    done = subprocess.run([sys.executable, "-c", script, run / "moved", RAW], env=bare, capture_output=True, text=True)
    assert "warning" not in done.stderr and done.returncode == 0, done.stderr
    [expected] = spans_of(cfie_jax.load(run / "moved")(RAW, "plain"))
    assert json.loads(done.stdout) == [[list(each) for each in expected], [], []]
    assert set(expected) >= set(FOUND[:3])


def test_the_default_tagger_needs_no_parser_so_a_blank_pipeline_serves(tiny_bert, write, tmp_path, capsys):
    rows = (
        {"text": f"Dag {day}. Ada kom kl. 5.", "label": [[len(f"Dag {day}. "), len(f"Dag {day}. Ada"), "PER"]]}
        for day in range(40)
    )
    settings = {"data.train": write("da.jsonl", "\n".join(map(json.dumps, rows))), "data.spacy_model": "blank:da"}
    settings |= {"model.bert": tiny_bert, "model.bert_layers": -1, "model.edge_size": 8, "model.edge_input_size": 8}
    settings |= {"train.epochs": 8, "train.learning_rate": 0.05, "train.buckets": 1, "train.cross_fit": 0}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    assert main(["--config", "ner", "--workdir", str(tmp_path / "run"), *flags]) == 0
    assert main(["export", "--model", str(tmp_path / "run"), "--output", str(tmp_path / "export")]) == 0
    for folder in ("run", "export"):
        [record] = cfie_jax.load(tmp_path / folder)("Dag 7. Ada kom kl. 5.", "cfie")
        assert spans_of([record]) == [[("Ada", "PER")]] and "kl." in record.tokens and record.heads is None
    assert main(["explain", "--model", str(tmp_path / "run"), "--text", "Ada kom."]) == 0
    assert "blank:da has no parser" in capsys.readouterr().err
    light = ["--config", "ner:light", "--workdir", str(tmp_path / "light"), *flags[:2]]
    assert main(light) == 2 and "blank:da has only a tokenizer" in capsys.readouterr().err


def test_export_refuses_a_folder_that_holds_something(run, capsys):
    assert main(["export", "--model", str(run / "moved"), "--output", str(run / "run")]) == 2
    assert "there already" in capsys.readouterr().err


def test_predict_reads_stdin_in_parts_and_a_fault_leaves_no_file(run, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(readers, "PART_SIZE", 200)
    content = (json.dumps({"text": "near Ada by \x9b"}) + "\n").encode() * 40
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert main(["predict", "--model", str(run / "moved")]) == 0
    out = capsys.readouterr().out
    assert [json.loads(line)["id"] for line in out.splitlines()] == [str(n) for n in range(1, 41)] and "\x9b" not in out

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content + b"{cut")))
    assert main(["predict", "--model", str(run / "moved"), "--input", "-", "--output", str(tmp_path / "out")]) == 2
    assert "<stdin>, line 41" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_predict_keeps_a_wrapped_sentence_whole_with_the_files_offsets(run, write, capsys):
    prose = "near Ada by the old Sorn.\r\n\r\nThen Bo\r\nLind of Acme."
    command = ["predict", "--model", str(run / "moved"), "--input", str(write("news.txt", prose)), "--rule", "plain"]
    assert main(command) == 0
    out, err = capsys.readouterr()
    record = json.loads(out)
    assert record["text"] == prose and record["sentence_starts"] == [0, 7] and "--format lines" in err
    assert "Bo\r\nLind" in [prose[span["start"] : span["end"]] for span in record["spans"]]
    assert main([*command, "--format", "lines"]) == 0 and len(capsys.readouterr().out.splitlines()) == 3


def test_explain_shows_that_the_word_itself_decides(run, browser, tmp_path, capsys):
    command = ["explain", "--model", str(run / "moved"), "--text", "the old Ada by <b> \x1b[2J", "--args", "Ada"]
    assert main([*command, "--html", str(tmp_path / "why.html")]) == 0
    out = capsys.readouterr().out
    assert "Ada: PER" in out and "\x1b" not in out
    page = opened(browser, tmp_path / "why.html")
    rows = [row.locator("td").all_inner_texts() for row in page.locator("tbody tr").all()]
    found = {cells[0]: float(cells[1]) for cells in rows}
    assert list(found) == ["nothing", "the word", "parent", "1-hop", "2-hop"]
    assert found["the word"] == min(found.values()) < found["nothing"] - 0.3
    assert page.locator("svg path").count() >= 5
    assert main([*command[:-1], "Bo"]) == 2
