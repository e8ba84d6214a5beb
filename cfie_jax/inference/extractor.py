"""The Python API for a trained model: predicting from texts, and scoring labelled records."""

import dataclasses
import itertools
import multiprocessing
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, overload

from cfie_jax.corpus.records import Record
from cfie_jax.devices import hosts
from cfie_jax.devices.forks import Worker, jax_is_unusable, share_gpu
from cfie_jax.devices.mesh import REPLICATED, make_mesh, place
from cfie_jax.devices.programs import finished
from cfie_jax.effects import Rule
from cfie_jax.evaluation.attachment import HEADER, parse_scores
from cfie_jax.evaluation.metrics import warn_of_unseen_labels
from cfie_jax.evaluation.thresholds import check_threshold
from cfie_jax.inference.engine import Engine
from cfie_jax.inference.frames import is_frame, predict_frame
from cfie_jax.inference.parses import with_parses
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.reading import PARSED_TOKENS, Chunk, Read, in_chunks, read_chunks
from cfie_jax.inference.record_parser import RecordParser
from cfie_jax.inference.training_overlap import unseen_by
from cfie_jax.inference.two_models import TwoModels
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.storage.pickling import pickled, unpickled
from cfie_jax.support.collector import collector_paused
from cfie_jax.support.files import PathLike
from cfie_jax.support.messages import CfieError, progress, some, suggest, warn
from cfie_jax.syntax.annotate import annotate, parsers_of
from cfie_jax.syntax.needs import EVERYTHING, Needs
from cfie_jax.syntax.pipelines import tokenizer_pipeline

Texts = str | Record | Iterable[str | Record]
WORKER_TOKENS = 250_000
"""A forked process hands its worker about this many tokens at once."""


def load(path: PathLike, entities: PathLike | None = None) -> "Extractor":
    """Opens a trained model.

    Args:
        path: A run folder, its `model/`, a folder that `cfie export` wrote, or the name of such a folder's
            repository on the Hugging Face hub.
        entities: For a relation model, a tagger that finds the spans in raw text. By default spaCy does.

    Returns:
        The model, ready to be called on texts.

    Raises:
        CfieError: If the folder holds no whole model, or its vectors, encoder or parser cannot be found.

    Example:
        extractor = cfie_jax.load("runs/relations", entities="runs/entities")
    """
    if multiprocessing.parent_process():
        share_gpu()
    with collector_paused():
        return Extractor(load_model(path), None if entities is None else load(entities))


