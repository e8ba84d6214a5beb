"""A trained model at work: python -m benchmarks.applying RUN --json FILE

It times `cfie serve` under many clients beside one call with all the texts, and measures the peak memory of
`cfie predict` on a Parquet file and on one of ten times the size. The texts are the run's test texts.
docs/applying.md quotes the figures.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

import cfie_jax
from benchmarks.common.measuring import in_rounds, machine, peak_resident_mb, spread
from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.support.files import write_json

CLIENTS, ROUNDS = 32, 3
CFIE = [sys.executable, "-m", "cfie_jax.main"]


@contextlib.contextmanager
def serving(run: Path) -> Iterator[int]:
    """Yields the port of a server that is ready."""
    with subprocess.Popen([*CFIE, "serve", "--model", run, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            said = "".join(itertools.takewhile("Ready.\n".__ne__, server.stderr or ()))
            yield int(re.findall(r"127\.0\.0\.1:(\d+)", said)[0])
        finally:
            server.terminate()


def as_client(port: int, texts: Iterator[str]) -> None:
    """Sends one text at a time, and the next once it has its answer."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for text in texts:
            body = json.dumps({"texts": [text]}).encode()
            connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
            if json.load(connection.getresponse())["records"][0]["text"] != text:
                raise RuntimeError("an answer went to another client")


def service_speed(run: Path, texts: Sequence[str]) -> dict[str, Any]:
    extractor, words = cfie_jax.load(run), sum(len(text.split()) for text in texts)
    with serving(run) as port, ThreadPoolExecutor(CLIENTS) as clients:
        jobs = {
            "predict": lambda: extractor(texts),
            "serve": lambda: list(clients.map(as_client, [port] * CLIENTS, [iter(texts)] * CLIENTS)),
        }
        in_rounds(jobs, 1)
        times = in_rounds(jobs, ROUNDS)
    speeds = {name: spread([words / each for each in own]) for name, own in times.items()}
    return speeds | {"ratio": spread([a / b for a, b in zip(times["predict"], times["serve"], strict=True)])}


def peak_memory(run: Path, texts: Sequence[str], rows: int) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        given, repeated = f"{scratch}/in.parquet", itertools.islice(itertools.cycle(texts), rows)
        parquet.write_table(pa.table({"text": [f"{text} {at}" for at, text in enumerate(repeated)]}), given)
        job = subprocess.Popen([*CFIE, "predict", "--model", run, "--input", given, "--output", f"{scratch}/o.parquet"])
        _, status, usage = os.wait4(job.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, job.args)
        return round(peak_resident_mb(usage))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--texts", type=int, default=500, help="how many each round predicts")
    parser.add_argument("--rows", type=int, default=0, help="of the smaller Parquet file, or 0 for no such measure")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    keep_freed_memory()
    texts = [json.loads(line)["text"] for line in (flags.run / "predictions/test.jsonl").read_bytes().splitlines()]
    figures = {
        "format": 1,
        "command": f"python -m benchmarks.applying RUN --texts {flags.texts} --rows {flags.rows}",
        "run": "/".join(flags.run.parts[-4:]),
        "peak_mb": {rows: peak_memory(flags.run, texts, rows) for rows in (flags.rows, 10 * flags.rows) if rows},
        "words_per_second": service_speed(flags.run, texts[: flags.texts]),
        "machine": machine("fastapi", "uvicorn"),
    }
    if flags.json:
        write_json(flags.json, figures)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
