"""The splits of a stored run that the first splitter made. Its checkpoints resume only on that same training set."""

import dataclasses
from collections.abc import Sequence

from cfie_jax.config.schema import Config, TaskName
from cfie_jax.corpus.records import Record, finds_links, finds_spans
from cfie_jax.corpus.splits.loading import SplitCorpus, check_splits, read_files, training_part, with_held_out
from cfie_jax.corpus.splits.overlap import unseen_by_training
from cfie_jax.corpus.splits.splitter import Item


def split_as_first_released(config: Config) -> SplitCorpus:
    """Training keeps every record, so dev and test give up those that it has too."""
    splits, paths, _, added = read_files(config, merges_conflicts=False)
    splits = with_held_out(splits | {"train": training_part(splits, paths, config)}, config, _items, balanced=False)
    hashed = splits | {"train": splits["train"] + added}
    splits, overlap = (hashed, {}) if config.data.is_benchmark and not added else unseen_by_training(hashed)
    check_splits(splits, overlap, paths, config)
    return SplitCorpus(splits, overlap, hashed)


def _items(records: Sequence[Record], config: Config) -> list[Item]:
    return [Item(each, _with_labels_of(each, config.task)) for each in records]


def _with_labels_of(record: Record, task: TaskName) -> Record:
    """Returns the record with only the labels that the task learns."""
    if finds_spans(task):
        return record if finds_links(task) else dataclasses.replace(record, relations=())
    return dataclasses.replace(record, spans=[dataclasses.replace(span, label="") for span in record.spans])
