"""What all tables of results share: reading a result file, writing Markdown, and saying where the figures come from."""

import json
import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "benchmarks/results"

Row = Sequence[str]
_files_read: list[Any] = []


def read(name: str) -> Any:
    _files_read.append(json.loads((RESULTS / f"{name}.json").read_bytes()))
    return _files_read[-1]


def with_origin(table: Callable[[], str]) -> str:
    """Makes a table, and names below it the hardware and the commits of the files that it read."""
    _files_read.clear()
    text = table()
    machines = [each["machine"] for each in _files_read if "machine" in each]
    processors = " or ".join(sorted({re.sub(r"\(R\)| Processor| CPU| @.*", "", each["cpu"]) for each in machines}))
    cores = " or ".join(map(str, sorted({each["cores"] for each in machines})))
    commits = ", ".join(dict.fromkeys(each["commit"] for each in _files_read if "commit" in each))
    hardware = f"{processors}, {cores} core{'s' * (cores != '1')}; " * bool(machines)
    return f"{text}\n\n*{hardware}commit {commits}.*"


def markdown(header: Row, rows: Iterable[Row]) -> str:
    """A table whose first column is text and whose others are numbers. Short rows are filled with empty cells."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("|" + "|".join([*line, *[""] * (len(header) - len(line))]) + "|" for line in lines)


def over_seeds(values: Sequence[Any]) -> dict[str, float | None] | None:
    if None in values:
        return None
    return {"mean": statistics.mean(values), "spread": statistics.stdev(values) if len(values) > 1 else None}


def mean_and_deviation(figure: Mapping[str, Any] | None) -> str:
    if figure is None:
        return ""
    return f"{figure['mean']:.1f}" + ("" if figure["spread"] is None else f"±{figure['spread']:.1f}")


def gain_and_interval(gain: Mapping[str, float] | None) -> str:
    if gain is None:
        return ""
    return f"{gain['mean']:+z.1f} [{gain['low']:z.1f},{gain['high']:z.1f}]"
