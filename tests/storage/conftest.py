import pytest

from cfie_jax.storage.exporting import export
from tests.storage.exports import TREE_FREE, saved, untrained


@pytest.fixture(scope="session")
def tree_free(tiny_pipeline, tiny_bert, tmp_path_factory):
    """A folder with the `run` and the `export` of a model that reads no trees, and two layers of a frozen encoder."""
    folder = tmp_path_factory.mktemp("tree-free")
    frozen = {"model__bert_frozen": True, "model__bert_layers": (2,), "model__bert_keeps_words": True}
    frozen |= {"data__sentences": "spacy"}
    model = untrained(tiny_pipeline, model__encoder="bert", model__bert=str(tiny_bert), **frozen, **TREE_FREE)
    export(saved(model, folder / "run"), folder / "export")
    return folder
