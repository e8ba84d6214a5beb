"""Pseudo-labels: records that are not annotated for a label of the start model get its predictions.

Otherwise training would count that label's mentions as mistakes, and tuning would suppress it. Test gets none.
"""

import dataclasses
from collections import Counter
from collections.abc import Collection, Sequence

from cfie_jax.batching.contexts import words_in
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record, Relation, Span, finds_spans, layers_of
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.experiment.warm_start.label_notes import MODEL_LABELLED, UNANNOTATED, labels_in_use, unannotated
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.trained import Model
from cfie_jax.support.messages import inform, some, warn

EVIDENCE = 2.0
"""A label that has training examples gets some only if their scores add up to this. Fewer may well be false
alarms, which the new records were added to correct."""


def with_pseudo_labels(corpus: Corpus, config: Config) -> Corpus:
    """Returns the corpus with the start model's predictions in train and dev, for the labels that they lack."""
    assert corpus.start is not None
    known, splits = corpus.start.vocabulary, dict(corpus.splits)
    guesses = {name: _guesses(corpus.start, splits[name]) for name in ("train", "dev")}
    expected: Counter[str] = Counter()
    for guess in (guess for of_split in guesses.values() for guess in of_split.values()):
        lacking = unannotated(guess)
        for each in (each for layer in layers_of(config.task) for each in getattr(guess, layer)):
            expected[each.label] += (each.score or 0) * (each.label in lacking)
    annotated = labels_in_use(splits["train"], config, known.negative)
    teachable = {label for label in known.every_label if label not in annotated or expected[label] >= EVIDENCE}

    added: Counter[str] = Counter()
    for name, of_split in guesses.items():
        splits[name] = records = list(splits[name])
        for index, guess in of_split.items():
            before = records[index]
            records[index] = after = _with_guess(before, guess, teachable & unannotated(before), known, config)
            added.update(each.label for each in after.spans[len(before.spans) :])
            added.update(str(each.label) for each in after.relations[len(before.relations) :])
        splits[name] = [_settled(record, known.every_label) for record in records]
    if added:
        inform(
            f"Some records are not annotated for {some(sorted(added), 20)}, so the start model's {added.total()} "
            "predictions of those stand in, in train and dev. To turn that off, set train.replay=false."
        )
    if untaught := sorted(known.scored_labels - labels_in_use(splits["train"], config, known.negative, True)):
        warn(f"No training record has {some(untaught, 20)}, which the model may forget. Add a few examples of each.")
    notes = corpus.start_notes | {MODEL_LABELLED: dict(sorted(added.items()))}
    return dataclasses.replace(corpus, splits=splits, start_notes=notes)


def _guesses(start: Model, records: Sequence[Record]) -> dict[int, Record]:
    """Returns the predictions for the records that lack a known label, by index. Listed pairs have their labels."""
    known, pairing = start.vocabulary.every_label, start.vocabulary.pairing
    asked = {index: record for index, record in enumerate(records) if unannotated(record) & known}
    if not asked or (pairing and not pairing.all_pairs):
        return {}
    return dict(zip(asked, Predictor(start).predict([*asked.values()], start.rules[start.rule]), strict=True))


def _with_guess(record: Record, guess: Record, labels: Collection[str], known: Vocabulary, config: Config) -> Record:
    """Adds the guessed spans and links of these labels, and the links of those spans. An annotation always wins."""
    spans, relations = list(record.spans), list(record.relations)
    places = {(span.token_range, span.label): index for index, span in enumerate(spans)}
    arguments = known.labels[known.standalone_labels :]
    may_overlap = bool(known.shapes and (known.shapes.nest or known.shapes.cross))

    def place_of(span: Span) -> int:
        if (span.token_range, span.label) not in places:
            places[span.token_range, span.label] = len(spans)
            spans.append(dataclasses.replace(span, score=None, extra={MODEL_LABELLED: True}))
        return places[span.token_range, span.label]

    taken = {each.token_range for each in record.spans if each.label not in arguments}
    taken_words = words_in(taken)

    def is_free(span: Span) -> bool:
        return span.token_range not in taken if may_overlap else taken_words.isdisjoint(range(*span.token_range))

    for span in guess.spans if finds_spans(config.task) else ():
        if span.label in labels and span.label not in arguments and is_free(span):
            place_of(span)
    added = {place for place, index in places.items() if index >= len(record.spans)}
    linked = {tuple(record.spans[index].token_range for index in each.args) for each in record.relations}
    for link in guess.relations:
        ends = [guess.spans[index] for index in link.args]
        keys = [(span.token_range, span.label) for span in ends]
        has_ends = all(key in places or key[1] in arguments for key in keys)
        is_wanted = link.label in labels or not added.isdisjoint(keys)
        if has_ends and is_wanted and tuple(place for place, _ in keys) not in linked:
            relations.append(Relation(tuple(map(place_of, ends)), link.label, extra={MODEL_LABELLED: True}))
    return dataclasses.replace(record, spans=spans, relations=relations)


def _settled(record: Record, known: Collection[str]) -> Record:
    """Returns the record with only the labels that nobody could teach still noted as unannotated."""
    if UNANNOTATED not in record.extra:
        return record
    others = {key: value for key, value in record.extra.items() if key != UNANNOTATED}
    left = sorted(unannotated(record).difference(known))
    return dataclasses.replace(record, extra=others | ({UNANNOTATED: left} if left else {}))
