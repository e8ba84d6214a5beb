"""The command line's verbs and flags. Nothing heavy is imported, so that help comes at once."""

import argparse
from collections.abc import Sequence

from cfie_jax.support.messages import CfieError, suggest
from cfie_jax.version import __version__

VERBS = {
    "train": "prepare, train, tune the rules on dev, score and write a run folder; run again, it resumes",
    "prepare": "the CPU stage alone: download, read, parse and cache",
    "compare": "run several systems and seeds, and write one table; finished runs are skipped",
    "augment": "the CoCo stage alone: write counterfactual relation examples, their counts and a page to review",
    "evaluate": "score a labelled file",
    "predict": "add predicted spans, relations or events to texts or a table; run again, it resumes",
    "serve": "answer requests over HTTP; needs the extra serve",
    "explain": "how a prediction moves when its word, its neighbours, its path or its tags are masked",
    "suggest": "choose the unlabelled texts most worth annotating, or list the annotations most likely to be wrong",
    "check": "report on a corpus: labels, lengths, duplicates, leakage and repairs",
    "convert": "write any corpus as records, in JSON Lines",
    "export": "copy a model with its vectors, encoder and parser, for use offline",
    "factors": "the average effect of masking each factor of a relation model, on a labelled file",
}
DISTRIBUTED_VERBS = ("train", "augment", "evaluate", "predict")
"""The verbs that several hosts run as one computation."""
_OVERRIDE = "--config."

Verbs = dict[str, argparse.ArgumentParser]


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
    for add_flags in (
        _add_run_flags,
        _add_model_flags,
        _add_suggest_flags,
        _add_serve_flags,
        _add_corpus_flags,
        _add_device_flags,
    ):
        add_flags(verbs)
    return parser


def _add_run_flags(verbs: Verbs) -> None:
    for verb in (verbs["train"], verbs["prepare"], verbs["compare"], verbs["augment"]):
        verb.add_argument(
            "--config",
            required=True,
            metavar="FILE[:variant,...]",
            help="a config file, a shipped config's name, or a run's config.json",
        )
        verb.epilog = "Any setting can be overridden: --config.train.epochs=5 --config.model.heads=x,s"
    for verb in (verbs["train"], verbs["compare"], verbs["augment"]):
        verb.add_argument("--workdir", metavar="DIR", help="where to write (default: a folder under runs/)")
    verbs["train"].add_argument(
        "--finish", action="store_true", help="train no further: tune and score a stopped run's best epoch"
    )
    verbs["augment"].add_argument("--model", metavar="DIR", help="the backbone for the check (default: train one)")


def _add_model_flags(verbs: Verbs) -> None:
    for verb in (verbs[name] for name in ("evaluate", "predict", "factors", "explain", "suggest", "export", "serve")):
        _source_of(verb, verbs).add_argument(
            "--model",
            required=verb is not verbs["suggest"],
            metavar="DIR",
            help="a run folder, its model/, an export, or a Hugging Face hub name",
        )
    for verb in (verbs["evaluate"], verbs["predict"]):
        verb.add_argument("--rule", metavar="R", help="a rule other than the model's own, such as plain or cfie")
        verb.add_argument(
            "--threshold",
            type=float,
            metavar="P",
            help="predict whatever has at least this chance of being right: high for precision, low for recall",
        )
    for verb in (verbs["evaluate"], verbs["factors"]):
        verb.add_argument("--input", required=True, metavar="PATH", help="a labelled file")
        verb.add_argument("--output", metavar="F", help="also write the figures, as JSON")
    verbs["evaluate"].add_argument(
        "--pooled", action="store_true", help="also show the authors' scorer, which matches across sentences"
    )
    verbs["evaluate"].add_argument(
        "--tag_mode", choices=("lenient", "strict"), help="whether a malformed run of gold tags is a span"
    )
    verbs["evaluate"].add_argument(
        "--entities", metavar="DIR", help="for a relation model: score end to end, on the spans that this model finds"
    )
    verbs["evaluate"].add_argument(
        "--task", choices=("joint", "events"), help="with --entities: what the two models make (default: joint)"
    )
    source = verbs["predict"].add_mutually_exclusive_group()
    source.add_argument(
        "--input",
        nargs="+",
        metavar="PATH",
        help="a table, a corpus, a folder, or a text file, which is one text unless --format is lines; several files "
        "or a pattern give a folder of parts (default, or -: stdin)",
    )
    source.add_argument("--text", metavar="T", help="raw text, of any length")
    verbs["predict"].add_argument(
        "--output", metavar="F", help="where to write: F.jsonl, F.json, F.csv, F.tsv or F.parquet (default: stdout)"
    )
    verbs["predict"].add_argument("--text_column", metavar="C", help="a table's column of texts (default: text)")
    verbs["predict"].add_argument(
        "--id_column", metavar="C", help="its column of ids (default: id, or the row's number)"
    )
    verbs["convert"].add_argument("--output", metavar="F", help="where to write (default: stdout)")
    for verb in (verbs["predict"], verbs["explain"], verbs["suggest"], verbs["serve"]):
        verb.add_argument(
            "--entities", metavar="DIR", help="for relations: the tagger that finds the spans (default: spaCy)"
        )
    verbs["explain"].add_argument("--text", required=True, metavar="T", help="a sentence")
    verbs["explain"].add_argument(
        "--args", nargs="+", default=[], metavar="WORDS", help="a relation's arguments, or spans (default: those found)"
    )
    verbs["explain"].add_argument("--html", metavar="F", help="also write a page with the tree")
    verbs["export"].add_argument("--output", required=True, metavar="DIR", help="a new folder")


