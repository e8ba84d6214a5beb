"""Config files: finding one, applying its variants, and then the overrides.

A config file is Python. It defines `get_config()`, which returns a ConfigDict. It has its task's standard variants,
those of the config that it starts from, and those in its own `VARIANTS`; the later ones win. `RECIPES` may list the
variants that exclude each other: the first applies unless one of them is named.
"""

import contextlib
import copy
import dataclasses
import os
import re
import runpy
import traceback
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeAlias, get_args

from ml_collections.config_dict import ConfigDict, FieldReference

from cfie_jax.config.fields import parse_flag
from cfie_jax.config.overrides import lacking, refuse_idle
from cfie_jax.config.relation_variants import RELATION_SYSTEMS, RELATIONS
from cfie_jax.config.schema import KEYS, MAY_CHANGE_ON_RESUME, Config, find_setting, flatten, freeze
from cfie_jax.config.variants import LINKING, PARSING, SYSTEMS, TAGGING, Variant
from cfie_jax.support.files import PathLike, absolute, digest, read_versioned
from cfie_jax.support.messages import CfieError, silence, suggest, warn
from cfie_jax.support.ownership import RUN_FORMAT

ConfigLike: TypeAlias = PathLike | ConfigDict | Config


@dataclasses.dataclass
class _Loaded:
    """A loaded config file."""

    config: ConfigDict
    variants: Mapping[str, Variant]
    """Those that it defines or inherits, without the standard ones."""
    applied: list[str]
    idle: list[str] = dataclasses.field(default_factory=list)
    """The keys that a user's file sets, and that matter neither to its own config nor to any of its own variants."""
    as_loaded: dict[str, Any] = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.as_loaded = flatten(self.config.to_dict())


@dataclasses.dataclass
class _RunningFile:
    """What a running config file shares with the `load_config` calls inside it."""

    pending: list[str]
    """The variants that will apply after it. A recipe among them replaces its base's default recipe."""
    bases: list[_Loaded] = dataclasses.field(default_factory=list)
    """The configs that it has loaded."""


_running: ContextVar[_RunningFile | None] = ContextVar("running_config_file", default=None)


def load_config(name: PathLike | None = None) -> ConfigDict:
    """Loads a config with its variants, for you to change and pass to `train`.

    Args:
        name: `FILE[:variant,...]`, where FILE is a Python file or a shipped config's name. The variants apply from
            left to right. A run's config.json gives that run's settings, and None the defaults.

    Returns:
        A locked ConfigDict: its values can be changed, but a misspelt key raises an error.

    Raises:
        CfieError: The file or a variant does not exist, or the file's own code fails.

    Example:
        >>> config = load_config("maven:subset,bilstm")
        >>> config.model.encoder
        'bilstm'
        >>> config.train.epochs = 3
    """
    caller = _running.get() or _RunningFile([])
    if name is None:
        caller.bases.append(_Loaded(_default_config(), {}, []))
        return caller.bases[-1].config
    path, variants = _locate(name)
    if path.suffix == ".json":
        caller.bases.append(_Loaded(_stored_config(path, variants), {}, []))
        return caller.bases[-1].config
    running = _RunningFile([*variants, *caller.pending])
    token = _running.set(running)
    try:
        caller.bases.append(_run_file(path, variants, running))
    except CfieError:
        raise
    except Exception as error:  # The file is the user's own code, so whatever it raises is theirs to mend.
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else path
        raise CfieError(f"{where}: {type(error).__name__}: {error}") from error
    finally:
        _running.reset(token)
    return caller.bases[-1].config


def _run_file(path: Path, variants: list[str], running: _RunningFile) -> _Loaded:
    """Runs a config file, and applies its default recipe and the named variants."""
    namespace = runpy.run_path(str(path))
    if "get_config" not in namespace:
        raise CfieError(f"{path} defines no get_config().")
    defined, recipes = namespace.get("VARIANTS", {}), list(namespace.get("RECIPES", ()))
    recipe = next((name for name in [*running.pending, *recipes] if name in recipes), None)
    default = [recipe] if recipes and recipe == recipes[0] and recipe not in variants else []
    running.pending = [name for name in [*default, *running.pending] if name not in defined]

    config = namespace["get_config"]()
    if not isinstance(config, ConfigDict):
        raise CfieError(f"get_config() in {path} must return a ConfigDict.")
    base = max(running.bases, key=lambda loaded: loaded.config is config, default=_Loaded(_default_config(), {}, []))
    idle = [] if path in shipped_configs().values() else _idle_keys(path, config, base, defined.values())
    systems = RELATION_SYSTEMS if config.get("task") == "re" else SYSTEMS
    known = {**standard_variants(config.get("task")), **base.variants, **defined}
    # A variant that the base has applied is not applied again, which would undo the file's changes.
    to_apply = [name for name in [*default, *variants] if name in defined or name not in base.applied]
    base_system = next((name for name in base.applied if name in systems), None)
    for name in to_apply:
        if name not in known:
            raise CfieError(f"{path.name} has no variant {name!r}. {suggest(name, known)}")
        if name == "frozen" and not {*base.applied, *to_apply[: to_apply.index(name)]} & {*systems, "light"}:
            known["best"](config)  # After no other system, it is the recipe with its encoder left frozen.
        elif base_system and name != "frozen" and name in (*systems, "light") and name not in defined:
            warn(f"{path.name} starts from the system {base_system}, so {name} is added to it and does not replace it.")
        known[name](config)
    return _Loaded(config, {**base.variants, **defined}, [*base.applied, *to_apply], idle)


