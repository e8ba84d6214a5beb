"""A trained model at work: the Python API for prediction and scoring."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from cfie_jax.corpus.records import Record
from cfie_jax.effects import Rule
from cfie_jax.files import PathLike
from cfie_jax.mesh import COPIED, keep_compilations, make_mesh, place
from cfie_jax.messages import CfieError, some, suggest, warn
from cfie_jax.model_folder import Model, load_model
from cfie_jax.syntax.annotate import annotate, parsers_of
from cfie_jax.tagger import Tagger


class Extractor:
    """Finds entities or event triggers. Get one from `cfie_jax.load`."""

    def __init__(self, model: Model) -> None:
        keep_compilations()
        mesh = make_mesh()
        self._model = dataclasses.replace(model, weights=place(model.weights, mesh, COPIED))
        self._tagger = Tagger(self._model, mesh)
        self._known_parsers = set(model.parsers)

    @property
    def labels(self) -> list[str]:
        return list(self._model.vocabulary.labels)

    @property
    def rule(self) -> str:
        """The rule that is used unless another is asked for."""
        return self._model.rule

    def __call__(self, texts: str | Record | Iterable[str | Record], rule: str | None = None) -> list[Record]:
        """One Record with predicted spans for each text, in order. A single text gives a list of one.

        A text may be of any length. Spans that a Record already has are never looked at.
        """
        chosen = self._rule(rule)
        records = [
            dataclasses.replace(record, spans=())
            for record in _as_records([texts] if isinstance(texts, str | Record) else texts)
        ]
        return self._tagger.predict(self._parsed(records, "the input", use_cache=False), chosen, use_cache=False)

    def evaluate(self, records: Iterable[Record], rule: str | None = None) -> dict[str, Any]:
        """Scores labelled records under one rule, or under all of them. Gives the form of metrics.json."""
        chosen, given = self._rule(rule), _as_records(records)
        if not given or not all(record.labelled for record in given):
            raise CfieError("Only labelled records can be scored, and there must be at least one.")
        parsed = self._parsed(given, "the input", use_cache=True)
        rules = list(self._model.rules.values()) if rule is None else [chosen]
        found = self._tagger.spans(self._tagger.encode(parsed), rules)
        reports = self._tagger.reports(parsed, self._tagger.scorer(parsed, "The input"), found)
        return self._tagger.metrics(chosen.name, test=reports)

    def _rule(self, name: str | None) -> Rule:
        rules = {"auto": self._model.rules[self.rule]} | self._model.rules
        if (name or "auto") not in rules:
            raise CfieError(f"This model has no rule {name!r}. {suggest(str(name), rules)}")
        return rules[name or "auto"]

    def _parsed(self, records: Sequence[Record], name: str, use_cache: bool) -> list[Record]:
        parsed = annotate(records, self._model.config, name, use_cache)
        trained = " or ".join(self._model.parsers)
        if others := set(parsers_of(parsed)) - self._known_parsers:
            self._known_parsers |= others
            warn(
                f"The model was trained on trees from {trained}, and these come from {some(sorted(others))}. "
                "Parsers' label schemes differ, so predictions may be worse."
            )
        else:
            deprels, known = (
                [label for each in parsed for label in each.deprels or ()],
                set(self._model.vocabulary.deprels),
            )
            if len(deprels) >= 50 and 5 * sum(label not in known for label in deprels) > len(deprels):
                warn(f"Over a fifth of these dependency labels never occur in the model's trees, from {trained}.")
        return parsed


def load(path: PathLike) -> Extractor:
    """Opens a run folder, or its `model/`."""
    return Extractor(load_model(path))


def _as_records(items: Iterable[str | Record]) -> list[Record]:
    records = []
    for number, item in enumerate(items, 1):
        if not isinstance(item, str | Record):
            raise CfieError(f"Input {number} is of type {type(item).__name__}. Give strings or Records.")
        records.append(Record(str(number), item, labelled=False) if isinstance(item, str) else item)
    return records
