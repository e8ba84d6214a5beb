"""What a step would cost on devices that need not be present: compiling it for them, and reading the result."""

import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cfie_jax.batching.batches import into_rows, make_batch, shape_for
from cfie_jax.batching.schedule import Schedule
from cfie_jax.causal.inference import Runner
from cfie_jax.config import Config
from cfie_jax.effects import READS
from cfie_jax.fitting import untrained_model
from cfie_jax.mesh import COPIED, SPLIT, make_mesh
from cfie_jax.preparation import Corpus
from cfie_jax.tagger import Tagger
from cfie_jax.training.step import TrainState, make_optimiser, make_update

_COLLECTIVE = re.compile(
    r"= (.*?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute|collective-broadcast)(?:-start)?\("
)


def traced_steps(corpus: Corpus, config: Config, mesh: Mesh) -> Iterator[tuple[str, tuple[int, int], Any]]:
    """The real training and inference steps for the widest bucket, each with its name and its rows and width."""
    tagger = Tagger(untrained_model(corpus, config), make_mesh())
    sentences, tags = tagger.training_set(corpus.splits["train"])
    sentences, train = sentences.leanest(), config.train
    schedule = Schedule(sentences, tags, tagger.model.widths, train, config.seed, mesh.size)

    def abstract(tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(mesh, spec)
        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree)

    weights, optimiser = tagger.architecture.shapes(), make_optimiser(train, schedule.steps_per_epoch)
    count: Any = jax.ShapeDtypeStruct((), np.int32)
    state = TrainState(count, weights, jax.eval_shape(optimiser.init, weights))
    widest = schedule.widest_step()
    batch, gold = schedule.batch(widest)
    copied = abstract((state, np.uint32(0), sentences.lexicon.vectors), COPIED)
    update = make_update(tagger.architecture, optimiser, train, mesh)
    yield "training", batch.tokens.shape, update.trace(*copied, *abstract((batch, gold), SPLIT))

    frozen_input = config.model.bert_frozen and config.mask.site == "input"
    name, rule = (
        ("plain inference", "plain")
        if config.mask.scope == "none" or frozen_input
        else ("counterfactual inference", "cfie")
    )
    width, rows = schedule.rows(widest)
    batches = into_rows(np.resize(rows[rows >= 0], train.eval_batch_size), train.eval_batch_size, mesh.size)
    batch = make_batch(sentences, batches[0], shape_for(sentences, batches, width, mesh.size))
    step = Runner(tagger.architecture, config.mask, [width], train.eval_batch_size, mesh).step(READS[rule])
    yield name, batch.tokens.shape, step.trace(copied[0].weights, copied[2], abstract(batch, SPLIT))


def matrix_flops(jaxpr: Jaxpr) -> int:
    """One device's FLOPs in matrix products. A scan counts for each turn, and a loop of unknown length once.

    XLA's own figure counts a scan once, which would leave out most of an LSTM or a BERT.
    """
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            shapes = [getattr(each[0].aval, "shape", ()) for each in (equation.invars, equation.outvars)]
            summed = (shapes[0][axis] for axis in equation.params["dimension_numbers"][0][0])
            total += 2 * math.prod(summed) * math.prod(shapes[1])
        inner = [matrix_flops(each) for each in jaxprs_in_params(equation.params)]
        if inner:
            total += max(inner) if equation.primitive.name == "cond" else equation.params.get("length", 1) * sum(inner)
    return total


def collectives(compiled: Any) -> dict[str, dict[str, int]]:
    """For each kind of collective in a compiled program, how many there are and the bytes of their results."""
    found: dict[str, dict[str, int]] = {}
    for shapes, kind in _COLLECTIVE.findall(compiled.as_text()):
        own = found.setdefault(kind, {"count": 0, "bytes": 0})
        own["count"] += 1
        for bits, sizes in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shapes):
            own["bytes"] += int(bits or 8) // 8 * math.prod(int(size) for size in sizes.split(",") if size)
    return found


def held_bytes(compiled: Any) -> int:
    """One device's arguments, outputs and scratch space."""
    use = compiled.memory_analysis()
    return use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes - use.alias_size_in_bytes