def _idle_keys(path: Path, config: ConfigDict, base: _Loaded, variants: Iterable[Variant]) -> list[str]:
    """A key is the file's own if the file names it and has changed its value. Others come from what it calls."""
    named, values = set(re.findall(r"\w+", path.read_text("utf-8", "replace"))), flatten(config.to_dict())
    changed = [key for key in KEYS if key in values and values[key] != base.as_loaded.get(key)]
    keys = base.idle + [key for key in changed if key.rpartition(".")[2] in named and not key.startswith("compare.")]
    for variant in [lambda _: None, *variants] if keys else ():
        with contextlib.suppress(Exception):  # A fault in a variant is reported when that is used.
            variant(trial := copy.deepcopy(config))
            settings = freeze(trial.to_dict(), runnable=False)
            keys = [key for key in keys if lacking(key, settings)]
    return keys


def refuse_idle_in_file(name: ConfigLike, configs: Collection[Config]) -> None:
    """Raises CfieError if a user's config file sets a key that matters to nothing in it, and to none of the configs."""
    if isinstance(name, ConfigDict | Config) or _locate(name)[0] in shipped_configs().values():
        return
    token = _running.set(caller := _RunningFile([]))
    try:
        with silence():
            load_config(name)
    finally:
        _running.reset(token)
    try:
        refuse_idle(caller.bases[-1].idle, configs)
    except CfieError as error:
        raise CfieError(f"{_locate(name)[0]}: {error} For one system alone, set it in a variant.") from error


def standard_variants(task: str) -> Mapping[str, Variant]:
    return {"re": RELATIONS, "joint": LINKING, "events": LINKING, "parser": PARSING}.get(task, TAGGING)


def _stored_config(path: Path, variants: Sequence[str]) -> ConfigDict:
    """Returns the settings in a run's config.json, with which it resumes even if its recipe has since changed."""
    if variants:
        raise CfieError(f"{path} holds a run's settings, and has no variants.")
    stored = read_versioned(absolute(path), RUN_FORMAT)
    if not isinstance(stored.get("config"), dict):
        raise CfieError(f"{path} is not the config.json of a run.")
    config = _default_config()
    config.update_from_flattened_dict(flatten(dataclasses.asdict(freeze(stored["config"]))))
    config.train.finish = False  # It was an order for one command.
    return config


def _default_config() -> ConfigDict:
    config = ConfigDict(dataclasses.asdict(Config()))
    for key, setting in KEYS.items():
        if type(None) in get_args(setting.type):  # A reference takes None as well as its type.
            section, name = key.split(".")
            del config[section][name]
            config[section][name] = FieldReference(setting.default, get_args(setting.type)[0])
    return config.lock()


def shipped_configs() -> dict[str, Path]:
    """Returns the files of the configs that come with the package: inside it in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def resolve(config: ConfigLike, overrides: Mapping[str, str] | None = None, runnable: bool = True) -> Config:
    """Returns a config's checked settings, after overrides that are given as text under dotted keys."""
    if isinstance(config, Config):
        values = dataclasses.asdict(config)
    else:
        values = (config if isinstance(config, ConfigDict) else load_config(config)).to_dict()
    parsed = {key: parse_flag(text, find_setting(key).type) for key, text in (overrides or {}).items()}
    return freeze(flatten(values) | parsed, runnable)


def with_variants(name: PathLike, variants: Sequence[str]) -> str:
    """Returns a config's name with more variants after those that it has."""
    path, earlier = _locate(name)
    return f"{path}:{','.join([*earlier, *variants])}"


def default_workdir(name: PathLike, overrides: Mapping[str, str]) -> Path:
    """Returns `runs/NAME-VARIANTS`, with a short hash of any overrides, so that each command has its own folder."""
    path, variants = _locate(name)
    deciding = {key: value for key, value in overrides.items() if key not in MAY_CHANGE_ON_RESUME}
    parts = [path.stem, *variants, *([digest(deciding)[:6]] if deciding else [])]
    return Path("runs", "-".join(parts))


def _locate(name: PathLike) -> tuple[Path, list[str]]:
    """Returns the file and the variants that `FILE[:variant,...]` names."""
    folder, last = os.path.split(name)
    stem, _, listed = last.partition(":")
    variants = [variant.strip() for variant in listed.split(",") if variant.strip()]
    path, shipped = Path(folder, stem).expanduser(), shipped_configs()
    if path.is_file():
        return path, variants
    if folder in ("", "configs") and stem.removesuffix(".py") in shipped:
        return shipped[stem.removesuffix(".py")], variants
    raise CfieError(f"There is no config file {path}, and no such shipped config. {suggest(stem, shipped)}")
