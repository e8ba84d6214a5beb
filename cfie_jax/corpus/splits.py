"""From the `data` settings to train, dev and test records."""

import re
from collections.abc import Sequence
from pathlib import Path

from cfie_jax.config import Config, DataConfig
from cfie_jax.corpus.downloads import source_folder
from cfie_jax.corpus.readers import read
from cfie_jax.corpus.records import Record
from cfie_jax.files import digest
from cfie_jax.messages import CfieError, inform, some, warn

Splits = dict[str, list[Record]]
"""`train` and `dev`; `test` if there is a labelled final split; `unlabelled` if the test file has no labels."""

_NAMES = {
    "train": "train|training",
    "dev": "dev|development|val|valid|validation|testa",
    "test": "test|testb",
}


def load_splits(config: Config) -> Splits:
    """Reads the corpus.

    With no dev file, documents are held out of train. If the test file has no labels, as MAVEN's has not,
    the dev file is the final split, reported as `test`, and dev is held out of train too.
    """
    data = config.data

    def read_file(path: Path) -> list[Record]:
        return read(path, config.task, format=data.format, labels=data.labels, tag_mode=data.tag_mode)

    paths = find_files(data)
    splits = {name: read_file(path) for name, path in paths.items()}
    if "test" in splits and not any(record.labelled for record in splits["test"]):
        splits["unlabelled"] = splits.pop("test")
        if "dev" in splits:
            inform(f"{paths['test']} has no labels, so {paths['dev']} is scored as the test split.")
            splits["test"], paths["test"] = splits.pop("dev"), paths.pop("dev")
    for name in _NAMES.keys() & splits.keys():
        splits[name] = labelled_only(splits[name], paths[name])
    if "dev" not in splits:
        splits["train"], splits["dev"] = hold_out(splits["train"], data.dev_share)
        inform(f"Dev is {len(splits['dev'])} records held out of {paths['train']}.")
    if data.augment:
        splits["train"] += labelled_only(read(data.augment, config.task), data.augment)
    for name, purpose in (("train", "learn"), ("dev", "tune on")):
        if not any(record.spans for record in splits[name]):
            raise CfieError(f"The {name} split of {paths.get(name, paths['train'])} has no spans to {purpose}.")
    return {name: splits[name] for name in (*_NAMES, "unlabelled") if name in splits}


def labelled_only(records: Sequence[Record], path: object) -> list[Record]:
    """Text that nobody annotated is left out: it is not text without spans."""
    kept = [record for record in records if record.labelled]
    if not kept:
        raise CfieError(
            f'{path} has no labels: it was read as raw text, or as records without "spans". '
            "If it has labels, name its format with --format (data.format in a config)."
        )
    if len(kept) < len(records):
        left = [record.id for record in records if not record.labelled]
        warn(f"{path}: left out {len(left)} unlabelled record(s): {some(left)}.")
    return kept


def find_files(data: DataConfig) -> dict[str, Path]:
    """The files named one by one, and for the other splits those of `data.dir` or `data.source`."""
    paths = {name: Path(getattr(data, name)) for name in _NAMES if getattr(data, name)}
    if data.dir:
        folder = Path(data.dir).expanduser()
    elif data.source and not data.train:
        folder = source_folder(data.source)
    elif data.train:
        return paths
    else:
        raise CfieError("No data is named. Give --config.data.train=FILE or --config.data.dir=FOLDER.")
    if not folder.is_dir():
        raise CfieError(f"data.dir is {folder}, which is not a folder.")
    for name in _NAMES:
        if name not in paths and (found := _by_name(folder, name)):
            paths[name] = found
    if "train" not in paths:
        raise CfieError(f'{folder} has no file with "train" in its name. Name one with --config.data.train.')
    return paths


def _by_name(folder: Path, split: str) -> Path | None:
    """A file called after the split wins over one that only has the split in its name."""
    entries = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".") and not (path.suffix == ".gz" and path.with_suffix("").exists())
    ]
    for pattern in (rf"^({_NAMES[split]})(\.|$)", rf"(?<![a-z])({_NAMES[split]})(?![a-z])"):
        found = [path for path in entries if re.search(pattern, path.name.lower())]
        if len(found) > 1:
            raise CfieError(
                f"{folder} has several files that could be the {split} split: "
                f"{some([path.name for path in found])}. Name one with --config.data.{split}."
            )
        if found:
            return found[0]
    return None


def hold_out(records: Sequence[Record], share: float) -> tuple[list[Record], list[Record]]:
    """Splits by document, or by text where there are none, in the same way for every seed."""
    groups = [record.doc_id or record.text for record in records]
    ordered = sorted(set(groups), key=digest)
    if len(ordered) < 2:
        raise CfieError("The training data is one document, so none can be held out. Give --config.data.dev.")
    held = set(ordered[: min(max(1, round(share * len(ordered))), len(ordered) - 1)])
    return (
        [record for record, group in zip(records, groups, strict=True) if group not in held],
        [record for record, group in zip(records, groups, strict=True) if group in held],
    )


def sample(records: Sequence[Record], count: int) -> list[Record]:
    """`count` records in their order, the same for every seed and system; or all of them for 0."""
    order = sorted(range(len(records)), key=lambda index: digest([index, records[index].text]))
    return [records[index] for index in sorted(order[: count or None])]
