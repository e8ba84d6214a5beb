"""A model folder that also holds its vectors, its encoder and its parser."""

import shutil
import tempfile
from pathlib import Path

from cfie_jax.batching.vectors import store_vectors
from cfie_jax.files import PathLike, absolute, is_remote
from cfie_jax.messages import CfieError
from cfie_jax.model_folder import load_model, save_model
from cfie_jax.syntax.pipelines import locate


def export(source: PathLike, output: PathLike) -> int:
    """Gives the folder's size in bytes. It appears only once it is whole."""
    if is_remote(output):
        raise CfieError("export writes to a local folder. Copy that to the bucket afterwards.")
    target = Path(absolute(output))
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise CfieError(f"--output {output} is there already. Name a new or empty folder.")
    model = load_model(source)
    pipeline = locate(model.config.data.spacy_model)
    if target.is_relative_to(pipeline.absolute()):
        raise CfieError(f"--output {output} lies inside the parser that is to be copied. Name another folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        draft, bundled = Path(scratch, "model"), {"parser": f"parser/{Path(model.config.data.spacy_model).name}"}
        shutil.copytree(pipeline, draft / bundled["parser"])
        if model.encoder:
            bundled["encoder"] = "encoder"
            (draft / "encoder").mkdir()
            for file in model.encoder.files():
                shutil.copyfile(file, draft / "encoder" / file.name)
        if model.vectors:
            bundled["vectors"] = "vectors"
            store_vectors(model.vectors, draft / "vectors")
        save_model(model, absolute(draft), bundled)
        size = sum(path.stat().st_size for path in draft.rglob("*") if path.is_file())
        draft.replace(target)
    return size
