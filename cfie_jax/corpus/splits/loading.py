"""From the `data` settings to train, dev and test records."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cfie_jax.config.schema import Config, TaskName
from cfie_jax.corpus.pair_lists import check_pair_lists, negative_label
from cfie_jax.corpus.readers import ReadOptions, read_all
from cfie_jax.corpus.readers.opening import options_beside
from cfie_jax.corpus.records import Record, is_generated, labels_in, layer_name, layers_of
from cfie_jax.corpus.splits.files import NAMES, find_files
from cfie_jax.corpus.splits.overlap import Overlap, disjoint, without
from cfie_jax.corpus.splits.splitter import Item, split
from cfie_jax.corpus.survey import case_variants
from cfie_jax.support.files import digest, input_path
from cfie_jax.support.messages import CfieError, inform, silence, some, warn

Splits = dict[str, list[Record]]
"""`train` and `dev`; `test` if there is a labelled final split; `unlabelled` if the test file has no labels."""


class SplitCorpus(NamedTuple):
    splits: Splits
    overlap: Overlap
    hashed: Splits
    """What tells this corpus from another. It is `splits`, unless a run from an earlier release goes on."""


def load_splits(config: Config) -> Splits:
    return split_corpus(config).splits


def split_corpus(config: Config, merges_conflicts: bool = False) -> SplitCorpus:
    """Reads the corpus, holds out the splits that no file gives, and makes them disjoint."""
    splits, paths, every_record, added = read_files(config, merges_conflicts)
    if not all(map(is_generated, splits["train"])):
        # Records that only another task has labels for are dealt too, so that both tasks get the same splits.
        added = [each for each in splits["train"] if is_generated(each)] + added
        splits["train"] = [each for each in every_record if (each.labelled or each.spans) and not is_generated(each)]
    splits["train"] = training_part(splits, paths, config)
    if "dev" in splits and not config.data.is_benchmark and not _stands_apart(splits):
        inform(f"{paths.pop('dev')} has the texts of another split, so it cannot serve as dev.")
        del splits["dev"]
    splits = with_held_out(splits, config, _with_guides, balanced=not config.data.is_benchmark)
    splits, overlap = disjoint(splits, added, config.data.is_benchmark)
    check_splits(splits, overlap, paths, config)
    return SplitCorpus(splits, overlap, splits)


def read_files(config: Config, merges_conflicts: bool) -> tuple[Splits, dict[str, str], list[Record], list[Record]]:
    """Returns the labelled splits that files give, their paths, all of the training file, and `data.augment`.

    If the test file has no labels, as MAVEN's has not, the dev file is the final split, reported as `test`.
    """
    data, files = config.data, find_files(config.data)
    splits = {name: _read(given, config, config.task, merges_conflicts) for name, given in files.items()}
    paths = {name: ", ".join(str(path) for path, _ in given) for name, given in files.items()}
    if "test" in splits and not any(record.labelled for record in splits["test"]):
        splits["unlabelled"] = splits.pop("test")
        if "dev" in splits:
            inform(f"{paths['test']} has no labels, so {paths['dev']} is scored as the test split.")
            splits["test"], paths["test"] = splits.pop("dev"), paths.pop("dev")
    every_record = splits["train"]
    for name in NAMES.keys() & splits.keys():
        splits[name] = labelled_only(splits[name], paths[name], config.task)
    added: list[Record] = []
    if data.augment:
        options = options_beside(input_path(data.augment), ReadOptions.of(config.task, data))
        added = labelled_only(read_all(data.augment, options), data.augment, config.task)
    return splits, paths, every_record, added


def training_part(splits: Splits, paths: Mapping[str, str], config: Config) -> list[Record]:
    """With `data.train_on_dev`, training gives up the texts that test has too."""
    if not config.data.train_on_dev:
        return splits["train"]
    tested = {record.text for record in splits.get("test", ())}
    kept = [record for record in splits["train"] if record.text not in tested]
    inform(f"Training on {paths['train']}, less {len(splits['train']) - len(kept)} records that test has too.")
    return kept


def _read(files: Sequence[tuple], config: Config, task: TaskName, merges_conflicts: bool = False) -> list[Record]:
    options = dataclasses.replace(ReadOptions.of(task, config.data), merges_conflicts=merges_conflicts)
    return [
        dataclasses.replace(record, extra=record.extra | {"domain": domain}) if domain else record
        for path, domain in files
        for record in read_all(path, options)
    ]


def _stands_apart(splits: Splits) -> bool:
    """Returns whether dev has a text that test lacks, and lacks one that train has."""
    return bool(without(splits["dev"], splits.get("test", [])) and without(splits["train"], splits["dev"]))


def with_held_out(
    splits: Splits, config: Config, items_of: Callable[[Sequence[Record], Config], list[Item]], balanced: bool
) -> Splits:
    """Takes out of `train` a fold as test, and any split that no file gives."""
    data, records = config.data, splits["train"]
    folds = data.folds if "test" not in splits else 0
    shares = {"test": 0.0 if folds else data.test_share, "dev": data.dev_share}
    shares = {name: share for name, share in shares.items() if share and name not in splits}
    items = items_of(records, config) if folds or shares else []
    parts = {"train": items or [Item(each, each) for each in records]}
    if folds:
        by_fold = split(items, {f"fold {fold}": 1 / folds for fold in range(folds)}, spread_labels=True)
        parts["test"] = by_fold.pop(f"fold {data.fold or 0}")
        parts["train"] = [item for part in by_fold.values() for item in part]
    if shares:
        shares = {"train": 1 - sum(shares.values()), **shares}
        parts |= split(parts["train"], shares, data.test_share > 0, balanced=balanced)
    found = {name: [record for record, _ in part if record.labelled] for name, part in parts.items()}
    if held := " and ".join(f"{len(part)} as {name}" for name, part in found.items() if name != "train"):
        inform(f"Held out of the training data, by document: {held}. {len(found['train'])} records are left.")
    return {name: (splits | found)[name] for name in (*NAMES, "unlabelled") if name in splits | found}


def _with_guides(records: Sequence[Record], config: Config) -> list[Item]:
    """Pairs each record with its reading for `re`, so that `ner` holds out the documents that `re` and `joint` do."""
    related: dict[tuple[str, str], Record] = {}
    if config.task == "ner" and config.data.test_share + config.data.folds > 0:
        with silence(), contextlib.suppress(CfieError):  # The file need not be one that the task `re` can read.
            as_relations = _read(find_files(config.data)["train"], config, "re")
            related = {(each.id, each.text): each for each in as_relations if each.spans}
    return [Item(each, related.get((each.id, each.text), each)) for each in records]


def check_splits(splits: Splits, overlap: Overlap, paths: Mapping[str, str], config: Config) -> None:
    """Refuses a split that has nothing to learn, tune on or score."""
    records = [record for part in splits.values() for record in part]
    for layer in layers_of(config.task):
        if alike := case_variants(label for record in records for label in labels_in(record, layer)):
            warn(f"These labels differ only in case or separators, and are learnt apart: {some(alike)}.")
    layer = ["tokens", *layers_of(config.task)][-1]  # A record with relations has spans too, and a parser needs none.
    learnt = layer_name(layer, config.task)
    unrelated = {None, negative_label(records, config.data)} if config.task == "joint" else set()
    for name, purpose in (("train", "learn"), ("dev", "tune on"), ("test", "score")):
        left = splits.get(name)
        items = (each for record in left or () for each in getattr(record, layer))
        found = (each for each in items if getattr(each, "label", "") not in unrelated)
        if left is not None and not (left if name == "test" else any(found)):
            repeated = name in overlap.get("dropped", ())
            cause = ", once the texts that another split has too are left out. Give each split its own" * repeated
            raise CfieError(
                f"The {name} split of {paths.get(name, paths['train'])} has no {learnt} to {purpose}{cause}."
            )
    if config.task == "re":
        check_pair_lists(splits, config.data)


def labelled_only(records: Sequence[Record], path: object, task: str = "ner") -> list[Record]:
    """Text that nobody annotated is left out: it is not text without spans."""
    kept = [record for record in records if record.labelled]
    if not kept:
        has_spans = any(record.spans for record in records)
        seen = "have spans but no relations, or are marked unlabelled" if has_spans else "have no spans"
        seen = "have neither a tree nor a graph" if task == "parser" else seen
        raise CfieError(
            f"{path} has no labels for this task: its {len(records):,} record(s), such as {records[0].text[:60]!r}, "
            f"{seen}. Give an annotated file; docs/formats.md lists the layouts."
        )
    if len(kept) < len(records):
        left = [record.id for record in records if not record.labelled]
        warn(f"{path}: left out {len(left)} unlabelled record(s): {some(left)}.")
    return kept


def sample(records: Sequence[Record], count: int) -> list[Record]:
    """`count` records in their order, the same for every seed and system; or all of them for 0."""
    order = sorted(range(len(records)), key=lambda index: digest([index, records[index].text]))
    return [records[index] for index in sorted(order[: count or None])]
