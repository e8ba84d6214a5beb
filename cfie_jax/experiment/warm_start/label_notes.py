"""Which labels some records annotate, and which of a model's labels are new or cannot be scored."""

from collections.abc import Iterable, Mapping, Sequence

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record, layers_of
from cfie_jax.support.messages import inform, some

UNANNOTATED = "unannotated_labels"
"""The key, among a Record's `extra`, of the labels that it may hold without being annotated for them."""
MODEL_LABELLED = "model_labelled"
"""The key, among a span's or a relation's `extra`, that marks the start model's prediction."""

LabelNotes = dict[str, list[str]]


def unannotated(record: Record) -> set[str]:
    labels = record.extra.get(UNANNOTATED)
    return set(map(str, labels)) if isinstance(labels, list) else set()


def labels_in_use(
    records: Iterable[Record], config: Config, negative: str | None, with_model_labelled: bool = False
) -> set[str]:
    """Returns the labels of the records' spans and links, as a model of the config names them."""
    return {
        (layer == "relations" and config.data.merge_labels) or each.label
        for record in records
        for layer in layers_of(config.task)
        for each in getattr(record, layer)
        if each.label and (layer, each.label) != ("relations", negative)
        if with_model_labelled or not each.extra.get(MODEL_LABELLED)
    }


def label_notes(
    vocabulary: Vocabulary, start: Vocabulary | None, splits: Mapping[str, Sequence[Record]], config: Config
) -> LabelNotes:
    """Logs and returns the `label_notes` of metrics.json. Where there is no test split, nothing is absent from it."""
    labels = vocabulary.scored_labels
    notes = {"new": sorted(labels - start.scored_labels) if start else []}
    if notes["new"]:
        inform(f"{len(notes['new'])} label(s) are new to the model: {some(notes['new'], 20)}.")
    for name in ("dev", "test"):
        absent = sorted(labels - labels_in_use(splits[name], config, vocabulary.negative)) if name in splits else []
        notes[f"absent_from_{name}"] = absent
        if absent:
            inform(f"{len(absent)} label(s) have no annotated mention in {name}: {some(absent, 20)}.")
    return notes


def of_every_fold(folds: Sequence[LabelNotes]) -> LabelNotes:
    """Returns the notes that hold in all the folds of a cross-validation."""
    return {
        key: [label for label in labels if all(label in fold[key] for fold in folds)]
        for key, labels in folds[0].items()
    }
