"""The program that predicts: it gathers a batch, runs every member, averages them, applies the rule and decodes."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import MaskConfig
from cfie_jax.effects import RULES
from cfie_jax.inference.decoding.ranking import rank
from cfie_jax.inference.decoding.step import best_tags, rule_scores
from cfie_jax.inference.decoding.trees import Parsed, parse
from cfie_jax.inference.logits_step import batch_logits
from cfie_jax.inference.span_step import no_candidates, span_logits
from cfie_jax.inference.word_table import WordFeatures
from cfie_jax.model.members import average, map_members
from cfie_jax.model.weights import Architecture, Weights


class Resident(NamedTuple):
    """A part of the stream, as every device holds it."""

    columns: Any
    """[6, tokens]: each token's row in `words`, its row among the trained vectors, its three tags and its head."""
    words: WordFeatures
    states: Any
    """[tokens, size]: the encoder's output, as `WordEncoder` writes it."""
    of_parser: Any = None
    """The same tokens as the model's own parser reads them, if it runs in the step."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """A batch, as ranges of the resident tokens."""

    ranges: Any
    """[rows, 1 + arity, 2]: each sentence's first token and length, and then the token range of each argument."""
    pieces: Any
    """A Batch's `pieces` and `piece_words`, if the encoder runs in the step."""
    width: int = dataclasses.field(metadata={"static": True})
    syntax: Any = None
    """[4, rows, width]: the three tags and the heads, in place of the resident ones."""


class Predicted(NamedTuple):
    """A batch's results, on the devices."""

    found: Any = None
    scores: Any = None
    """[rows, units, tags]: a tagger's or a relation model's, from which `runners_up` finds further predictions."""
    parsed: Parsed | None = None


def predict_tags(
    architecture: Architecture,
    mask: MaskConfig,
    rule: str,
    weights: tuple[Weights, Weights],
    values: Float[Array, " 5"],
    resident: Resident,
    rows: Rows,
) -> Predicted:
    """Returns the BIO tags with their confidences, and the scores.

    `weights` are the members', stacked, and any that all share. `values` are the rule's alpha, s_share, tau, link_tau
    and offset.
    """
    (members, shared), batch = weights, _gathered(resident, rows)

    def of_member(member: tuple[Weights, Any]) -> Any:
        own, inputs = member[0] | shared, batch._replace(spellings=member[1])
        return batch_logits(architecture, mask, RULES[rule].reads, own, inputs, resident.words.vectors, True)

    logits = average(map_members(of_member, (members, batch.spellings), architecture.hardware))
    tags = architecture.vocabulary.tags(architecture.config.scheme)
    scores = rule_scores(rule, values, logits, jnp.asarray(architecture.vocabulary.log_prior(tags)))
    return Predicted(runners_up(architecture, (0.0,), values, scores, rows), scores)


def runners_up(architecture: Architecture, shifts: tuple[float, ...], values: Array, scores: Array, rows: Rows) -> Any:
    """Returns the tags under each shift of the rule's offset, and their confidences at the offset itself."""
    tags, lengths = architecture.vocabulary.tags(architecture.config.scheme), rows.ranges[:, 0, 1]
    offsets, lengths = values[4] + jnp.array(shifts), jnp.minimum(lengths, scores.shape[1])
    _, bio, confidences = best_tags(scores, lengths, offsets, values[4], tags, architecture.hardware.unroll)
    return bio.swapaxes(0, 1), confidences().swapaxes(0, 1)


def predict_graph(
    architecture: Architecture,
    mask: MaskConfig,
    rule: str,
    weights: tuple[Weights, Weights],
    values: Float[Array, " 5"],
    resident: Resident,
    rows: Rows,
) -> Predicted:
    """As `predict_tags`, for the span model. Returns the candidates that the first member kept, and their ranks."""
    (members, shared), batch = weights, _gathered(resident, rows)

    def of_member(given: Any, member: tuple[Weights, Any]) -> Any:
        own, inputs = member[0] | shared, batch._replace(spellings=member[1])
        logits, kept = span_logits(
            architecture, mask, RULES[rule].reads, own, inputs, resident.words.vectors, True, given
        )
        return kept, logits

    kept, logits = jax.lax.scan(of_member, no_candidates(architecture, *batch.tokens.shape), (members, batch.spellings))
    return Predicted((*kept, rank((rule,), architecture.vocabulary, jnp.int32(0), values, average(logits), *kept)))


def predict_parses(
    parser: Architecture, mask: MaskConfig, rule: str, weights: tuple, values: Array, resident: Resident, rows: Rows
) -> Predicted:
    """As `predict_tags`, for a parser. It has no mask or rule, and finds no spans."""
    return Predicted(parsed=_parsed(parser, weights[0], resident, rows))


def _parsed(parser: Architecture, members: Weights, resident: Resident, rows: Rows) -> Parsed:
    batch = _gathered(resident, dataclasses.replace(rows, pieces=None))
    own, spellings = jax.tree.map(itemgetter(0), (members, batch.spellings))
    return parse(parser.bind_parser(own), batch._replace(spellings=spellings), resident.words.vectors)


def parsing_first(
    parser: Architecture,
    known: Vocabulary,
    step: Callable,
    weights: tuple,
    values: Array,
    resident: Resident,
    rows: Rows,
) -> Predicted:
    """Returns the results of a model's step on its own parser's trees, and those. The parser's weights come last."""
    parsed = _parsed(parser, weights[2], resident.of_parser, rows)
    *tags, heads = jnp.unstack(parsed.columns, axis=-1)
    ids = (known.ids(name, ["", *getattr(parser.vocabulary, name)]) for name in ("pos", "entity_tags", "deprels"))
    syntax = jnp.stack([*(jnp.asarray(own)[theirs] for own, theirs in zip(ids, tags, strict=True)), heads])
    return step(weights[:2], values, resident, dataclasses.replace(rows, syntax=syntax))._replace(parsed=parsed)


def _gathered(resident: Resident, rows: Rows) -> Batch:
    """Returns the Batch, in which each slot is a word of its own. Its `spellings` have the members as a first axis."""
    (starts, lengths), places = rows.ranges[:, 0].T, jnp.arange(rows.width)
    real = places < lengths[:, None]
    tokens = jnp.where(real, starts[:, None] + places, 0)
    words, tuned, *syntax = resident.columns[:, tokens] * real
    pos, entity_tags, deprels, heads = syntax if rows.syntax is None else rows.syntax
    spellings, states = resident.words.spellings, None if resident.states is None else resident.states[tokens]
    pieces, piece_words = rows.pieces or (None, None)
    return Batch(
        lengths,
        jnp.arange(tokens.size).reshape(tokens.shape),
        pos,
        entity_tags,
        deprels,
        jnp.where(real, heads, places),
        words.ravel(),
        tuned.ravel(),
        None,
        None,
        pieces,
        piece_words,
        states=states.view(jnp.float16) if states is not None and states.dtype == jnp.uint16 else states,
        arguments=rows.ranges[:, 1:] if rows.ranges.shape[1] > 1 else None,
        spellings=None if spellings is None else spellings[words.ravel()].swapaxes(0, 1),
    )
