"""What a step would cost on devices that need not be present: compiling it for them, and reading the result."""

import dataclasses
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.sharding import Mesh

from cfie_jax.batching.batches import into_rows, shape_for
from cfie_jax.batching.schedule import Schedule
from cfie_jax.causal.runner import Runner
from cfie_jax.config.schema import Config
from cfie_jax.decoding.on_device import Capacity, DecodingPrograms
from cfie_jax.devices.hardware import CPU, Forms
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.devices.staging import Feed
from cfie_jax.effects import RULES, Rule
from cfie_jax.experiment.fitting import untrained_model
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.inference.predictor import Predictor
from cfie_jax.training.trainer import Trainer

_COLLECTIVE = re.compile(
    r"= (.*?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute|collective-broadcast)(?:-start)?\("
)


def traced_steps(
    corpus: Corpus, config: Config, mesh: Mesh, forms: Forms
) -> Iterator[tuple[str, tuple[int, int], Any]]:
    """The real training, inference and decoding steps for the widest bucket, each with its name, rows and width."""
    predictor = Predictor(untrained_model(corpus, config), make_mesh(), CPU)  # A frozen encoder runs here.
    model, train, architecture = predictor.model, config.train, dataclasses.replace(predictor.architecture, forms=forms)
    sentences, tags = predictor.training_set(corpus.splits["train"])
    sentences = sentences.without_unused_pieces()
    schedule = Schedule(sentences, tags, model.widths, train, config.seed, mesh.size)
    trainer, widest = Trainer(architecture, [schedule], train, mesh), schedule.widest_step()
    (rows,), shape = trainer.planned(widest)
    yield "training", (len(rows), shape.width), trainer.update.trace(*trainer.abstract_arguments(widest))

    frozen_input = config.model.bert_frozen and config.mask.site == "input"
    name, rule = (
        ("plain inference", Rule("plain"))
        if config.mask.scope == "none" or frozen_input
        else ("counterfactual inference", Rule("cfie"))
    )
    runner = Runner(architecture, config.mask, model.widths, train.eval_batch_size, mesh)
    count = runner.most_rows(shape.width) * mesh.size
    batches = into_rows(np.resize(rows[rows >= 0], count), count, mesh.size)
    planned = (batches[0], shape_for(sentences, batches, schedule.rows(widest)[0], mesh.size))
    size, feed = (len(batches[0]), planned[1].width), Feed(sentences, mesh, forms)
    yield name, size, runner.step(RULES[rule.name].reads).trace(*runner.abstract_arguments(feed, planned))

    programs = DecodingPrograms(model.tags, model.vocabulary.log_prior(model.tags), mesh, forms.unroll)
    capacity, step = programs.for_capacity(Capacity.of([rule], 1))
    yield (
        "decoding",
        size,
        step.trace(*programs.abstract_arguments(capacity, size[0], 1 if model.vocabulary.pairing else size[1])),
    )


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
