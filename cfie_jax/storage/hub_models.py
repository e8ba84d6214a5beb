"""Models from the Hugging Face hub. A stranger wrote them, so only an export that needs nothing else is opened."""

from collections.abc import Collection
from pathlib import Path

from cfie_jax.config.schema import freeze
from cfie_jax.pretrained.hub import DESCRIPTION, fetch_model, is_inside
from cfie_jax.storage.bundled_encoder import objection_to_encoder
from cfie_jax.storage.bundled_pipeline import objection_to_pipeline
from cfie_jax.support.files import read_versioned
from cfie_jax.support.messages import CfieError

CARD = "README.md"
TREES = "trees"
"""The subfolder of a model's own parser, which is a model folder too."""
CODE = (".py", ".pyc", ".pkl", ".pickle", ".so")


def fetch_export(name: str, newest_format: int) -> Path:
    """Returns the folder of the export `owner/name[@revision]`, having checked that it points at nothing outside."""

    def choose(folder: Path, listed: Collection[str]) -> list[str]:
        parts = tuple(f"{part}/" for part in (*_parts(name, folder, newest_format).values(), TREES))
        wanted = (file for file in listed if file in ("weights.safetensors", CARD) or file.startswith(parts))
        return [file for file in wanted if not file.endswith(CODE)]

    folder = fetch_model(name, choose)
    objection = _objection(name, folder, newest_format)
    if objection:
        raise CfieError(
            f"{name} on the hub is not opened, since {objection}, which might read or run something outside the "
            "model. If you trust its author, download it yourself and give its folder."
        )
    return folder


def _objection(name: str, folder: Path, newest_format: int) -> str | None:
    parts = _parts(name, folder, newest_format)
    objection = objection_to_pipeline(folder / parts["parser"])
    if not objection and "encoder" in parts:
        objection = objection_to_encoder(folder / parts["encoder"])
    if objection or not (trees := read_versioned(folder / DESCRIPTION, newest_format).get(TREES)):
        return objection
    own = read_versioned(folder / TREES / DESCRIPTION, newest_format)
    if own.get(TREES) or not isinstance(trees, dict):
        return "its parser is damaged"
    if not trees.get("shares_parts"):
        return _objection(name, folder / TREES, newest_format)
    needs_more = any(own.get(key) for key in ("local", "bundled", "encoder", "paths"))
    return "its parser names files of its own" if needs_more or own["format"] < 5 else None


def _parts(name: str, folder: Path, newest_format: int) -> dict[str, str]:
    """Returns the subfolder of each bundled part. It refuses a model.json that would have any other file read."""
    stored = read_versioned(folder / DESCRIPTION, newest_format)
    try:
        config, parts = freeze(stored["config"]), stored["bundled"]
        needs = {"parser": True, "encoder": config.model.encoder == "bert", "vectors": stored["vectors"]}
        is_whole = all(part in parts for part, needed in needs.items() if needed) and stored["format"] > 1
        names_labels = config.data.labels or not isinstance(stored.get("integer_labels", []), list)
        if is_whole and not stored["local"] and not names_labels and all(map(is_inside, parts.values())):
            return parts
    except (KeyError, TypeError, AttributeError):
        pass
    raise CfieError(
        f"{name} on the hub is not opened, since its {DESCRIPTION} is damaged or needs files outside its folder. "
        "Its author must upload the folder that cfie export writes."
    )
