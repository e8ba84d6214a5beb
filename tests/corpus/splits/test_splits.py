import dataclasses
import json

import pytest

from cfie_jax import CfieError
from cfie_jax.corpus.records import Relation, from_tokens, write_records
from cfie_jax.corpus.splits.loading import load_splits, split_corpus
from cfie_jax.corpus.splits.overlap import text_key
from tests.builders import random_records, relation_config, relation_records, tiny_config, write_corpus


def corpus(**settings):
    settings = {key: value if isinstance(value, int | float) else str(value) for key, value in settings.items()}
    return split_corpus(tiny_config(**{f"data__{key}": value for key, value in settings.items()}))


def sizes(**settings):
    return {name: len(records) for name, records in corpus(**settings).splits.items()}


def texts(records):
    return {text_key(each.text) for each in records}


def numbered(count, start=0, **fields):
    return [from_tokens(str(at), ["Ada", f"w{at}"], [(0, 1, "PER")], **fields) for at in range(start, start + count)]


@pytest.fixture
def saved(tmp_path):
    def saved(records, name="all.jsonl"):
        write_records(tmp_path / name, records)
        return tmp_path / name

    return saved


def test_splits_are_found_by_name_and_augmentation_joins_train_alone(tmp_path, saved):
    for name, start in (("train", 0), ("corpus_valid", 20), ("test", 40)):
        saved(numbered(10, start), f"{name}.jsonl")
    assert sizes(dir=tmp_path) == {"train": 10, "dev": 10, "test": 10}
    assert sizes(dir=tmp_path, augment=saved(numbered(5, 60), "more.jsonl")) == {"train": 15, "dev": 10, "test": 10}


@pytest.mark.parametrize("test_share", [0.0, 0.1])
def test_copies_of_a_document_stay_on_one_side_and_a_stock_phrase_joins_none(saved, test_share):
    records = []
    for at in range(80):
        own = numbered(5, 5 * (at % 40), doc_id=f"d{at}")
        records += [dataclasses.replace(each, text=each.text + "\n" * (at >= 40)) for each in own]
        records.append(from_tokens("t", ["Thanks"], doc_id=f"d{at}"))
    splits, overlap, _ = corpus(train=saved(records), test_share=test_share)
    assert len(splits["dev"]) == (40 if test_share else 48) and overlap["dropped"]["train"] == len(splits["train"]) / 5
    assert sum(len(texts(own)) for own in splits.values()) == 201


def test_given_splits_lose_their_overlap_unless_they_are_a_benchmarks(saved):
    files = {"train": saved(numbered(20), "a"), "dev": saved(numbered(6, 17), "b"), "test": saved(numbered(6, 22), "c")}
    assert (sizes(**files), corpus(**files).overlap) == (
        {"train": 17, "dev": 5, "test": 6},
        {"dropped": {"train": 3, "dev": 1}},
    )
    kept = corpus(**files, benchmark=True)
    assert (len(kept.splits["train"]), kept.overlap) == (20, {"kept": {"train": 3, "dev": 1}})
    for other in ("train", "test"):
        assert sizes(**files | {"dev": files[other]}) == {"train": 18, "dev": 2, "test": 6}
    with pytest.raises(CfieError, match="texts that another split has too"):
        corpus(**files | {"test": files["train"]})


@pytest.mark.parametrize("in_train_file", [False, True])
def test_added_records_that_repeat_or_derive_from_held_out_text_are_dropped(saved, in_train_file):
    originals, fresh = numbered(40), numbered(80, 100)
    notes = [{"source": each.to_json()} for each in originals]
    notes += [{"source": fresh[0].to_json(), "donor_id": each.id} for each in originals]
    added = [dataclasses.replace(a, extra={"generator": "g"} | b) for a, b in zip(fresh, notes, strict=True)]
    files = {"train": saved(originals + added)} if in_train_file else {"train": saved(originals)}
    files |= {} if in_train_file else {"augment": saved(added + originals, "more")}
    splits, overlap, _ = corpus(**files, test_share=0.1)
    assert [len(splits[name]) for name in ("dev", "test")] == [4, 4]
    assert overlap == {"dropped": {"augment": 16 if in_train_file else 24}}


