"""How a prediction moves when each of its factors is masked: the paper's Figures 3, 10 and 11."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.special import expit

from cfie_jax.batching.batches import Batch, make_batch, shape_for
from cfie_jax.batching.buckets import group_by_width
from cfie_jax.batching.contexts import Range
from cfie_jax.causal.masks import masked_words
from cfie_jax.corpus.records import UNTYPED, Record, Span
from cfie_jax.devices.hardware import compiler_options
from cfie_jax.devices.programs import platform_of
from cfie_jax.inference.extractor import Extractor
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.probing import probe, probe_spans
from cfie_jax.inference.record_parser import RecordParser
from cfie_jax.inference.span_step import no_candidates
from cfie_jax.model.members import average, split_members, stacked
from cfie_jax.model.trained import Model
from cfie_jax.reporting.explanations import Effect, Explanation
from cfie_jax.support.messages import CfieError, inform, warn
from cfie_jax.syntax.annotate import annotate
from cfie_jax.syntax.pipelines import BLANK, left_out
from cfie_jax.syntax.segmenting import segment
from cfie_jax.syntax.trees import OUTSIDE

MOST = 20
_TAGS = {"POS": ("pos", "pos"), "NER": ("ner", "entity_tags")}
"""By title: the model's name for a kind of tag, and its column in a Batch."""


def explain(model: Model, text: str, named: Sequence[str], entities: Extractor | None = None) -> list[Explanation]:
    """Explains the model's predictions in a text, or the `named` words: spans, or the arguments of a relation."""
    if not text.strip():
        raise CfieError("--text is empty.")
    asked = Record("1", text, [], _spans_of(named, text), labelled=False)
    [asked] = segment([asked], model.config.data.spacy_model, "--text", False, sentences=model.config.data.sentences)
    record, subjects = model.task.subjects(asked, Extractor(model, entities), entities)
    record = record if record.heads else _with_tree(model, record)
    if len(subjects) > MOST:
        inform(f"Explaining the first {MOST} of {len(subjects)}. Choose others with --args.")
    predictor = Predictor(model)
    options = compiler_options(platform_of(predictor.mesh))
    function: Callable = probe_spans if model.vocabulary.shapes else probe
    step = jax.jit(partial(function, predictor.masking_architecture), compiler_options=options)
    members = split_members(predictor.masking_weights())

    def masked_logits(*inputs: Any) -> Any:
        return average(stacked([jax.device_get(step(member, *inputs)) for member in members]))

    return [_explanation(model, masked_logits, record, *subject) for subject in subjects[:MOST]]


def _with_tree(model: Model, record: Record) -> Record:
    """Parses a record that the model's rule needed no tree for, or gives it a blank tree if there is no parser."""
    pipeline, parser = model.config.data.spacy_model, RecordParser.of(model)
    if not parser and pipeline.startswith(BLANK):
        warn(f"{pipeline} has no parser, so only the words themselves are masked.")
    elif not parser and "heads" in left_out(pipeline):
        warn(
            "This export has no parser, so only the words themselves are masked. For the rest, explain its run folder."
        )
    else:
        needs = model.task.needs(model.rules) | {"heads"}
        return annotate([record], model.config, "--text", needs, use_cache=False, scored=True, parser=parser)[0]
    return dataclasses.replace(record, heads=[OUTSIDE] * len(record.tokens))


def _spans_of(named: Sequence[str], text: str) -> list[Span]:
    """Returns each name's first mention that no earlier name has taken, as a whole word if there is one."""
    spans: list[Span] = []
    for name in named:
        sought = r"\s+".join(map(re.escape, name.split()))
        matches = (match for pattern in (rf"(?<!\w){sought}(?!\w)", sought) for match in re.finditer(pattern, text))
        free = (each for each in matches if all(each.end() <= span.start or span.end <= each.start() for span in spans))
        if not sought or (match := next(free, None)) is None:
            raise CfieError(f"--args names {name!r}, which is not in the text, or only within another argument.")
        spans.append(Span(*match.span(), None, None, match[0], UNTYPED))
    return spans


def _explanation(
    model: Model, masked_logits: Callable, record: Record, spans: Sequence[int], predicted: str | None
) -> Explanation:
    excerpt, sentence, units = model.task.single_input(record, spans)
    rows, [width] = np.zeros(1, int), group_by_width(sentence.sizes, model.widths)
    batch = make_batch(sentence, rows, shape_for(sentence, rows[None], width, 1))

    def probabilities(hidden: set[int], columns: Sequence[str]) -> np.ndarray:
        """Of no label, and of each label."""
        without_tags = batch._replace(**{column: np.zeros_like(batch.pos) for column in columns})
        mask = np.isin(np.arange(batch.tokens.shape[1]), [*hidden])[None]
        logits = partial(masked_logits, sentence.lexicon.vectors, without_tags, mask)
        if model.vocabulary.shapes:
            return _of_candidate(model, logits, batch, excerpt.focus, [record.spans[index].label for index in spans])
        return _of_tags(model, logits()[0, units])

    masks: dict[str, tuple[set[int], tuple[str, ...]]] = {"nothing": (set(), ())}
    for title, scope in model.task.explained_scopes.items():
        if scope == "token" or record.deprels:
            masks[title] = (masked_words(scope, excerpt.heads, excerpt.focus), ())
    for title, (name, column) in _TAGS.items():
        if name in (*model.config.model.heads, *model.config.model.input_features):
            masks[title] = (set(), (column,))
    results = {title: probabilities(*mask) for title, mask in masks.items()}
    known = model.vocabulary.of_links() if model.vocabulary.links and len(spans) == 2 else model.vocabulary
    names = [model.task.negative_label or "none", *known.labels]
    label = names.index(predicted) if predicted in names else int(results["nothing"].argmax())
    effects = [
        Effect(title, masks[title][0], float(result[label]), names[int(result.argmax())], float(result.max()))
        for title, result in results.items()
    ]
    return Explanation(excerpt, predicted or names[0], model.rule, names[label], effects)


def _of_tags(model: Model, y: np.ndarray) -> np.ndarray:
    """Returns the sum over each label's tags of their softmax probabilities, as a mean over the units."""
    y = np.where((np.arange(y.shape[1]) == 0) & (model.tags.scheme == "closed"), -np.inf, y)
    tags = np.exp(y - np.logaddexp.reduce(y, axis=1, keepdims=True)).mean(0)
    return np.concatenate([tags[:1], tags[1:].reshape(-1, model.tags.width).sum(1)])


def _of_candidate(
    model: Model, logits: Callable, batch: Batch, focus: Sequence[Range], types: Sequence[str]
) -> np.ndarray:
    """Returns the probabilities of one span's labels, or of those that a link may have between spans of these types."""
    given, known = no_candidates(model.architecture(), 1, batch.tokens.shape[1]), model.vocabulary
    given.spans[0, : len(focus)] = focus
    if known.links:
        given.pairs[0, 0] = (0, len(focus) - 1)
    [y] = logits(given)[len(focus) - 1][:, 0]
    labels = expit(y[1:] - y[0])
    if known.links and len(focus) == 2:
        wanted = [[n for n, label in enumerate(known.labels) if label == each or each == UNTYPED] for each in types]
        allowed = [
            label for label, first, second in known.links.signatures if first in wanted[0] and second in wanted[1]
        ]
        labels *= np.isin(np.arange(len(labels)), allowed)
    return np.append(np.prod(1 - labels), labels)
