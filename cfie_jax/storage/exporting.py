"""Exporting a model together with its card, and what it reads of its vectors, its encoder and its spaCy pipeline."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

from etils import epath

from cfie_jax.corpus.records import COLUMNS
from cfie_jax.evaluation.metrics import FORMAT as METRICS_FORMAT
from cfie_jax.model.trained import Model
from cfie_jax.pretrained.vectors import store_words
from cfie_jax.storage.bundled_encoder import copy_encoder
from cfie_jax.storage.bundled_pipeline import copy_pipeline
from cfie_jax.storage.hub_models import CARD, TREES
from cfie_jax.storage.model_card import model_card
from cfie_jax.storage.model_folder import FORMAT, find_model, load_model, save_model, shares_parts
from cfie_jax.storage.model_sources import without_paths
from cfie_jax.support.files import PathLike, absolute, draft_folder, is_remote, read_versioned, write_bytes
from cfie_jax.support.messages import CfieError, warn
from cfie_jax.support.ownership import model_files, owner_of
from cfie_jax.support.packing import same_table, write_table
from cfie_jax.support.permissions import as_private_as, keep_permissions
from cfie_jax.syntax.needs import EVERYTHING
from cfie_jax.syntax.pipelines import locate, read_meta


def export(source: PathLike, output: PathLike) -> int:
    """Writes the folder, which appears only once it is whole. Returns its size in bytes."""
    if is_remote(output):
        raise CfieError("export writes to a local folder. Copy that to the bucket afterwards.")
    target = Path(absolute(output))
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise CfieError(f"--output {output} is there already. Name a new or empty folder.")
    if owner := owner_of(target):
        raise CfieError(f"--output {output} belongs to {owner}. Name another folder.")
    folder = find_model(source)
    model = _with_encoders_name(load_model(folder), folder)
    pipeline = locate(model.config.data.spacy_model)
    if target.is_relative_to(absolute(pipeline)):
        raise CfieError(f"--output {output} lies inside the parser that is to be copied. Name another folder.")
    with as_private_as(model_files(folder), output), draft_folder(target) as draft:
        bundled = _fill(draft, model, pipeline)
        write_bytes(draft / CARD, _card(model, folder, read_meta(draft / bundled["parser"])))
        keep_permissions(target, draft)
    return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())


def _with_encoders_name(model: Model, folder: epath.Path) -> Model:
    """A loaded export names its own copy of the encoder. Exported again, it must keep the original's name."""
    stored = read_versioned(folder / "model.json", FORMAT)
    if stored["format"] == 1 or "encoder" not in stored["bundled"]:  # Format 1 has a path there.
        return model
    named = dataclasses.replace(model.config.model, bert=stored["config"]["model"]["bert"])
    return dataclasses.replace(model, config=dataclasses.replace(model.config, model=named))


def _fill(draft: Path, model: Model, pipeline: Path) -> dict[str, str]:
    """Writes the model and its pretrained parts, and returns each part's subfolder."""
    bundled = {"parser": f"parser/{absolute(model.config.data.spacy_model).name.replace(':', '-')}"}
    pipelines_table = copy_pipeline(
        pipeline, draft / bundled["parser"], needed_columns(model), model.config.data.sentences == "spacy"
    )
    if encoder := model.encoder:
        config, bundled["encoder"] = model.config.model, "encoder"
        # A tuned encoder's weights are among the model's own.
        depth = max(encoder.spec.layer_numbers(config.bert_layers)) if config.bert_frozen else 0
        model = dataclasses.replace(model, encoder=copy_encoder(encoder, draft / "encoder", depth))
    if vectors := model.vectors:
        is_shared = pipelines_table is not None and same_table(pipelines_table, vectors.table)
        bundled["vectors"] = f"{bundled['parser']}/vocab" if is_shared else "vectors"
        if not is_shared:
            write_table(vectors.table, draft / "vectors")
        store_words(vectors, draft / bundled["vectors"])
    if model.parser and not shares_parts(model):
        bundled[TREES] = TREES
        _fill(draft / TREES, model.parser, locate(model.parser.config.data.spacy_model))
    save_model(model, absolute(draft), bundled)
    return bundled


def needed_columns(model: Model) -> list[str]:
    """Returns the columns that an export's pipeline must fill for all the model's rules to work on raw text."""
    if model.parser:
        return []
    needs = EVERYTHING if model.config.task == "re" else model.task.needs(model.rules)  # The tags find arguments.
    return [column for column in COLUMNS if needs and (column != "entity_tags" or column in needs)]


def _card(model: Model, folder: epath.Path, pipeline: dict[str, Any]) -> bytes:
    """Returns a new card, or that of an export, which may have scores that are nowhere else."""
    if (folder / "parser").is_dir() and (folder / CARD).exists():
        return (folder / CARD).read_bytes()
    config, file = without_paths(model.config), folder.parent / "metrics.json"
    card = partial(model_card, config, model.vocabulary, model.rule, pipeline, model.vectors is not None)
    if folder.name == "model" and file.exists():
        try:
            return card(read_versioned(file, METRICS_FORMAT))
        except (CfieError, KeyError, TypeError, ValueError, AttributeError):
            warn(f"{file} is damaged or another model's, so the model card has no scores.")
    return card(None)
