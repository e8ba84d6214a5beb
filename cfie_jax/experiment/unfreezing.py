"""`train.tune_encoder`: whether a model that was trained on a frozen encoder goes on with it unfrozen, and how."""

import dataclasses
from collections.abc import Sequence

import joblib
import psutil

from cfie_jax.batching.schedule import passes_per_epoch
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record
from cfie_jax.devices.hardware import options_for
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.devices.programs import platform_of
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.support.messages import inform
from cfie_jax.tasks.protocol import Task

MOST_CPU_MINUTES = 60
_CORE_FLOPS = {True: 1.5e11, False: 4e10}
"""What a core sustains on real word pieces, with and without bf16 instructions. Padding and the optimiser count."""
_DEV_COST = 0.5
"""What scoring and tuning on a word of dev cost, beside training on one."""
_MOST_USEFUL_CORES = 16
_BYTES_A_WEIGHT = 80
"""A run's peak memory, with the optimiser's state, its copy for a checkpoint and the activations."""
_HEAD_RATE = 1 / 3
"""The other weights are already trained, so they go on at this share of their rate."""


def unfrozen(config: Config) -> Config:
    """Returns the settings of the stage that tunes the encoder."""
    train = config.train
    return dataclasses.replace(
        config,
        model=dataclasses.replace(config.model, bert_frozen=False),
        train=dataclasses.replace(
            train,
            tune_encoder="never",
            epochs=train.encoder_epochs,
            batch_size=max(1, train.batch_size // 2),
            learning_rate=_HEAD_RATE * train.learning_rate,
            weight_decay=0.01,
            clip=1.0,
            cross_fit=0,
        ),
    )


def cpu_minutes(pieces: int, encoder: Pretrained, config: Config, in_bf16: bool, cores: int) -> float:
    """Returns about how long a CPU takes to tune the encoder on so many word pieces, at 6 operations a weight."""
    speed = _CORE_FLOPS[in_bf16] * min(cores, _MOST_USEFUL_CORES) ** 0.8
    return 6 * _layer_weights(encoder, config) * pieces * config.train.encoder_epochs / speed / 60


def _layer_weights(encoder: Pretrained, config: Config) -> int:
    spec = encoder.spec
    return max(spec.layer_numbers(config.model.bert_layers)) * spec.size * (4 * spec.size + 2 * spec.inner_size)


def tunes_encoder(task: Task, train: Sequence[Record], dev: Sequence[Record], more: float = 0) -> bool:
    """Decides for `auto`, and says what it chose. `more` is the share of further records that training will have."""
    config, platform = task.config, platform_of(make_mesh())
    assert task.encoder is not None
    if platform != "cpu":
        inform("Training on the frozen encoder first, and then tuning it, which takes seconds to minutes here.")
        return True
    sizes, cores = task.training_sizes(train) + 2, joblib.cpu_count()
    passes = (1 + more) * passes_per_epoch(round((1 + more) * len(sizes)), unfrozen(config).train)
    train_words, dev_words = (sum(len(each.tokens) for each in split) for split in (train, dev))
    pieces = round(sizes.sum() * (passes + _DEV_COST * dev_words / train_words))
    minutes = cpu_minutes(pieces, task.encoder, config, options_for("cpu", platform).half_bert(config.model), cores)
    takes = f"about {max(1, round(minutes)):,} minute(s) on {cores} core(s)"
    needed = _BYTES_A_WEIGHT * (
        _layer_weights(task.encoder, config) + task.encoder.spec.pieces * task.encoder.spec.size
    )
    fits = needed <= psutil.virtual_memory().total
    takes += "" if fits else f" and {needed / 1e9:.0f} GB of memory, more than this machine has"
    if config.train.tune_encoder == "always" or (fits and minutes <= MOST_CPU_MINUTES):
        inform(
            f"Training on the frozen encoder first, and then tuning it, which takes {takes}. "
            "The variant frozen skips that."
        )
        return True
    inform(f"The encoder stays frozen, since tuning it would take {takes}. To tune it, set train.tune_encoder=always.")
    return False
