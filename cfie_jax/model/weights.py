"""A model as plain JAX sees it: a static structure, and a flat dictionary of weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
from flax import nnx

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import ModelConfig
from cfie_jax.devices.hardware import CPU, HardwareOptions
from cfie_jax.model.parser import Parser
from cfie_jax.model.scm import SCM
from cfie_jax.pretrained.encoders import BertSpec

Weights = dict[str, Any]
"""Arrays by name, such as `edge/dense/kernel`. Checkpoints and model folders store them under these names."""

BERT = "encoder/bert/"
"""The prefix of the names of a pretrained encoder's weights."""
NAMES, LINK_NAMES = "names", "links/names"
"""The names of the label-name vectors, which are stored as weights and never trained."""


@dataclass(frozen=True, eq=False)
class Architecture:
    """Everything about a model but its weights. `nnx.split` runs once, and `nnx.merge` only while a step is traced."""

    config: ModelConfig
    vocabulary: Vocabulary
    vector_size: int
    bert: BertSpec | None = None
    hardware: HardwareOptions = CPU
    bert_in_step: bool | None = None
    """Whether BERT runs in the step. Otherwise its states come with the batch. By default only a tuned one does."""

    def initialise(self, seed: jax.Array, preset: Weights) -> Weights:
        """Returns random weights, overridden by the `preset` ones. It is meant to run under jit."""
        return _flatten(nnx.state(self._build(jax.random.key(seed)))) | preset

    def shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        return _flatten(self._abstract[1])

    def bind(self, weights: Weights) -> SCM:
        return merge_weights(*self._abstract, weights)

    def bind_parser(self, weights: Weights) -> Parser:
        return merge_weights(*self._abstract, weights)

    def _build(self, key: jax.Array) -> SCM | Parser:
        runs_bert = self.config.tunes_bert if self.bert_in_step is None else self.bert_in_step
        kind = Parser if self.vocabulary.parses else SCM
        return kind(self.config, self.vocabulary, self.vector_size, self.bert, runs_bert, self.hardware, nnx.Rngs(key))

    @cached_property
    def _abstract(self) -> tuple[Any, Any]:
        return jax.eval_shape(lambda: nnx.split(self._build(jax.random.key(0))))


def merge_weights(graph: Any, state: Any, weights: Weights) -> Any:
    """Returns the module that `nnx.split` gave this graph and abstract state for, holding these weights."""
    return nnx.merge(graph, jax.tree.map_with_path(lambda path, _: weights[_weight_name(path)], state))


def _weight_name(path: tuple) -> str:
    return "/".join(str(part.key) for part in path if isinstance(part, jax.tree_util.DictKey))


def _flatten(state: Any) -> Weights:
    return {_weight_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