class Extractor:
    """Finds entities, relations, events or trees. Get one from `cfie_jax.load`.

    It can be pickled, and used in a forked process. A pickle holds the trained weights, and only the paths of the
    vectors, the encoder and the parser.

    Attributes:
        task: `ner`, `ed`, `re`, `joint`, `events` or `parser`.
        labels: The labels that the model can predict: for `joint` the entities', and for `events` the triggers'.
        link_labels: For those two, the relations' labels or the roles.
        rule: The rule that is used unless a call names another.
        sentences: How it splits raw text, as `data.sentences` says.

    Example:
        [record] = cfie_jax.load("runs/mine")("Ada joined Acme.")
        print([(span.text, span.label, span.score) for span in record.spans])
    """

    def __init__(self, model: Model, entities: "Extractor | None" = None) -> None:
        self.task, self.labels, self.rule = model.config.task, list(model.vocabulary.of_spans().labels), model.rule
        self.link_labels = list(model.vocabulary.links.labels) if model.vocabulary.links else []
        if entities is not None and (self.task != "re" or entities.task not in ("ner", "ed")):
            raise CfieError("entities (--entities) names a tagger that finds the spans for a relation model.")
        self._model, self._entities, self._known_parsers = model, entities, set(model.parsers)
        self.sentences = model.config.data.sentences
        self._warned_of_scores = False
        self._worker: Worker | None = None

    def __reduce__(self) -> tuple:
        return _unpickled, (pickled(self._model), self._entities)

    @overload
    def __call__(self, texts: Texts, rule: str | None = None, threshold: float | None = None) -> list[Record]: ...

    @overload
    def __call__(
        self, texts: Any, rule: str | None = None, threshold: float | None = None, *, text_column: str | None = None
    ) -> Any: ...

    def __call__(
        self, texts: Any, rule: str | None = None, threshold: float | None = None, *, text_column: str | None = None
    ) -> Any:
        """Predicts spans or relations.

        Args:
            texts: A string or a Record of any length, or several. A model of the task `re` classifies the Record's
                pairs, or else all pairs of its spans, or else finds spans first. Any other ignores the Record's spans.
                Or a table: a pandas DataFrame, an Arrow table or batch, or a mapping of columns, as `datasets` has.
            rule: The name of another of the model's rules, such as `plain`.
            threshold: Predict whatever has at least this chance of being right, from 0 to 1. A high one favours
                precision, and a low one recall. By default the rule decides, as it was tuned.
            text_column: A table's column of texts, if it is not `text`.

        Returns:
            A Record with the predictions for each text, in order. A single text gives a list of one. Each
            prediction's `score` is the chance that it is right. A table gives a copy of its own kind, with the
            further columns `spans` and `relations`.

        Raises:
            CfieError: If the model has no such rule, the threshold is out of range, or it cannot take an input.
        """
        if is_frame(texts):
            self._model.task.require_labels("Predicting on a table")
            return predict_frame(texts, text_column, self.task, lambda records: self(records, rule, threshold))
        if text_column is not None:
            raise CfieError("text_column goes with a table, and this input is none.")
        return list(self.pipe(list(_as_records(texts)), rule, threshold))

    def pipe(self, texts: Texts, rule: str | None = None, threshold: float | None = None) -> Iterator[Record]:
        """Predicts as a call does, for a stream of any length.

        It reads a few chunks of texts ahead of the Record that it yields, so its memory does not grow with the input.

        Example:
            with open("news.txt") as lines:
                for record in extractor.pipe(lines):
                    print(record.spans)
        """
        self._check_threshold(threshold)
        chosen, records = self._rule(rule), _as_records(texts)
        if not jax_is_unusable():
            return self._stream(records, chosen, threshold)
        chunks = in_chunks(records, WORKER_TOKENS)
        return (each for chunk in chunks for each in self._elsewhere("__call__", chunk, rule, threshold))

    def part_tokens(self, rule: str | None = None) -> int:
        """Returns about how many tokens `in_parts` is best given in each part."""
        return self._chunk_tokens(self._needs(self._rule(rule)))

    def in_parts(
        self, parts: Iterable[Sequence[Record]], rule: str | None = None, threshold: float | None = None
    ) -> Iterator[list[Record]]:
        """Predicts as `pipe` does, and yields a list for each part. Texts of different parts share no batch."""
        self._check_threshold(threshold)
        chosen = self._rule(rule)
        return self._answers(parts, chosen, threshold, self._needs(chosen))

    def warm_up(self, rule: str | None = None, longest_sentence: int = 256) -> None:
        """Loads and compiles all that calls need, so that none of them has to wait for that.

        Afterwards nothing is compiled, whatever the number of texts and their words.

        Args:
            rule: The rule that the calls will name, if any. For several, warm up with each.
            longest_sentence: The most tokens, or an encoder's word pieces, that a sentence will have. A longer one
                still works, and compiles once for each doubling.

        Raises:
            CfieError: If the model has no such rule, or the length is out of range.
        """
        chosen = self._rule(rule)
        if not isinstance(longest_sentence, int) or not 1 <= longest_sentence <= 8192:
            raise CfieError(f"longest_sentence must be a whole number from 1 to 8192, not {longest_sentence!r}.")
        if jax_is_unusable():
            return self._elsewhere("warm_up", rule, longest_sentence)
        if self._entities is not None:
            self._entities.warm_up(longest_sentence=longest_sentence)
        calls = self._engine.calls(chosen, longest_sentence)
        if parser := self._parser_before_step(self._needs(chosen)):
            calls = itertools.chain(calls, parser.engine.calls(Rule("plain"), longest_sentence))
        for compiling in [step.start(*arguments) for step, arguments in calls]:
            finished(compiling)
        if self._model.encoder:
            self._model.encoder.split(["a"])  # It loads the encoder's tokenizer.
        tokenizer_pipeline(self._model.config.data.spacy_model)

    def evaluate(
        self,
        records: Iterable[Record],
        rule: str | None = None,
        threshold: float | None = None,
        end_to_end: Literal["joint", "events"] | None = None,
    ) -> dict[str, Any]:
        """Scores the model on labelled records, without the sentences that it is known to have been trained on.

        If it was trained on them all, they are scored and the result says so, under `overlap`.

        Args:
            records: Labelled records, such as `cfie_jax.read` returns.
            rule: The one rule to score. By default all of the model's rules are.
            threshold: Score the predictions that have at least this chance of being right.
            end_to_end: For a relation model that was loaded with `entities`: let that model find the spans, and score
                the two together as a model of this task is scored. By default the records' own spans are classified.

        Returns:
            A dictionary in the form of metrics.json, with each rule's scores under `test`.

        Raises:
            CfieError: If there are no records, one has no labels, or the model has no such rule.

        Example:
            metrics = extractor.evaluate(cfie_jax.read("test.conll", "ner"))
            print(metrics["test"][metrics["rule"]]["macro_f1"])
        """
        self._check_threshold(threshold)
        chosen, gold = self._rule(rule), list(_as_records(records))
        model = dataclasses.replace(self._model, rule=chosen.name)
        if not gold or not all(record.labelled for record in gold):
            raise CfieError("Only labelled records can be scored, and there must be at least one.")
        if jax_is_unusable():
            return self._elsewhere("evaluate", gold, rule, threshold, end_to_end)
        if self.task == "parser":
            gold, notes = unseen_by([model], self._annotated(gold, frozenset()))
            return HEADER | {"test": {"plain": parse_scores(gold, list(self.pipe(gold)))}} | notes
        rules = list(model.rules.values()) if rule is None else [chosen]
        if end_to_end:
            return self._evaluate_with_entities(model, gold, rules, threshold, end_to_end)
        gold, notes = unseen_by([model], self._annotated(gold, model.task.needs(rule.name for rule in rules)))
        with_runners_up = [chosen.name] if threshold is None else model.rules
        candidates = self._predictor.candidates(self._predictor.encode(gold), rules, with_runners_up)
        scorer = model.task.scorer(gold)
        warn_of_unseen_labels(scorer, model.config, "The input")
        header = model.metrics_header(chosen.name) | ({} if threshold is None else {"threshold": float(threshold)})
        return header | {"test": model.reports(gold, scorer, candidates, threshold)} | notes

    def _stream(
        self, records: Iterable[Record], rule: Rule, threshold: float | None, also: Needs = frozenset()
    ) -> Iterator[Record]:
        """The records `also` get these columns."""
        needs = self._needs(rule) | also
        with progress("predicting", None, " texts", leave=False) as bar:
            for answers in self._answers(in_chunks(records, self._chunk_tokens(needs)), rule, threshold, needs):
                bar.update(len(answers))
                yield from answers

    def _needs(self, rule: Rule) -> Needs:
        """Returns the columns that records must have before the rule's step."""
        return frozenset() if self._model.parses_in_step(rule.name) else self._model.task.needs([rule.name])

    def _parser_before_step(self, needs: Needs) -> RecordParser | None:
        """Returns the model's own parser, if records go through it first. Its tags also find a relation's spans."""
        return self._parser if needs or self.task == "re" else None

    def _chunk_tokens(self, needs: Needs) -> int:
        return min(self._engine.capacity, PARSED_TOKENS) if needs else self._engine.capacity

    def _answers(
        self, chunks: Iterable[Sequence[Record]], rule: Rule, threshold: float | None, needs: Needs
    ) -> Iterator[list[Record]]:
        """The stages of prediction, each of which takes a few chunks ahead."""
        model, task = self._model, self._model.task
        encoded = ((each, task.inputs(*each)) for each in self._read(chunks, needs))
        for (inputs, tokens), found, parses in self._engine.predict(encoded, rule, threshold is not None):
            with collector_paused():
                answers = model.with_predictions(
                    inputs, model.calibrated(rule.name, found).predictions(threshold), tokens
                )
                parser = model.parser or model
                answers = with_parses(answers, parses, parser, parser.parser_name) if parses else answers
            yield answers

    def _read(self, chunks: Iterable[Sequence[Record]], needs: Needs) -> Iterator[Read]:
        """Makes each chunk ready for the model: with tokens, the columns that it needs and any missing arguments."""
        task = self._model.task
        wanted = (self._chunk(each, needs) for each in chunks)
        if parser := self._parser_before_step(needs):
            wanted = (chunk._replace(needs=frozenset(), keeps_tokens=True) for chunk in wanted)
        for chunk, (records, tokens) in read_chunks(wanted, self._model.config):
            records = parser(records) if parser else records
            if "heads" in needs:
                self._warn_of_other_trees(records)
            yield Read(task.prediction_inputs(records, chunk.lacking, self._entities is None), tokens)

    def _chunk(self, given: Sequence[Record], needs: Needs) -> Chunk:
        """Texts that lack arguments get those of the tagger `entities`, or else all the parser's tags, to find some."""
        task, data, parser = self._model.task, self._model.config.data, self._model.parser
        records = list(map(task.unanswered, given))
        lacking = frozenset(itertools.compress(itertools.count(), map(task.lacks_arguments, given)))
        if lacking and self._entities is None and parser and "entity_tags" not in parser.vocabulary.parses:
            raise CfieError("This model's parser finds no entities. Give spans, or a tagger as entities (--entities).")
        if not lacking or (tagger := self._entities) is None:
            return Chunk(records, EVERYTHING if lacking else needs, lacking)
        # Where both models take their trees from one pipeline, the tagger's parse serves both.
        theirs, rule = tagger._model.config.data, tagger._rule(None)
        shares = (data.trees, theirs.trees, data.spacy_model) == ("spacy", "spacy", theirs.spacy_model)
        shares = shares and bool(tagger._model.task.needs([rule.name]))
        found = tagger._stream([given[at] for at in sorted(lacking)], rule, None, needs if shares else frozenset())
        for index, record in zip(sorted(lacking), found, strict=True):
            records[index] = record
        return Chunk(records, needs, lacking, keeps_lacking=shares)

    @cached_property
    def _engine(self) -> Engine:
        """JAX starts only here, so a process that has merely loaded a model can fork freely."""
        return Engine(self._model)

    @cached_property
    def _parser(self) -> RecordParser | None:
        return RecordParser.of(self._model)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(dataclasses.replace(self._model, weights=place(self._model.weights, make_mesh(), REPLICATED)))

    def _elsewhere(self, method: str, *arguments: Any) -> Any:
        if self._worker is None or not self._worker.is_usable:
            self._worker = Worker(self)
        return self._worker.call(method, *arguments)

    def _evaluate_with_entities(
        self, model: Model, gold: Sequence[Record], rules: Sequence[Rule], threshold: float | None, task: str
    ) -> dict[str, Any]:
        if self._entities is None or task not in ("joint", "events"):
            raise CfieError("end_to_end is joint or events, and needs a relation model that was loaded with entities.")
        pipeline = TwoModels.of(model, self._entities._model, task)
        gold, notes = unseen_by([model, self._entities._model], self._entities._annotated(gold, frozenset()))
        bare = [dataclasses.replace(record, spans=(), relations=(), labelled=False) for record in gold]
        needs = model.task.needs(rule.name for rule in rules)
        inputs = hosts.from_leader(lambda: next(self._read([bare], needs)).records)
        candidates = self._predictor.candidates(
            self._predictor.encode(inputs), rules, () if threshold is None else model.rules
        )
        predicted = {
            name: model.with_predictions(inputs, each.predictions(threshold)) for name, each in candidates.items()
        }
        return (
            pipeline.metrics(gold, predicted) | notes | ({} if threshold is None else {"threshold": float(threshold)})
        )

    def _check_threshold(self, threshold: float | None) -> None:
        check_threshold(threshold)
        if threshold is None:
            return
        self._model.task.require_labels("A threshold")
        if not self._model.calibrations and not self._warned_of_scores:
            self._warned_of_scores = True
            warn(
                "This model has no calibration, so the threshold applies to softmax confidences and not to chances. "
                "To add one without training again, run: cfie --config RUN/config.json --workdir RUN"
            )

    def _rule(self, name: str | None) -> Rule:
        rules = {"auto": self._model.rules[self.rule]} | self._model.rules
        if (name or "auto") not in rules:
            raise CfieError(f"This model has no rule {name!r}. {suggest(str(name), rules)}")
        return rules[name or "auto"]

    def _annotated(self, records: Sequence[Record], needs: Needs) -> list[Record]:
        """Returns labelled records as they are scored."""
        config = self._model.config
        annotated = hosts.from_leader(lambda: annotate(records, config, "the input", needs, True, True, self._parser))
        if "heads" in needs:
            self._warn_of_other_trees(annotated)
        return annotated

    def _warn_of_other_trees(self, records: Sequence[Record]) -> None:
        if not self._model.parsers:
            return
        trained_on, known = " or ".join(self._model.parsers), set(self._model.vocabulary.deprels)
        deprels = [label for record in records for label in record.deprels or ()]
        if others := set(parsers_of(records)) - self._known_parsers:
            self._known_parsers |= others
            warn(
                f"The model was trained on trees from {trained_on}, and these come from {some(sorted(others))}. "
                "Parsers' label schemes differ, so predictions may be worse."
            )
        elif len(deprels) >= 50 and 5 * sum(label not in known for label in deprels) > len(deprels):
            warn(f"Over a fifth of these dependency labels never occur in the model's trees, from {trained_on}.")


def _unpickled(model: bytes, entities: Extractor | None) -> Extractor:
    share_gpu()
    return Extractor(unpickled(model), entities)


def _as_records(items: Texts) -> Iterator[Record]:
    if is_frame(items):
        raise CfieError("A table is taken only by a call, as in extractor(table). Here, give its column of texts.")
    for number, item in enumerate([items] if isinstance(items, str | Record) else items, 1):
        if not isinstance(item, str | Record):
            raise CfieError(f"Input {number} is of type {type(item).__name__}. Give strings or Records.")
        yield Record(str(number), item, labelled=False) if isinstance(item, str) else item
