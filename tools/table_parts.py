"""What all tables of results share: reading a result file, writing Markdown, and naming the hardware."""

import json
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks/results"

Row = Sequence[str]


def read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_bytes())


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


def hardware(results: Mapping[str, Any]) -> str:
    machine = results["machine"]
    processor = re.sub(r"\(R\)| Processor| CPU| @.*", "", machine["cpu"])
    instructions = {"avx512f": "AVX-512", "avx2": "AVX2"}[machine["vector_instructions"]]
    cores = "one core" if machine["cores"] == 1 else f"{machine['cores']} cores"
    return f"{cores} of an {processor} ({instructions})"
