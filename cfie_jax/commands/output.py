"""The `--output` flag."""

from pathlib import Path

from cfie_jax.corpus.text import existing
from cfie_jax.messages import CfieError


def check_output(output: str | None, source: str | None) -> None:
    """Refuses, before any work is done, an output that cannot be written or would destroy the input."""
    if output is None or not Path(output).exists():
        return
    if Path(output).is_dir():
        raise CfieError(f"--output {output} is a folder. Name a file.")
    if source and (read := existing(Path(source))) and read.samefile(output):
        raise CfieError(f"--output {output} is the input, which would be lost. Name another file.")