@pytest.mark.parametrize("test_share", [0.0, 0.1])
@pytest.mark.parametrize("large", range(5))
def test_one_large_document_goes_to_train(saved, large, test_share):
    records = [
        each for at in range(5) for each in numbered(288 if at == large else 3, 1000 * at + 1000, doc_id=str(at))
    ]
    found = sizes(train=saved(records), test_share=test_share)
    assert found == ({"train": 288, "dev": 6, "test": 6} if test_share else {"train": 288, "dev": 12})


@pytest.mark.parametrize("documents", [1, 60])
def test_entities_and_relations_hold_out_the_same_texts_of_one_file(write, documents):
    lines = []
    for own in [range(60)] if documents == 1 else [[at] for at in range(60)]:
        entities = [
            {"id": 2 * at + n, "start_offset": 22 * i + start, "end_offset": 22 * i + start + 3, "label": f"T{at % 4}"}
            for i, at in enumerate(own)
            for n, start in enumerate((0, 17))
        ]
        relations = [
            {"from_id": 2 * at, "to_id": 2 * at + 1, "type": "rare" if at < 3 else "met"} for at in own if at % 7 < 5
        ]
        text = "".join(f"Ada met {at:02}. Then Bob.\n" for at in own)
        lines.append(json.dumps({"text": text, "entities": entities, "relations": relations}))
    settings = {"data__train": str(write("a.jsonl", "\n".join(lines))), "data__test_share": 0.1}
    entities, relations = load_splits(tiny_config(**settings)), load_splits(relation_config(**settings))
    assert all(texts(entities[name]) == texts(own) for name, own in relations.items())
    assert all(any(each.label == "rare" for record in own for each in record.relations) for own in relations.values())


def test_folds_of_one_file_score_each_record_once(saved):
    path = saved(numbered(60))
    folds = [corpus(train=path, folds=3, fold=fold, test_share=0.1).splits for fold in range(3)]
    assert sorted(int(each.id) for own in folds for each in own["test"]) == list(range(60))
    assert all([len(each) for each in own.values()] == [36, 4, 20] for own in folds)
    with pytest.raises(CfieError, match="would have no use"):
        corpus(train=path, test=saved(numbered(5, 70), "t"), folds=3)


def test_a_corpus_that_marks_some_pairs_negative_and_leaves_others_unlisted_stops_and_asks(saved):
    def labelled(first):
        records = relation_records([12] * 30, arity=3)
        return saved(
            dataclasses.replace(each, relations=[Relation((0, 1), "knows" if at else first)])
            for at, each in enumerate(records)
        )

    assert load_splits(relation_config(data__train=str(labelled("knows"))))
    with pytest.raises(CfieError, match=r"1 of them as OTHER.*data\.pairs=all"):
        load_splits(relation_config(data__train=str(labelled("OTHER"))))
    assert load_splits(relation_config(data__train=str(labelled("OTHER")), data__pairs="all"))


def test_two_files_for_one_split_are_refused(tmp_path):
    (write_corpus(tmp_path) / "train.conll").write_text("a O")
    with pytest.raises(CfieError, match="several files that could be the train split"):
        sizes(dir=tmp_path)


def test_dev_is_held_out_by_document(saved):
    splits = corpus(train=saved(each for at in range(20) for each in numbered(3, 3 * at, doc_id=f"d{at}"))).splits
    assert (len(splits["train"]), len(splits["dev"])) == (54, 6)
    assert {each.doc_id for each in splits["train"]}.isdisjoint(each.doc_id for each in splits["dev"])


def test_an_unlabelled_test_file_is_never_scored_and_dev_takes_its_place(tmp_path):
    unlabelled = [dataclasses.replace(each, spans=(), labelled=False) for each in random_records([4] * 7)]
    write_records(write_corpus(tmp_path) / "test.jsonl", unlabelled)
    found = sizes(dir=tmp_path)
    assert (found["train"] + found["dev"], found["test"], found["unlabelled"]) == (48, 13, 7)


def test_training_data_without_labels_is_refused(write):
    with pytest.raises(CfieError, match="has no labels"):
        sizes(train=write("train.txt", "Just some prose.\nAnd more of it.\n"))
