"""Reading an encoder's config.json, and refusing a model that we do not compute."""

import json
import os
from pathlib import Path
from typing import Any

from cfie_jax.pretrained.families import FAMILIES
from cfie_jax.support.messages import CfieError

CONFIG = "config.json"


def read_config(folder: Path, name: str) -> Any:
    """Returns transformers' config, which has one spelling for old and new files. Errors call the model `name`."""
    kind = raw_settings(folder).get("model_type")
    if kind is None:
        raise CfieError(
            f'The {CONFIG} of {name} has no model_type. Add it in a local copy of the model: "model_type": "bert" '
            "for a BERT."
        )
    if not isinstance(kind, str) or kind not in FAMILIES:
        *others, last = (family.title for family in FAMILIES.values())
        raise CfieError(f"The model {name} is of type {kind}. Only {', '.join(others)} and {last} can be loaded.")
    family, config = FAMILIES[kind], open_with_transformers("AutoConfig", folder)
    for key, wanted in family.required.items():
        if (value := getattr(config, key, wanted)) != wanted:
            raise CfieError(f"The model {name} cannot be loaded: its {key} is {value}, and must be {wanted}.")
    if objection := family.objection(config):
        raise CfieError(f"The model {name} cannot be loaded: {objection}.")
    return config


def refuse_decoder(folder: Path, name: str) -> None:
    if raw_settings(folder).get("is_decoder"):
        raise CfieError(
            f"The model {name} has is_decoder in its {CONFIG}, so it was made to read only the words before each "
            "word. Choose an encoder."
        )


def open_with_transformers(loader: str, folder: Path) -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # It says that models need PyTorch.
    import transformers

    try:
        return getattr(transformers, loader).from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # A damaged file can make it raise anything, a bare Exception too.
        raise CfieError(f"transformers cannot open {folder} ({type(error).__name__}: {error}).") from error


def raw_settings(folder: Path) -> dict[str, Any]:
    """Returns config.json as it is written."""
    try:
        return {**json.loads((folder / CONFIG).read_bytes())}
    except (ValueError, TypeError) as error:
        raise CfieError(f"{folder / CONFIG} is damaged.") from error
