"""A vector for each label, from the words of its name and of its description."""

import json
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.corpus.text import read_text
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.support.files import input_path
from cfie_jax.support.messages import CfieError, some, warn

NAME_NORM = 2
"""The norm of a name's vector: how strongly an untrained head follows the names. Chosen on the MAVEN subset's dev."""

_FUNCTION_WORDS = "a an and as at by for from in into is of on or that the to with".split()  # noqa: SIM905


def label_features(
    vocabulary: Vocabulary, model: ModelConfig, vectors: Vectors | None, descriptions: Mapping[str, str]
) -> list[np.ndarray]:
    """Returns what the heads read of their labels' names, if anything: [tags, size], and then the same for links."""
    tag_sets = [
        each.tags(model.scheme) for each in (vocabulary, *([vocabulary.of_links()] if vocabulary.links else ()))
    ]
    if unknown := sorted(descriptions.keys() - {label for tags in tag_sets for label in tags.labels}):
        warn(f"data.descriptions has label(s) that the training data has not: {some(unknown)}.")
    features = []
    for tags in tag_sets:
        parts = [name_vectors(tags, vectors, descriptions)] if vectors and model.label_names else []
        parts += [part_vectors(tags)] if model.label_parts else []
        features += [np.hstack(parts)] if parts else []
    return features


def name_vectors(tags: TagSet, vectors: Vectors, descriptions: Mapping[str, str]) -> np.ndarray:
    """Returns [tags, size]: each label's centred and normalised vector. O and names of unknown words get zeros."""
    sums = [_text_vector(label, vectors) + _text_vector(descriptions.get(label, ""), vectors) for label in tags.labels]
    by_label = _unit(np.stack(sums))
    known = by_label.any(1, keepdims=True)
    if known.sum() > 1:
        by_label = _unit((by_label - by_label.sum(0) / known.sum()) * known)
    return np.pad(np.repeat(NAME_NORM * by_label, tags.width, axis=0), ((1, 0), (0, 0))).astype(np.float32)


def part_vectors(tags: TagSet) -> np.ndarray:
    """Returns [tags, parts]: indicators of a tag's prefix, its label, and each part of the name that labels share.

    So `toloc.city_name` learns from `toloc.state_name` and from `fromloc.city_name`.
    """
    parts = [set(re.split("[.:/-]", label)) for label in tags.labels]
    shared = sorted(part for part, count in Counter(part for name in parts for part in name).items() if count > 1)
    by_label = np.hstack([np.eye(len(parts)), [[part in name for part in shared] for name in parts]])
    by_tag = np.hstack([np.repeat(by_label, tags.width, axis=0), np.tile(np.eye(tags.width), (len(parts), 1))])
    return np.pad(by_tag, ((1, 0), (0, 0))).astype(np.float32)


def read_descriptions(path: str | None) -> dict[str, str]:
    """Reads a JSON object from labels to their descriptions. Without a path there are none."""
    try:
        descriptions = json.loads(read_text(input_path(path))) if path else {}
    except ValueError as error:
        raise CfieError(f"{path} is not valid JSON ({error}).") from error
    if not isinstance(descriptions, dict) or not all(isinstance(text, str) for text in descriptions.values()):
        raise CfieError(f'{path} must be one JSON object from labels to texts: {{"PER": "a person"}}.')
    return descriptions


def _text_vector(text: str, vectors: Vectors) -> np.ndarray:
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return _unit(_unit(vectors.lookup([word for word in words if word not in _FUNCTION_WORDS] or words)).sum(0))


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-6)
