"""A model as plain JAX sees it: a structure, and a flat dictionary of arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
from flax import nnx

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config import ModelConfig
from cfie_jax.model.scm import SCM

Weights = dict[str, Any]
"""Arrays by name, such as `edge/dense/kernel`. Checkpoints and model folders store them under these names."""


@dataclass(frozen=True, eq=False)
class Architecture:
    """The model is split once, and put together again only while a step is traced."""

    config: ModelConfig
    vocabulary: Vocabulary
    vector_size: int

    def initialise(self, seed: int) -> Weights:
        return jax.jit(lambda key: _named(nnx.state(self._build(key))))(jax.random.key(seed))

    def shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        return _named(self._abstract[1])

    def bind(self, weights: Weights) -> SCM:
        graph, state = self._abstract
        return nnx.merge(graph, jax.tree.map_with_path(lambda path, _: weights[_name(path)], state))

    def _build(self, key: jax.Array) -> SCM:
        return SCM(self.config, self.vocabulary, self.vector_size, nnx.Rngs(key))

    @cached_property
    def _abstract(self) -> tuple[Any, Any]:
        return jax.eval_shape(lambda: nnx.split(self._build(jax.random.key(0))))


def _name(path: tuple) -> str:
    return "/".join(str(part.key) for part in path if isinstance(part, jax.tree_util.DictKey))


def _named(state: Any) -> Weights:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
