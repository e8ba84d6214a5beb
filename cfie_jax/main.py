"""The command line: flags in, one verb out."""

import argparse
import contextlib
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from cfie_jax.allocator import keep_freed_memory
from cfie_jax.cluster import in_step
from cfie_jax.messages import CfieError, logger, suggest
from cfie_jax.version import __version__

VERBS = {
    "train": "prepare, train, tune the rules on dev, score and write a run folder; run again, it resumes",
    "prepare": "the CPU stage alone: download, read, parse and cache",
    "compare": "run several systems and seeds, and write one table; finished runs are skipped",
    "augment": "the CoCo stage alone: write counterfactual relation examples, their counts and a page to review",
    "evaluate": "score a labelled file",
    "predict": "write records with predicted spans or relations, as JSON Lines",
    "factors": "the average effect of masking each factor of a relation model, on a labelled file",
}
_IN_STEP = ("train", "augment", "evaluate", "predict")
"""The verbs that several hosts run as one computation."""
_OVERRIDE = "--config."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cfie",
        description="Counterfactual information extraction for long-tailed data. With no verb it trains.",
        epilog="Try: cfie --config demo. For a verb's flags: cfie VERB --help.",
    )
    parser.add_argument("--version", action="version", version=f"cfie_jax {__version__}")
    chooser = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    verbs = {
        name: chooser.add_parser(name, help=text, description=text, allow_abbrev=False) for name, text in VERBS.items()
    }
    for verb in (verbs["train"], verbs["prepare"], verbs["compare"], verbs["augment"]):
        verb.add_argument(
            "--config",
            required=True,
            metavar="FILE[:variant,...]",
            help="a config file, or a shipped config's name",
        )
        verb.epilog = "Any setting can be overridden: --config.train.epochs=5 --config.model.heads=x,s"
    for verb in (verbs["train"], verbs["compare"], verbs["augment"]):
        verb.add_argument("--workdir", metavar="DIR", help="where to write (default: a folder under runs/)")
    verbs["augment"].add_argument("--model", metavar="DIR", help="the backbone for the check (default: train one)")

    for verb in (verbs["evaluate"], verbs["predict"], verbs["factors"]):
        verb.add_argument("--model", required=True, metavar="DIR", help="a run folder, or its model/")
    for verb in (verbs["evaluate"], verbs["predict"]):
        verb.add_argument("--rule", metavar="R", help="a rule other than the model's own, such as plain or cfie")
    for verb in (verbs["evaluate"], verbs["factors"]):
        verb.add_argument("--input", required=True, metavar="PATH", help="a labelled file")
        verb.add_argument("--output", metavar="F", help="also write the figures, as JSON")
    verbs["evaluate"].add_argument(
        "--pooled", action="store_true", help="also show the authors' scorer, which matches across sentences"
    )
    verbs["evaluate"].add_argument(
        "--tag_mode", choices=("lenient", "strict"), help="whether a malformed run of gold tags is a span"
    )
    source = verbs["predict"].add_mutually_exclusive_group(required=True)
    source.add_argument("--input", metavar="PATH", help="a corpus file, or raw text")
    source.add_argument("--text", metavar="T", help="raw text, of any length")
    verbs["predict"].add_argument("--output", metavar="F", help="where to write (default: stdout)")
    verbs["predict"].add_argument(
        "--entities", metavar="DIR", help="for relations in raw text: the tagger that finds the spans (default: spaCy)"
    )

    verbs["train"].add_argument("--profile", action="store_true", help="trace some steps for TensorBoard")
    verbs["compare"].add_argument(
        "--workers", type=int, default=0, metavar="N", help="run N systems at a time, each on one device of this host"
    )
    for verb in (verbs[name] for name in (*_IN_STEP, "compare")):
        group = verb.add_argument_group("several hosts (found by themselves under Slurm or a TPU pod's variables)")
        group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
        group.add_argument("--num_processes", type=int, metavar="N")
        group.add_argument("--process_id", type=int, metavar="I", help="from 0")
    for verb in verbs.values():
        verb.add_argument("--format", help="the input's format (default: detected)")
        verb.add_argument("--labels", help="names for integer tags: O,B-PER,I-PER, or a file of one a line")
    return parser


def split_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The other arguments, and the values of the `--config.a.b=value` ones."""
    words, overrides = [], {}
    remaining = iter(arguments)
    for word in remaining:
        if not word.startswith(_OVERRIDE):
            words.append(word)
            continue
        key, equals, given = word.removeprefix(_OVERRIDE).partition("=")
        value = given if equals else next(remaining, None)
        if value is None or (not equals and value.startswith("--")):
            raise CfieError(f"{word} needs a value: {word}=VALUE")
        overrides[key] = value
    return words, overrides


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """The flags, with the overrides gathered in `overrides`."""
    words, overrides = split_overrides(arguments)
    if words and not words[0].startswith("-") and words[0] not in VERBS:
        raise CfieError(f"There is no verb {words[0]!r}. {suggest(words[0], VERBS)}")
    if words and words[0] not in (*VERBS, "-h", "--help", "--version"):
        words.insert(0, "train")
    if not words:
        raise CfieError("Name a config, as in: cfie --config demo. For the other verbs: cfie --help")
    flags = build_parser().parse_args(words)
    if "config" in flags:
        overrides |= {f"data.{name}": getattr(flags, name) for name in ("format", "labels") if getattr(flags, name)}
    elif overrides:
        raise CfieError(f"{flags.verb} takes its settings from the model, so --config.* does not apply.")
    flags.overrides = overrides | ({"train.profile": "true"} if getattr(flags, "profile", False) else {})
    return flags


def main(arguments: Sequence[str] | None = None) -> int:
    handler, before = logging.StreamHandler(), (logger.level, logger.propagate)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        flags = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        keep_freed_memory()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # An ASCII terminal must not cost a finished run its table.
        with in_step(flags) if flags.verb in _IN_STEP else contextlib.nullcontext():
            importlib.import_module(f"cfie_jax.commands.{flags.verb}").run(flags)
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (CfieError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
    return 0


if __name__ == "__main__":
    sys.exit(main())
