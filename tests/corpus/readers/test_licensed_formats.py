"""OntoNotes and ACE 2005, on files of our own and on public format samples."""

import json

import pytest

from cfie_jax import CfieError, read
from tests.builders import spans_of


def conll2012(document, *rows):
    lines = [f"{document} 0 {i} {word} NN * - - - - {entity} -\n" for i, (word, entity) in enumerate(rows)]
    return f"#begin document ({document}); part 000\n{''.join(lines)}\n#end document\n"


def test_an_ontonotes_folder_is_read_without_its_automatic_twins(write, tmp_path):
    text = conll2012("nw/a", ("New", "(GPE*"), ("Sorn", "*)"), ("#", "*"), ("Ada", "(PERSON)"), ("/.", "*"))
    for name in ("a.v4_gold_conll", "a.v4_auto_conll"):
        write(f"train/nw/{name}", text)
    write("train/pt/b.v4_gold_conll", conll2012("pt/b", ("Ada", "*")))
    news, pivot = read(tmp_path / "train", "ner")
    assert (news.text, news.doc_id, pivot.labelled) == ("New Sorn # Ada .", "nw/a", False)
    assert spans_of([news]) == [[("New Sorn", "GPE"), ("Ada", "PERSON")]]


def test_ontonotes_gold_is_english_and_has_an_entity_layer(write, tmp_path):
    for language in ("arabic", "chinese", "english"):
        parts = conll2012(f"nw/{language}", ("Ada", "(PERSON)")) + conll2012(f"nw/{language}", ("Yes", "*"))
        write(f"train/data/{language}/annotations/nw/a.gold_conll", parts)
    write("train/data/english/annotations/wb/sel/b.gold_conll", conll2012("wb/sel/b", ("Ada", "*")))
    found = [(each.doc_id, each.labelled) for each in read(tmp_path / "train", "ner")]
    assert found == [("nw/english", True), ("nw/english", True), ("wb/sel/b", False)]
    assert read(tmp_path / "train/data/chinese", "ner")[0].doc_id == "nw/chinese"


@pytest.mark.parametrize(
    ("row", "problem"), [(("a", "(X*"), "never closed"), (("a", "*)"), "pair up"), (("[WORD]", "*"), "skeleton")]
)
def test_a_bad_ontonotes_row_is_named(write, row, problem):
    with pytest.raises(CfieError, match=f"line 2: .*{problem}"):
        read(write("a.txt", conll2012("d", row)), "ner")


def test_dygiepp_positions_count_through_the_document(write):
    document = {"sentences": [["It", "fell"], ["They", "set", "off"]], "events": [[[[1, "Fall"]]], [[[3, 4, "Go"]]]]}
    path = write("a.json", json.dumps(document))
    assert spans_of(read(path, "ed")) == [[("fell", "Fall")], [("set off", "Go")]]
    with pytest.raises(CfieError, match="Use the task ed"):
        read(path, "ner")
    with pytest.raises(CfieError, match="outside its 3 tokens"):
        read(write("a.json", json.dumps(document | {"events": [[], [[[1, "Go"]]]]})), "ed")


@pytest.mark.parametrize(
    ("path", "task", "records", "span"),
    [
        ("conll2012", "ner", 5, ("Mali", "GPE")),
        ("ace2005_nlpcl/sample.json", "ed", 1, ("retirement", "Personnel:End-Position")),
        ("ace2005_dygiepp/ace_event_article.json", "ed", 77, ("war", "conflict_attack")),
    ],
)
def test_format_samples(shared, path, task, records, span):
    found = spans_of(read(shared / "data/format_samples" / path, task))
    assert len(found) == records and any(span in own for own in found)
