"""The tables in the docs are those that benchmarks/results/ gives."""

import json
import shutil

import pytest

from tools.result_tables import MARKED, TABLES, pages, with_fresh_tables
from tools.tables import parts


@pytest.mark.parametrize("path", pages(), ids=lambda path: path.name)
def test_no_table_is_stale(path):
    page = path.read_text(encoding="utf-8")
    assert page == with_fresh_tables(page), "Run: tools/python tools/result_tables.py"


def test_each_table_stands_once_between_whole_markers():
    text = "".join(path.read_text(encoding="utf-8") for path in pages())
    assert sorted(found["name"] for found in MARKED.finditer(text)) == sorted(TABLES)
    assert text.count("<!--table:") == text.count("<!--/table-->") == len(TABLES)


def test_a_changed_result_changes_its_table_and_not_the_prose(tmp_path, monkeypatch):
    results = shutil.copytree(parts.RESULTS, tmp_path / "results")
    monkeypatch.setattr(parts, "RESULTS", results)
    webnlg = json.loads((results / "webnlg.json").read_bytes())
    webnlg["systems"][1]["figures"]["macro_f1"].update(mean=12.34, spread=0.56)
    webnlg["systems"][1]["gain"]["macro_f1"].update(mean=-0.01, low=-1.26, high=2)
    (results / "webnlg.json").write_text(json.dumps(webnlg))

    page = with_fresh_tables("Before.\n\n<!--table:webnlg-->\nstale\n<!--/table-->\n\nAfter.\n")

    assert "|12.3±0.6|+0.0 [-1.3,2.0]|" in page and "stale" not in page
    assert page.startswith("Before.\n\n<!--table:webnlg-->\n") and page.endswith("<!--/table-->\n\nAfter.\n")
