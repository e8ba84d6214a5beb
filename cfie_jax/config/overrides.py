"""Refusing an override that would change nothing."""

import re
from collections.abc import Collection, Iterable

from cfie_jax.config.fields import first_unmet
from cfie_jax.config.schema import Config, find_setting
from cfie_jax.support.messages import CfieError

_OF_A_PARSER = re.compile(
    r"task|seed|hardware|score\.test"
    r"|data\.(dir|train|dev|test|augment|format|encoding|(dev|test)_share"
    r"|spacy_model|sentences|vectors|benchmark|\w+_domains)"
    r"|model\.(word_size|vector_scale|tune_words_from|char_\w+|encoder\w*|bidirectional"
    r"|bert\w*|recase|(word|input|hidden)_dropout)"
    r"|train\.(epochs|\w*batch_size|buckets|\w*learning_rate|word_rate_factor|\w*decay|schedule|\w+_steps"
    r"|clip|patience|keep|accumulate|profile|finish)"
)
"""The keys that can matter to the task `parser`."""


def lacking(key: str, config: Config) -> str | None:
    """Returns what the config lacks for the key to matter, or None if it matters."""
    if config.task == "parser" and not _OF_A_PARSER.fullmatch(key):
        return "a task other than parser"
    return first_unmet(find_setting(key).matters_with, config)


def refuse_idle(keys: Iterable[str], configs: Collection[Config]) -> None:
    """Raises CfieError if one of the overridden keys matters to none of the configs."""
    for key in keys:
        missing = [lacking(key, config) for config in configs]
        if all(missing):
            reason = f"it matters only with {missing[0]}" if missing else "every system replaces it"
            raise CfieError(f"Setting {key} would change nothing: {reason}. Leave it out, or change the system.")
