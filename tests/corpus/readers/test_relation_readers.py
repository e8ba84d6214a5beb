"""The relation formats, and the layouts of their corpora."""

import json

import pytest

from cfie_jax import CfieError, read
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import write_records
from cfie_jax.corpus.splits.loading import load_splits

DOCUMENT = {
    "doc_key": "d",
    "sentences": [["Rain", "fell"], ["Ada", "runs", "Acme", "Labs"]],
    "ner": [[], [[2, 2, "PER"], [4, 5, "ORG"]]],
    "relations": [[], [[2, 2, 4, 5, "ORG-AFF"]]],
}


def triples(records):
    return [
        (*(record.spans[at].text for at in each.args), each.label) for record in records for each in record.relations
    ]


@pytest.mark.parametrize(
    ("name", "records", "relations", "first"),
    [
        ("semeval2010/official/TEST_FILE_FULL.TXT", 2717, 2717, ("audits", "waste", "Message-Topic(e1,e2)")),
        ("semeval2010/official/TEST_FILE.txt", 2717, 2717, ("audits", "waste", None)),
        ("semeval2010/parsed/test.json", 2717, 2717, ("audits", "waste", "Message-Topic")),
        ("webnlg/test_triples.json", 703, 1607, None),
        ("scierc/test_triples.json", 551, 974, None),
        ("crossre/ai-train.json", 100, None, ("opinion-based recommender system", "text mining", "part-of")),
        ("format_samples/tacred/train.json", 20, 20, ("her", "Jake", "no_relation")),
    ],
)
def test_public_files_are_read_whole_and_survive_a_round_trip(shared, tmp_path, name, records, relations, first):
    found = read(shared / "data" / name, "re")
    assert len(found) == records and relations in (None, len(triples(found))) and first in (None, triples(found)[0])
    write_records(tmp_path / "out.jsonl", found)
    assert read(tmp_path / "out.jsonl", "re") == found


def test_the_three_layouts_of_nyt24_hold_the_same_triples(shared):
    names = ("ptrnet/test.sent", "casrel/test_triples.json", "copyre/test.json")
    found = [sorted(each[2] for each in triples(read(shared / "data/nyt24" / name, "re"))) for name in names]
    assert len(found[0]) == 8120 and found[0] == found[1] == found[2]


def test_an_argument_named_by_its_words_is_the_nearest_mention_and_a_missing_one_is_reported(write, caplog):
    listed = [["Bogotá", "in", "Colombia"], ["York", "in", "New York"], ["Lima", "in", "Peru"]]
    text = "Bogota , New York and York ; Bogota , Colombia"
    (record,) = read(write("a.json", json.dumps([{"text": text, "triple_list": listed}])), "re")
    assert [[record.spans[at].token_start for at in each.args] for each in record.relations] == [[7, 9], [5, 2]]
    assert "Lima / Peru" in caplog.text


def test_the_nyt24_subset_shares_no_sentence_with_test_and_pubmed_trains_on_the_other_folds(shared, monkeypatch):
    monkeypatch.setenv("CFIE_DATA", str(shared / "data"))
    texts = {name: {each.text for each in own} for name, own in load_splits(resolve("nyt24:subset")).items()}
    assert not texts["test"] & (texts["train"] | texts["dev"]) and not texts["train"] & texts["dev"]
    splits = load_splits(resolve("pubmed", {"data.fold": "2"}))
    everything = [record for own in splits.values() for record in own]
    assert (len(splits["test"]), len(everything)) == (1252, 6987)
    assert sum(not record.extra["cross_sentence"] for record in everything) == 2028
    assert {len(record.relations[0].args) for record in everything} == {3} and -1 in everything[0].heads
    semeval = load_splits(
        resolve("semeval", {"data.dir": str(shared / "data/semeval2010/official"), "data.benchmark": "true"})
    )
    assert (len(semeval["train"]) + len(semeval["dev"]), len(semeval["test"])) == (8000, 2717)


def test_ace_relations_are_read_by_domain(write, tmp_path):
    config = resolve("ace2005_relations", {"data.dir": str(tmp_path)})
    for name in ("bn-train", "nw-train", "bc-dev", "bc-test", "cts-test"):
        write(f"{name}.json", json.dumps(DOCUMENT))
    with pytest.raises(CfieError, match=r"wl-test\.json"):
        load_splits(config)
    write("wl-test.json", json.dumps(DOCUMENT))
    splits = load_splits(config)
    assert triples(splits["dev"]) == [("Ada", "Acme Labs", "ORG-AFF")]
    assert [each.extra["domain"] for each in splits["test"][::2]] == ["bc", "cts", "wl"]


def test_a_record_is_labelled_if_it_lists_its_relations_with_labels(write):
    spans = [{"token_start": 0, "token_end": 1}, {"token_start": 1, "token_end": 2}]
    cases = [{}, {"relations": [{"args": [1, 0]}]}, {"relations": []}, {"relations": [{"args": [0, 1], "label": "r"}]}]
    path = write("a.jsonl", "\n".join(json.dumps({"tokens": ["a", "b"], "spans": spans} | each) for each in cases))
    assert [record.labelled for record in read(path, "re")] == [False, False, True, True]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", '1\t"A <e1>b</e1> c."\nOther\n', "line 1.*<e2>"),
        ("a.txt", '1\t"<e1>a</e1> <e2>b</e2>"\nOther\n\n2\t"<e1>a</e1> <e2>b</e2>"\n', "line 4: no label"),
        ("a.sent", "a b\n", r"a\.pointer"),
        ("a.json", {"token": ["a"], "subj_start": 0, "subj_end": 1, "obj_start": 0, "obj_end": 0}, "inclusive"),
        ("a.json", DOCUMENT | {"relations": [[], [[0, 0, 4, 5, "r"]]]}, "outside"),
        ("a.json", {"text": "a", "spans": [], "relations": [{"args": [0, 1], "label": "r"}]}, "two or three of the 0"),
        ("a.json", {"text": "a", "triple_list": [["a", "r"]]}, "3 are needed"),
    ],
)
def test_a_fault_is_named_with_its_place(write, name, content, message):
    with pytest.raises(CfieError, match=message):
        read(write(name, content if isinstance(content, str) else json.dumps(content)), "re")
