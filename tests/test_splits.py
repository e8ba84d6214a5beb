import dataclasses

import pytest

from cfie_jax import CfieError
from cfie_jax.corpus.records import write_records
from cfie_jax.corpus.splits import hold_out, load_splits
from tests.builders import random_records, tiny_config, write_corpus


def sizes(**settings):
    splits = load_splits(tiny_config(**{f"data__{key}": str(value) for key, value in settings.items()}))
    return {name: len(records) for name, records in splits.items()}


def test_splits_are_found_by_name_and_augmentation_joins_train_alone(tmp_path):
    write_corpus(tmp_path)
    (tmp_path / "dev.jsonl").rename(tmp_path / "corpus_valid.jsonl")
    assert sizes(dir=tmp_path) == {"train": 48, "dev": 13, "test": 11}
    assert sizes(dir=tmp_path, augment=tmp_path / "test.jsonl") == {"train": 59, "dev": 13, "test": 11}


def test_two_files_for_one_split_are_refused(tmp_path):
    (write_corpus(tmp_path) / "train.conll").write_text("a O")
    with pytest.raises(CfieError, match="several files that could be the train split"):
        sizes(dir=tmp_path)


def test_dev_is_held_out_by_document():
    records = [dataclasses.replace(each, doc_id=f"d{i // 3}") for i, each in enumerate(random_records([4] * 60))]
    train, dev = hold_out(records, 0.1)
    assert (len(train), len(dev)) == (54, 6)
    assert {each.doc_id for each in train}.isdisjoint(each.doc_id for each in dev)


def test_an_unlabelled_test_file_is_never_scored_and_dev_takes_its_place(tmp_path):
    unlabelled = [dataclasses.replace(each, spans=(), labelled=False) for each in random_records([4] * 7)]
    write_records(write_corpus(tmp_path) / "test.jsonl", unlabelled)
    found = sizes(dir=tmp_path)
    assert (found["train"] + found["dev"], found["test"], found["unlabelled"]) == (48, 13, 7)


def test_training_data_without_labels_is_refused(write):
    with pytest.raises(CfieError, match="has no labels"):
        sizes(train=write("train.txt", "Just some prose.\nAnd more of it.\n"))