def _source_of(verb: argparse.ArgumentParser, verbs: Verbs) -> argparse._ActionsContainer:
    """Returns where a verb's --model belongs. `suggest` takes either that or --terms."""
    if verb is not verbs["suggest"]:
        return verb
    source = verb.add_mutually_exclusive_group(required=True)
    source.add_argument("--terms", metavar="F", help="in place of a model: lines such as 'PER: Ada Lovelace, Babbage'")
    return source


def _add_suggest_flags(verbs: Verbs) -> None:
    verb = verbs["suggest"]
    verb.add_argument(
        "--spacy_model", metavar="P", help="with --terms: the pipeline whose vectors are used (default: en_core_web_lg)"
    )
    verb.add_argument(
        "--input", required=True, metavar="PATH", help="a pool, such as one text a line, or a labelled file; - is stdin"
    )
    verb.add_argument("--count", type=int, default=100, metavar="N", help="how many texts to write (default: 100)")
    verb.add_argument("--output", metavar="F", help="where to write (default: stdout)")
    verb.add_argument(
        "--to",
        choices=("records", "label_studio", "doccano"),
        default="records",
        help="the output's format: records, or a file to import into that tool (default: records)",
    )
    verb.add_argument(
        "--mode",
        choices=("auto", "pool", "errors"),
        default="auto",
        help="pool chooses among all texts and ignores their labels; errors checks the labels (default: by the input)",
    )


def _add_serve_flags(verbs: Verbs) -> None:
    add = verbs["serve"].add_argument
    add("--host", default="127.0.0.1", help="where to listen. There is no login (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    add("--max_body", type=int, default=1_000_000, metavar="BYTES", help="the largest request (default: 1000000)")
    add("--max_queue", type=int, default=256, metavar="N", help="the most requests that may wait (default: 256)")


def _add_corpus_flags(verbs: Verbs) -> None:
    for verb in (verbs["check"], verbs["convert"]):
        verb.add_argument("--task", required=True, choices=("ner", "ed", "re", "joint", "events"))
        verb.add_argument(
            "--spacy_model", default="blank:en", metavar="P", help="splits raw text: a pipeline, or blank:LANGUAGE"
        )
    verbs["check"].add_argument(
        "--input", required=True, nargs="+", metavar="PATH", help="a folder of splits, or files with train first"
    )
    verbs["convert"].add_argument("--input", required=True, metavar="PATH", help="a corpus file or folder; - is stdin")
    for verb in (verbs[name] for name in VERBS if name not in ("explain", "export", "serve")):
        verb.add_argument("--format", help="the input's format (default: detected)")
        verb.add_argument("--encoding", help="the input's encoding, such as cp1251 (default: detected)")
        verb.add_argument("--labels", help="names for integer tags: O,B-PER,I-PER, or 4=PER, or a file of one a line")
    for verb in (verbs[name] for name in VERBS if name not in ("explain", "export", "predict", "serve")):
        verb.add_argument(
            "--empty_texts",
            choices=("labelled", "unlabelled"),
            help="what a text without spans is, where the export cannot tell whether anybody annotated it",
        )


def _add_device_flags(verbs: Verbs) -> None:
    verbs["train"].add_argument("--profile", action="store_true", help="trace some steps for TensorBoard")
    verbs["compare"].add_argument(
        "--workers", type=int, default=0, metavar="N", help="run N systems at a time, each on one device of this host"
    )
    for verb in (verbs[name] for name in (*DISTRIBUTED_VERBS, "compare")):
        group = verb.add_argument_group("several hosts (found by themselves under Slurm or a TPU pod's variables)")
        group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
        group.add_argument("--num_processes", type=int, metavar="N")
        group.add_argument("--process_id", type=int, metavar="I", help="from 0")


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
    if "config" in flags or flags.verb == "check":
        reading = ("format", "encoding", "labels", "empty_texts")
        overrides |= {f"data.{name}": getattr(flags, name) for name in reading if getattr(flags, name)}
    elif overrides:
        raise CfieError(f"{flags.verb} takes no config, so --config.* does not apply.")
    flags.overrides = overrides | {f"train.{name}": "true" for name in ("profile", "finish") if getattr(flags, name, 0)}
    return flags
