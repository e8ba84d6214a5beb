"""The command line's entry point: parses the flags, runs a verb, and turns errors into exit statuses."""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from cfie_jax.commands.cluster import distributed
from cfie_jax.commands.flags import DISTRIBUTED_VERBS, parse_arguments
from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.support.files import writing
from cfie_jax.support.messages import CfieError, logger, print_error
from cfie_jax.support.permissions import as_private_as


def _inputs(flags: argparse.Namespace) -> list[str]:
    """Returns what `--input` names. Without it, or as `-`, that is the file that stdin may come from."""
    given = getattr(flags, "input", []) or ([] if "input" not in flags or getattr(flags, "text", None) else "-")
    return ["/dev/stdin" if each == "-" else each for each in ([given] if isinstance(given, str) else given)]


def main(arguments: Sequence[str] | None = None) -> int:
    handler, old_level, old_propagate = logging.StreamHandler(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        flags = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        keep_freed_memory()
        gc.set_threshold(100_000)  # By default, the collector goes over a growing corpus again and again.
        atexit.register(gc.freeze)  # And it would go over all of JAX at the exit.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # An ASCII terminal must not cost a finished run its table.
        joined = distributed(flags) if flags.verb in DISTRIBUTED_VERBS else contextlib.nullcontext()
        with joined, as_private_as(_inputs(flags), getattr(flags, "output", None)):
            importlib.import_module(f"cfie_jax.commands.{flags.verb}").run(flags)
        with writing("stdout"):
            sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`.
        return 141
    except (CfieError, OSError) as error:
        print_error(error)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # It has been reported, and Python would complain again at its exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        logger.removeHandler(handler)
        logger.setLevel(old_level)
        logger.propagate = old_propagate
    return 0


if __name__ == "__main__":
    sys.exit(main())
