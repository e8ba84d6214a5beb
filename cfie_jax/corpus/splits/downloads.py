"""Fetching the missing files of a public corpus. A file appears only once its checksum has matched."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

from cfie_jax.corpus.splits.sources import SOURCES, Remote, Source
from cfie_jax.corpus.text import existing, read_text
from cfie_jax.support.environment import data_root, offline
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError, inform, progress, suggest

DEMO_FOLDER = Path(__file__).parents[2] / "demo"


def source_folder(name: str, with_train: bool = True) -> Path:
    """Returns the folder of a named corpus, with its files in place."""
    if name == "demo":
        return DEMO_FOLDER
    if name not in SOURCES:
        raise CfieError(f"data.source cannot be {name!r}. {suggest(name, [*SOURCES, 'demo'])}")
    source, folder = SOURCES[name], data_root() / name
    wanted = {file: remote for file, remote in source.files.items() if with_train or "train" not in file}
    rebuild = bool(source.train_parts) and not existing(folder / "train.json")
    if rebuild:
        wanted |= {f"parts/{file}": remote for file, remote in source.train_parts.items()}
    missing = {folder / file: remote for file, remote in wanted.items() if not existing(folder / file)}
    if missing and offline():
        raise _unavailable(source, missing, "CFIE_OFFLINE forbids downloads")
    for path, remote in list(missing.items()):
        try:
            _download(remote, path)
        except ValueError as error:
            raise _unavailable(source, missing, f"the download of {path.name} has a wrong checksum") from error
        except OSError as error:
            reason = f"the download of {path.name} failed ({type(error).__name__}: {str(error)[:200]})"
            raise _unavailable(source, missing, reason) from error
        del missing[path]
    if rebuild:
        _build_subset_train(source, folder)
    return folder


def _download(remote: Remote, path: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    inform(f"Downloading {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with progress(path.name, 1, "B", unit_scale=True) as bar:
        downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=30)

        def download_blob(url: str, output: str, owner: Any) -> None:
            downloader(url, output, owner)
            content = Path(output).read_bytes()
            if "git:" + hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != remote.digest:
                raise ValueError("the git blob id differs")

        known, fetch = (None, download_blob) if remote.digest.startswith("git:") else (remote.digest, downloader)
        pooch.retrieve(remote.url, known, path.name, path.parent, downloader=fetch)


def _unavailable(source: Source, missing: dict[Path, Remote], reason: str) -> CfieError:
    listing = "".join(f"  {path}\n    from {remote.url}\n" for path, remote in missing.items())
    return CfieError(
        f"{source.title} is not here, and {reason}. Put these files in place (gzipped is fine):\n{listing}"
        "Or set CFIE_DATA to a data root that has them, or --config.data.dir to their folder.\n"
        "The demo needs no data: cfie --config demo"
    )


def _build_subset_train(source: Source, folder: Path) -> None:
    """Writes train.json: the parts' sentences in order, less any that dev, test or an earlier one has, in any case."""

    def words(sentence: dict) -> tuple[str, ...]:
        return tuple(token.lower() for token in sentence["tokens"])

    seen = {words(sentence) for file in source.files for sentence in json.loads(read_text(folder / file))}
    kept: list[dict] = []
    for file in source.train_parts:
        for sentence in json.loads(read_text(folder / "parts" / file)):
            if words(sentence) in seen:
                continue
            seen.add(words(sentence))
            events = [
                {"text": event["trigger"]} | {key: event[key] for key in ("start", "end", "event_type")}
                for event in sentence["events"]
            ]
            kept.append({"id": f"train-{len(kept)}", "tokens": sentence["tokens"], "events": events})
    write_json(folder / "train.json", kept, indent=None)
