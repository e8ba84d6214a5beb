"""Makes or updates `.venv` from the lock file, then runs its Python on the arguments.

    python3 tools/environment.py EXTRAS ARGUMENT...

EXTRAS is a comma-separated list, which may be empty. `CFIE_EXTRAS` adds to it, and `CFIE_VENV` moves the
environment. Only the standard library is used, since nothing is installed yet.
"""

import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CUBLAS = "nvidia-cublas==13.2.2.2; sys_platform == 'linux'"
"""JAX warns that an earlier one may corrupt data on a B200. PyTorch asks for 13.1, so this is installed after it."""


def ensure(folder: Path, extras: set[str]) -> Path:
    python, stamp = folder / "bin" / "python", folder / "cfie-installed.json"
    inputs = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "requirements.lock")]
    wanted = hashlib.sha256(b"".join([*inputs, bytes(ROOT)])).hexdigest()
    installed = json.loads(stamp.read_text()) if stamp.exists() and python.exists() else {}
    if installed.get("hash") == wanted and extras <= set(installed["extras"]):
        return python

    extras |= set(installed.get("extras", []))
    if {"cuda", "cuda12"} <= extras:
        sys.exit(f"error: The extras cuda and cuda12 cannot share {folder}. Name one, and remove that folder first.")
    print(f"Setting up {folder}. The first time, this takes a few minutes.", file=sys.stderr)
    if not (python.exists() and (folder / "bin" / "pip").exists()):
        venv.create(folder, with_pip=True, symlinks=True)
    target = f".[{','.join(sorted(extras))}]" if extras else "."
    command = [str(python), "-m", "pip", "install", "--quiet", "-c", "requirements.lock", "-e", target]
    commands = [command] + [[*command[:5], "--no-deps", "--no-warn-conflicts", CUBLAS]] * ("cuda" in extras)
    if any(subprocess.run(each, cwd=ROOT, stdout=sys.stderr).returncode for each in commands):
        sys.exit("error: pip could not install the dependencies; its messages are above.")
    stamp.write_text(json.dumps({"hash": wanted, "extras": sorted(extras)}))
    return python


def main() -> None:
    extras = set(f"{sys.argv[1]},{os.environ.get('CFIE_EXTRAS', '')}".split(",")) - {""}
    python = ensure(Path(os.environ.get("CFIE_VENV") or ROOT / ".venv").absolute(), extras)
    os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ.get('PATH', '')}"
    os.execv(python, [str(python), *sys.argv[2:]])


if __name__ == "__main__":
    main()
