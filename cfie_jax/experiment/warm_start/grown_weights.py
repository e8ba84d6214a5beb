"""Carrying trained weights over to a grown vocabulary. The old labels keep their logits, whatever was added."""

from collections.abc import Hashable, Sequence

import numpy as np

from cfie_jax.batching.label_names import part_vectors
from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.model import geometry
from cfie_jax.model.weights import LINK_NAMES, NAMES, Weights

NEW = -1
"""In an array of old positions: an entry that the old vocabulary lacks."""
HANDICAP = 2.0
"""In each head, a new label's logit starts this far below that of O, which its mentions have been until now. Where O is
never chosen, it starts as far below the mean of the old labels'."""


def carried(weights: Weights, old: Vocabulary, new: Vocabulary, config: ModelConfig, names: Weights) -> Weights:
    """Returns one member's weights for the vocabulary `new`. `names` has that one's NAMES and LINK_NAMES, if any.

    A new word, character or feature starts as an unknown one was read.
    """
    weights = {name: np.asarray(weight) for name, weight in weights.items()}
    result = weights | names
    tables = {"edge/deprels": "deprels"}
    tables |= {f"{part}features/pos": "pos" for part in ("", "inputs/")}
    tables |= {f"{part}features/ner": "entity_tags" for part in ("", "inputs/")}
    for name in tables.keys() & weights.keys():
        result[name] = _taken(weights[name], _positions(getattr(old, tables[name]), getattr(new, tables[name])))
    if (name := "inputs/tuned") in weights:  # A hash finds the same vector in a table that is repeated.
        shared = 1 + len(old.words) + np.arange(new.shared_rows) % max(1, old.shared_rows)
        rows = shared if old.shared_rows else np.full(new.shared_rows, NEW)
        result[name] = _taken(weights[name], np.append(_positions(old.words, new.words), rows))
    if (name := "inputs/chars/embedding") in weights:  # Row 0 ends a word, and row 1 is for unknown characters.
        result[name] = weights[name][np.append(0, 1 + np.maximum(_positions(old.chars, new.chars), 0))]

    deprels = np.maximum(_positions(old.deprels, new.deprels), 0)
    one_hots = {"spans/dense/kernel": (1, 0), "links/dense/kernel": (2, geometry.GAPS + geometry.PATHS)}
    for name in one_hots.keys() & weights.keys():
        (blocks, rows_after), size = one_hots[name], 1 + len(old.deprels)
        end = len(weights[name]) - rows_after
        before, *by_deprel, after = np.split(weights[name], range(end - blocks * size, end + 1, size))
        result[name] = np.concatenate([before, *(block[deprels] for block in by_deprel), after])

    tags = old.tags(config.scheme), new.tags(config.scheme)
    for head in (*(f"heads/{name}" for name in config.heads), *["gate"] * (config.fusion == "gated")):
        result |= _head(weights, head, *tags, weights.get(NAMES), names.get(NAMES), config)
    if old.links:
        link_tags = old.of_links().tags(config.scheme), new.of_links().tags(config.scheme)
        result |= _head(weights, "links/head", *link_tags, weights.get(LINK_NAMES), names.get(LINK_NAMES), config)
    if config.crf:
        positions = _tag_positions(*tags)
        result |= {name: _taken(weights[name], positions) for name in ("crf/start", "crf/end")}
        result["crf/transitions"] = _taken(_taken(weights["crf/transitions"], positions).T, positions).T
    return {name: weight.astype(weights[name].dtype) for name, weight in result.items()}


def _head(
    weights: Weights,
    head: str,
    old: TagSet,
    new: TagSet,
    old_names: np.ndarray | None,
    new_names: np.ndarray | None,
    config: ModelConfig,
) -> Weights:
    """Returns a classifier's weights. A new label changes every name's vector, and the kernel makes up for that."""
    positions = _tag_positions(old, new)
    kept = positions != NEW

    def columns(weight: np.ndarray, handicap: float = 0) -> np.ndarray:
        like = weight[..., 1:].mean(-1, keepdims=True) if old.scheme == "closed" else weight[..., :1]
        return np.where(kept, weight[..., positions], like - handicap)

    result = {"kernel": columns(weights[f"{head}/kernel"]), "bias": columns(weights[f"{head}/bias"], HANDICAP)}
    projection = weights.get(f"{head}/projection")
    if projection is not None and old_names is not None and new_names is not None:
        words = old_names.shape[1] - (part_vectors(old).shape[1] if config.label_parts else 0)
        before, after = old_names[positions[kept]].T, new_names[kept].T
        moved = projection
        if config.label_parts and list(old.labels) != list(new.labels):  # The parts' columns are others now.
            by_part = projection[:, words:] @ before[words:] @ np.linalg.pinv(after[words:].astype(float), 1e-8)
            moved = np.hstack([projection[:, :words], by_part])
        result["kernel"][:, kept] += projection @ before - moved @ after
        result["projection"] = moved
    return {f"{head}/{name}": weight for name, weight in result.items()}


def _positions(old: Sequence[Hashable], new: Sequence[Hashable]) -> np.ndarray:
    """Returns the old position of each new entry, where both count from 1 and 0 stays 0."""
    numbers = {value: number for number, value in enumerate(old, 1)}
    return np.array([0, *(numbers.get(value, NEW) for value in new)])


def _tag_positions(old: TagSet, new: TagSet) -> np.ndarray:
    before, after = ([(label, part) for label in each.labels for part in range(each.width)] for each in (old, new))
    return _positions(before, after)


def _taken(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Returns the table's rows at these positions, and zeros for NEW."""
    return np.concatenate([table, np.zeros_like(table[:1])])[positions]
