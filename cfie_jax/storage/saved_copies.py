"""A model's self-contained copy inside a saved spaCy pipeline, as a folder or as bytes."""

import hashlib
import io
import shutil
import tempfile
import zipfile
from pathlib import Path

from cfie_jax.storage.exporting import export
from cfie_jax.storage.model_folder import FORMAT, find_model
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import draft_folder, read_versioned, same_file
from cfie_jax.support.messages import CfieError
from cfie_jax.support.ownership import model_files
from cfie_jax.support.permissions import as_private_as


def weights_in(source: str) -> str:
    """Returns the hash of the weights that the model `source` has now."""
    return read_versioned(find_model(source) / "model.json", FORMAT)["weights_sha256"]


def write_copy(source: str, is_copy: bool, target: Path) -> None:
    """Exports the model `source`, or copies it if it is such a copy. An earlier model there goes once that is done."""
    if same_file(Path(source), target):
        return
    if target.exists() and not (target / "model.json").is_file() and (not target.is_dir() or any(target.iterdir())):
        raise CfieError(f"{target} is there already, and holds no model. Save the pipeline to another folder.")
    with as_private_as(model_files(source), target), draft_folder(target) as draft:
        if is_copy:
            shutil.copytree(source, draft)
        else:
            export(source, draft)
        if target.exists():
            target.rename(draft.with_name("old"))


def packed(source: str, is_copy: bool) -> bytes:
    """Returns the same copy as a zip archive. It has no dates, so one model always gives the same bytes."""
    stream = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(stream, "w") as archive:
        write_copy(source, is_copy, folder := Path(scratch, "model"))
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            archive.writestr(zipfile.ZipInfo(file.relative_to(folder).as_posix()), file.read_bytes())
    return stream.getvalue()


def unpacked(content: bytes) -> Path:
    """Returns a folder in the cache that holds what `packed` gave. A model reads its large parts from files."""
    folder = cache_folder() / "unpacked" / hashlib.sha256(content).hexdigest()[:32]
    if folder.is_dir():
        return folder
    try:
        with draft_folder(folder, is_cache=True) as draft, zipfile.ZipFile(io.BytesIO(content)) as archive:
            archive.extractall(draft)
    except zipfile.BadZipFile as error:
        raise CfieError(f"These bytes are damaged, or are not those of a cfie component ({error}).") from error
    return folder
