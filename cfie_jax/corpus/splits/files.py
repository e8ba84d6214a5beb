"""Finding each split's files: named one by one, or in a folder by split, domain or fold."""

import re
from dataclasses import replace
from pathlib import Path

from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.splits.downloads import source_folder
from cfie_jax.support.files import input_path
from cfie_jax.support.messages import CfieError, silence, some, warn

NAMES = {
    "train": "train|training",
    "dev": "dev|devel|development|val|valid|validation|testa",
    "test": "test|testb",
}
_OFFICIAL = {"train": r"^train_file\.", "test": r"^test_file_full\."}
"""SemEval's folder has other files with a split in their names."""
_COMPANIONS = re.compile(r"\.(tup|pointer)(\.gz)?$")
_SHARD = re.compile(r"(?<!\d)\d+-of-(\d+)(-[0-9a-f]{8,})?")
"""As in Hugging Face's train-00000-of-00002.parquet, which may have a hash before the suffix."""
_JOINED = re.compile(rf"({NAMES['train']})[\W_]+((and|plus)[\W_]+)?({NAMES['dev']})\.")
"""A file such as train_dev.tsv holds both splits, and so is no dev split."""

Files = dict[str, list[tuple[Path, str | None]]]
"""Each split's files, with their domains."""


def find_files(data: DataConfig) -> Files:
    """Returns the files named one by one, and for the other splits those of `data.dir` or `data.source`."""
    files = _find_files(data)
    if data.folds and "test" in files and files["test"] == _find_files(replace(data, fold=int(not data.fold)))["test"]:
        raise CfieError(
            f"data.folds makes each part of the data the test split in turn, so {files['test'][0][0]} would have no "
            "use. Name the training file alone, with --config.data.train, or set data.folds=0."
        )
    return files


def _find_files(data: DataConfig) -> Files:
    named: Files = {name: [(input_path(getattr(data, name)), None)] for name in NAMES if getattr(data, name)}
    if data.dir:
        folder = input_path(data.dir)
    elif data.source and not data.train:
        folder = source_folder(data.source, with_train=not data.train_on_dev)
    elif data.train:
        return named
    else:
        raise CfieError("No data is named. Give --config.data.train=FILE or --config.data.dir=FOLDER.")
    if not folder.is_dir():
        raise CfieError(f"data.dir is {folder}, which is not a folder.")
    if data.folds and (folder / "0").is_dir():
        return _folds(folder, data) | named
    found = {name: _split_files(folder, name, data) for name in NAMES if name not in named}
    if data.train_on_dev and "train" not in named:
        found["train"] = found.pop("dev", [])
    files = {name: paths for name, paths in found.items() if paths} | named
    if "train" not in files:
        word = "dev" if data.train_on_dev else "train"
        raise CfieError(f'{folder} has no file with "{word}" in its name. Name one with --config.data.train.')
    return files


def splits_in(folder: Path) -> dict[str, list[Path]]:
    """Returns the splits' files in a folder that has a training split. A folder of brat's documents has none."""
    if not folder.is_dir() or any(folder.glob("*.ann")):
        return {}
    named = [path for path in folder.iterdir() if re.search(_word("|".join(NAMES.values())), path.name.lower())]
    if all(re.search(_word(NAMES["train"]), path.name.lower()) for path in named) and len(named) > 1:
        return {}  # Documents such as train_01.conll and train_02.conll
    found = {name: paths for name in NAMES if (paths := _by_name(folder, name))}
    return found if "train" in found else {}


def _split_files(folder: Path, split: str, data: DataConfig) -> list[tuple[Path, str | None]]:
    domains = getattr(data, f"{split}_domains") or data.train_domains
    if not domains:
        return [(path, None) for path in _by_name(folder, split)]
    reason = f"data.{split}_domains or data.train_domains names it"
    return [(path, domain) for domain in domains for path in _required(folder, split, reason, domain)]


def _folds(folder: Path, data: DataConfig) -> Files:
    """Folders 0, 1, ... each hold a test file. One is scored, and the others are trained on."""
    paths = [_required(folder / str(fold), "test", f"data.folds is {data.folds}") for fold in range(data.folds)]
    held = paths.pop(data.fold or 0)
    return {"train": [(path, None) for fold in paths for path in fold], "test": [(path, None) for path in held]}


def _required(folder: Path, split: str, reason: str, domain: str | None = None) -> list[Path]:
    if folder.is_dir() and (paths := _by_name(folder, split, domain)):
        return paths
    example = f"{domain}-{split}.json" if domain else f"{split}.json"
    raise CfieError(f"{folder} has no file such as {example}, and {reason}.")


def _by_name(folder: Path, split: str, domain: str | None = None) -> list[Path]:
    """Returns the split's file, or its shards. One called after the split wins over one that only mentions it."""
    entries = [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".")
        and not _COMPANIONS.search(path.name)
        and not (split == "dev" and _JOINED.search(path.name.lower()))
        and not (path.suffix == ".gz" and path.with_suffix("").exists())
        and (domain is None or re.search(_word(re.escape(domain.lower())), path.name.lower()))
    ]
    for pattern in filter(None, (rf"^({NAMES[split]})(\.|$)", _OFFICIAL.get(split), _word(NAMES[split]))):
        found = [path for path in entries if re.search(pattern, path.name.lower())]
        if len({_SHARD.sub(r"\1", path.name) for path in found}) > 1:
            raise CfieError(
                f"{folder} has several files that could be the {split} split: "
                f"{some([path.name for path in found])}. Name one with --config.data.{split}."
            )
        if found and (shard := _SHARD.search(found[0].name)) and int(shard[1]) != len(found):
            warn(f"{folder} has {len(found)} of the {int(shard[1])} shards of the {split} split.")
        if found:
            return found
    return []


def _word(pattern: str) -> str:
    return rf"(?<![a-z])({pattern})(?![a-z])"


def own_files(data: DataConfig) -> list[Path]:
    """Returns the files, and folders of documents, that a corpus is read from, apart from a public source's."""
    named = [input_path(each) for each in (data.train, data.dev, data.test, data.augment) if each]
    with silence():
        found = [path for given in find_files(data).values() for path, _ in given] if data.dir else []
    return list(dict.fromkeys([*found, *named]))
