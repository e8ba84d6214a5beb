"""The spaCy component is saved, loaded and run in several processes as spaCy's own are. An Extractor can be pickled."""

import dataclasses
import faulthandler
import pickle
import shutil

import numpy as np
import pytest
import spacy
from etils import epath
from spacy.tokens import Span
from spacy.training import Example

import cfie_jax
from cfie_jax.effects import Rule
from cfie_jax.storage.model_folder import save_model
from cfie_jax.storage.pickling import pickled
from tests.builders import random_records, tiny_config
from tests.inference.test_stream import BARE, untrained

TEXTS = ["Ada left Sorn.", "The old Acme, near Upper Vale End."]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model with a tiny untrained parser, which loads and copies quickly."""
    parser, folder = spacy.blank("en"), tmp_path_factory.mktemp("parser")
    encoder = {"width": 8, "depth": 1, "embed_size": 50}
    parser.add_pipe("parser", config={"model": {"hidden_width": 8, "tok2vec": encoder}}).add_label("a")
    parser.initialize()
    parser.to_disk(folder)
    model = untrained(tiny_config(data__spacy_model=str(folder), **BARE), random_records([6] * 9))
    weights = model.weights
    shapes = dataclasses.replace(model, vectors=None).architecture().shapes()
    weights = {name: np.resize(weights[name], each.shape) for name, each in shapes.items()}
    return dataclasses.replace(
        model,
        vectors=None,
        weights=weights,
        rules={"offset_only": Rule("offset_only", offset=-9.0)},
        rule="offset_only",
    )


@pytest.fixture
def nlp(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model, epath.Path(tmp_path / "original"))
    nlp = spacy.blank("en")
    nlp.add_pipe("cfie", config={"model": "original"})
    return nlp


def found(docs):
    spans = [(doc.spans["cfie"], doc.ents) for doc in list(docs)]
    assert any(group for group, _ in spans)
    return [
        ([(each.start, each.label_) for each in (*group, *ents)], list(group.attrs["scores"])) for group, ents in spans
    ]


def test_a_saved_pipeline_needs_no_original(nlp, tmp_path, monkeypatch):
    expected, content = found(nlp.pipe(TEXTS)), nlp.to_bytes()
    nlp.to_disk("saved")
    nlp.to_disk("saved")
    shutil.rmtree("original")
    monkeypatch.chdir(tmp_path.parent)
    loaded, rebuilt = spacy.load(tmp_path / "saved"), spacy.util.load_model_from_config(nlp.config).from_bytes(content)
    loaded.to_disk(tmp_path / "saved")
    assert loaded.pipe_labels == rebuilt.pipe_labels == nlp.pipe_labels == {"cfie": ["LOC", "PER"]}
    assert found(loaded.pipe(TEXTS)) == found(pickle.loads(pickle.dumps(rebuilt)).pipe(TEXTS)) == expected
    assert loaded.get_pipe("cfie").to_bytes() == rebuilt.get_pipe("cfie").to_bytes()
    assert "doc.ents" in loaded.analyze_pipes()["summary"]["cfie"]["assigns"]


def test_a_pipeline_that_holds_only_a_path_still_loads(nlp):
    nlp.to_disk("earlier", exclude=["cfie"])
    assert spacy.load("earlier").pipe_labels == nlp.pipe_labels
    shutil.rmtree("original")
    with pytest.raises(cfie_jax.CfieError, match="holds no model"):
        spacy.load("earlier")


def test_mistakes_are_named(nlp, write):
    with pytest.raises(cfie_jax.CfieError, match="holds no model"):
        spacy.blank("en").add_pipe("cfie", config={"model": "absent"})
    blank = spacy.blank("en").add_pipe("cfie")
    with pytest.raises(cfie_jax.CfieError, match="Name the model"):
        blank(nlp.make_doc("Ada"))
    with pytest.raises(cfie_jax.CfieError, match="damaged"):
        blank.from_bytes(b"not a model")
    notes = write("mine/notes.txt", "kept")
    with pytest.raises(cfie_jax.CfieError, match="there already"):
        nlp.get_pipe("cfie").to_disk(notes.parent)
    assert notes.read_text() == "kept"


@pytest.mark.filterwarnings("ignore:os.fork")
def test_several_processes_work_after_the_parent_has_predicted(nlp):
    expected = found(nlp.pipe(TEXTS))
    faulthandler.dump_traceback_later(600, exit=True)  # A deadlock must not hang the suite.
    try:
        assert found(nlp.pipe(TEXTS, n_process=2, batch_size=2)) == expected
    finally:
        faulthandler.cancel_dump_traceback_later()


def test_a_pickle_refers_to_the_large_files(tiny_bert, tmp_path):
    config = tiny_config(model__encoder="bert", model__bert=str(tiny_bert), model__bert_frozen=True, **BARE)
    model, table = untrained(config, random_records([6] * 9)), np.ones((100_000, 6), np.float32)
    np.save(tmp_path / "table.npy", table)
    vectors = dataclasses.replace(model.vectors, table=np.load(tmp_path / "table.npy", mmap_mode="r"))
    content = pickled(dataclasses.replace(model, vectors=vectors))
    copy = pickle.loads(content)
    assert len(content) < table.nbytes / 10 and np.array_equal(copy.vectors.table, table)
    assert (copy.encoder, copy.weights_sha256()) == (model.encoder, model.weights_sha256())
    (tmp_path / "table.npy").unlink()
    with pytest.raises(cfie_jax.CfieError, match="gone or changed"):
        pickle.loads(content)


def test_a_model_that_was_replaced_since_it_was_loaded_is_not_saved(nlp, model, tmp_path):
    other = dataclasses.replace(model, weights={name: weight + 1 for name, weight in model.weights.items()})
    save_model(other, epath.Path(tmp_path / "original"))
    with pytest.raises(cfie_jax.CfieError, match="holds another model"):
        nlp.to_disk(tmp_path / "saved")


def test_a_rulers_entities_stay(nlp):
    before = nlp(TEXTS[1]).ents
    ruled = before[0][0]
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "MINE", "pattern": ruled.text}])
    doc = nlp(TEXTS[1])
    assert (doc[ruled.i].ent_type_, doc.spans["cfie"][0].label_) == ("MINE", before[0].label_)
    assert [each.text for each in doc.ents[1:]] == [each.text for each in before[1:]]


def test_spacy_evaluates_the_entities(nlp):
    gold = nlp(TEXTS[1])
    assert nlp.evaluate([Example(nlp.make_doc(TEXTS[1]), gold)])["ents_f"] == 1
    gold.set_ents([Span(gold, 0, 1, "OTHER")])
    assert nlp.evaluate([Example(nlp.make_doc(TEXTS[1]), gold)])["ents_f"] == 0
