"""Running `cfie compare` from a benchmark."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def compare(config: str, settings: Mapping[str, Any], systems: list[str], seeds: int, workdir: Path) -> dict[str, Any]:
    """Does the runs that the workdir lacks, and returns comparison.json. Raises CalledProcessError if that fails."""
    settings = {**settings, "compare.systems": ",".join(systems), "compare.seeds": seeds}
    command = [sys.executable, "-m", "cfie_jax.main", "compare", "--config", config, "--workdir", str(workdir)]
    subprocess.run(
        [*command, *(f"--config.{key}={value}" for key, value in settings.items())], check=True, stdout=sys.stderr
    )
    return json.loads((workdir / "comparison.json").read_bytes())
