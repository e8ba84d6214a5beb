"""Rewrites the tables of results in README.md and docs/ from benchmarks/results/: python tools/result_tables.py

A page marks a table's place with the lines <!--table:NAME--> and <!--/table-->, where NAME is a key of `TABLES`.
"""

import argparse
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # So that it runs as a script too.

from tools.tables.coco import COCO_TABLES
from tools.tables.papers import PAPER_TABLES
from tools.tables.parser import PARSER_TABLES
from tools.tables.parts import ROOT, with_origin
from tools.tables.recipes import RECIPE_TABLES
from tools.tables.speed import SPEED_TABLES
from tools.tables.suggest import SUGGEST_TABLES

MARKED = re.compile(r"<!--table:(?P<name>[\w-]+)-->\n.*?<!--/table-->", re.DOTALL)
TABLES = PAPER_TABLES | COCO_TABLES | RECIPE_TABLES | PARSER_TABLES | SPEED_TABLES | SUGGEST_TABLES


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def with_fresh_tables(page: str) -> str:
    """The text of a page, with each marked table made anew."""
    return MARKED.sub(
        lambda found: f"<!--table:{found['name']}-->\n\n{with_origin(TABLES[found['name']])}\n\n<!--/table-->", page
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for path in pages():
        page = path.read_text(encoding="utf-8")
        if (fresh := with_fresh_tables(page)) != page:
            path.write_text(fresh, encoding="utf-8")
            print(f"Rewrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
