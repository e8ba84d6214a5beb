"""A config's steps, compiled for devices that need not be present, and what each would cost there."""

import dataclasses
import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.sharding import Mesh

from benchmarks.common.measuring import held_bytes
from cfie_jax.batching.batches import into_rows, shape_for
from cfie_jax.batching.schedule import Schedule
from cfie_jax.config.schema import Config
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.devices.hardware import CPU, options_for
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.devices.programs import Program, platform_of
from cfie_jax.devices.staging import Feed
from cfie_jax.effects import RULES, Rule
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.experiment.fitting import untrained_model
from cfie_jax.experiment.parser_run import learnt_parser_config
from cfie_jax.experiment.preparation import Corpus, parser_path, prepare
from cfie_jax.experiment.stages import may_tune_encoder
from cfie_jax.experiment.unfreezing import unfrozen
from cfie_jax.inference.decoding.on_device import Capacity, DecodingPrograms
from cfie_jax.inference.engine import Engine
from cfie_jax.inference.prediction_step import Rows
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.record_parser import RecordParser, open_parser
from cfie_jax.inference.runner import Runner
from cfie_jax.inference.span_step import SpanRunner
from cfie_jax.model.members import join_members
from cfie_jax.model.trained import Model
from cfie_jax.support.messages import CfieError
from cfie_jax.training.trainer import Trainer
from tools.estimates.kernels import estimate
from tools.estimates.targets import Chip

_COLLECTIVE = re.compile(
    r"= (.*?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute|collective-broadcast)(?:-start)?\("
)


def step_costs(config: Config, devices: Sequence[Any], chip: Chip, only: Collection[str] = ()) -> dict[str, Any]:
    """Returns the figures of each step, or of `only` those, for one chip."""
    steps = {}
    for name, (rows, width), step, arguments in steps_of(config, make_mesh(devices)):
        if only and name not in only:
            continue
        traced = step.trace(*arguments)
        try:
            compiled = traced.lower().compile()
        except RuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise CfieError(
                f"The {name} step does not fit a chip. Try a smaller batch, train.accumulate or model.bert_remat."
            ) from error
        flops, held, moved = matrix_flops(traced.jaxpr.jaxpr), held_bytes(compiled), collectives(compiled)
        seconds = max(flops / chip.flops, 2 * held / chip.bandwidth)
        figures = {"rows": rows, "width": width, "memory_bytes": held, "memory_share": held / chip.memory}
        if devices[0].platform == "gpu":
            kernels = estimate(compiled.as_text())
            seconds, figures = kernels["seconds"], figures | {"kernels": kernels["kernels"], "bytes": kernels["bytes"]}
        seconds += sum(each["bytes"] for each in moved.values()) / chip.link
        steps[name] = figures | {"matrix_flops": flops, "collectives": moved, "estimated_seconds": seconds}
    return steps


def steps_of(config: Config, mesh: Mesh) -> Iterator[tuple[str, tuple[int, int], Program, tuple]]:
    """Yields a run's steps for its widest bucket, and prediction's largest, each with its name, rows and width."""
    config = dataclasses.replace(config, hardware="cpu" if config.hardware == "cpu" else "accelerator")
    corpus, options = prepare(load_splits(config), config), options_for(config.hardware, platform_of(mesh))
    corpus = _with_parser(corpus, config)
    predictor = Predictor(untrained_model(corpus, config), make_mesh(jax.devices()[:1]), CPU)  # For a frozen encoder.
    model, train, architecture = (
        predictor.model,
        config.train,
        dataclasses.replace(predictor.architecture, hardware=options),
    )
    sentences, tags = predictor.training_set(corpus.splits["train"])
    sentences = sentences.without_unused_pieces()
    schedule = Schedule(sentences, tags, model.widths, train, config.seed, mesh.size)
    trainer, widest = Trainer(architecture, [schedule], train, mesh), schedule.widest_step()
    (rows,), shape = trainer.planned(widest)
    title = "frozen training" if may_tune_encoder(config) else "training"
    yield title, (len(rows), shape.width), trainer.update, trainer.abstract_arguments(widest)
    if may_tune_encoder(config):
        yield from steps_of(unfrozen(config), mesh)
        return

    if config.task == "parser":
        yield from _prediction_steps(model, 1, make_mesh([mesh.devices.flat[0]]))
        return

    is_plain = config.mask.scope == "none" or (config.model.bert_frozen and config.mask.site == "input")
    name, rule = ("plain inference", Rule("plain")) if is_plain else ("counterfactual inference", Rule("cfie"))
    kind = SpanRunner if model.vocabulary.shapes else Runner
    runner = kind(architecture, config.mask, model.widths, train.eval_batch_size, mesh)
    count = runner.most_rows(shape.width) * mesh.size
    batches = into_rows(np.resize(rows[rows >= 0], count), count, mesh.size)
    planned = (batches[0], shape_for(sentences, batches, schedule.rows(widest)[0], mesh.size))
    size, feed = (count, planned[1].width), Feed(sentences, mesh, options)
    yield name, size, runner.step(RULES[rule.name].reads), runner.abstract_arguments(feed, planned)

    if not model.vocabulary.shapes:
        programs = DecodingPrograms(model.tags, model.vocabulary.log_prior(model.tags), mesh, options.unroll)
        capacity, step = programs.for_capacity(Capacity.of([rule], 1))
        yield (
            "decoding",
            size,
            step,
            programs.abstract_arguments(capacity, count, 1 if model.vocabulary.pairing else size[1]),
        )

    folds = Folds.of(corpus.splits["train"], config)
    yield from _prediction_steps(model, folds.members if folds else 1, make_mesh([mesh.devices.flat[0]]))


def _with_parser(corpus: Corpus, config: Config) -> Corpus:
    """Returns the corpus with the parser that its model would carry. A learnt one is left untrained."""
    if not config.data.has_own_parser or not corpus.needs:
        return corpus
    if not parser_path(config):
        parser = untrained_model(corpus, learnt_parser_config(config, corpus.vectors is not None))
        return dataclasses.replace(corpus, parser=RecordParser(dataclasses.replace(parser, weights=_zeros(parser))))
    trained = RecordParser(open_parser(config, "data.trees", "heads"))
    return dataclasses.replace(corpus, parser=trained, splits={"train": trained(corpus.splits["train"])})


def _zeros(model: Model) -> dict[str, np.ndarray]:
    return {name: np.zeros(like.shape, like.dtype) for name, like in model.architecture().shapes().items()}


def _prediction_steps(model: Model, members: int, chip: Mesh) -> Iterator[tuple[str, tuple[int, int], Program, tuple]]:
    """Yields the largest steps of `Extractor.pipe` under the default rule, for one chip."""
    weights = _zeros(model)
    engine = Engine(dataclasses.replace(model, weights=join_members([weights] * members)), make_mesh(jax.devices()[:1]))
    calls = list(engine.calls(Rule("plain" if model.vocabulary.parses else model.task.default_rule), 1))

    def size_of(batch: Any) -> tuple[int, int]:
        return (len(batch.ranges), batch.width) if isinstance(batch, Rows) else (batch.shape[0], batch.shape[-1])

    for name, title in (("encode", "encoding"), ("predict", "prediction")):
        if own := [(size_of(arguments[-1]), step, arguments) for step, arguments in calls if step.name == name]:
            size, step, arguments = max(own, key=lambda call: math.prod(call[0]))
            yield title, size, step.on(chip), arguments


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
