"""What a field of the config carries, and how a value for it is parsed and checked."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import pydantic

from cfie_jax.support.messages import CfieError, suggest

if TYPE_CHECKING:
    from cfie_jax.config.schema import Config

_STRICT = pydantic.ConfigDict(strict=True, allow_inf_nan=False)
_EXPECTED = {
    "int_type": "be a whole number",
    "float_type": "be a finite number",
    "finite_number": "be a finite number",
    "bool_type": "be true or false",
    "string_type": "be text",
    "tuple_type": "be a list",
    "greater_than": "be above {gt:g}",
    "greater_than_equal": "be {ge:g} or more",
    "less_than": "be below {lt:.0f}",
    "less_than_equal": "be at most {le:g}",
    "value_error": "{error}",
}
"""For each of pydantic's error types, what follows "KEY must" in our message."""


class Condition(NamedTuple):
    """A test of the whole config, with the words that name it after "needs" or "matters only with"."""

    words: str
    holds: Callable[["Config"], object]


def must(expected: str, holds: Callable[[Any], object]) -> pydantic.AfterValidator:
    """Returns an annotation that refuses a value with "KEY must <expected>" unless `holds(value)`."""

    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(expected)
        return value

    return pydantic.AfterValidator(check)


Item = TypeVar("Item")
Distinct = Annotated[tuple[Item, ...], must("list each item once", lambda items: len(set(items)) == len(items))]
Share = Annotated[float, pydantic.Field(ge=0, lt=1)]
Folds = Annotated[int, must("be 0, or from 2 to 20", lambda folds: folds == 0 or 2 <= folds <= 20)]


def setting(default: Any, help: str, *matters_with: Condition, **options: Any) -> Any:
    """Declares a field of a config section. `Setting` describes the arguments and the options."""
    return dataclasses.field(default=default, metadata={"help": help, "matters_with": matters_with, **options})


@dataclasses.dataclass(frozen=True)
class Setting:
    """All that is declared about one key."""

    key: str
    type: Any
    constrained_type: Any
    """The type with its range, which pydantic checks."""
    default: Any
    help: str
    """The key's line in docs/config.md."""
    matters_with: Sequence[Condition]
    """Unless all of these hold, the key changes nothing, and an override of it is refused."""
    requires: Sequence[Condition] = ()
    """Unless all of these hold, any value but the default is refused."""
    choices_require: Mapping[str, Sequence[Condition]] = dataclasses.field(default_factory=dict)
    """The same for single choices."""
    may_change: bool = False
    """Whether a run may go on in its workdir with another value."""

    @property
    def choices(self) -> tuple[str, ...]:
        """The words that the value, or each of its items, is chosen from. Empty if it is free."""
        item_type = get_args(self.type)[0] if get_origin(self.type) is tuple else self.type
        return get_args(item_type) if get_origin(item_type) is Literal else ()

    @functools.cached_property
    def _adapter(self) -> pydantic.TypeAdapter:
        return pydantic.TypeAdapter(self.constrained_type, config=_STRICT)

    def validate(self, value: Any) -> Any:
        """Returns the value as the field's type, or raises CfieError if its type or range is wrong."""
        is_list = isinstance(value, list) and get_origin(self.type) is tuple
        for item in value if isinstance(value, list | tuple) else [value]:
            # Even in strict mode, pydantic would convert NumPy scalars and decimals.
            if type(item).__module__ != "builtins" and not (isinstance(item, float) or self.choices):
                raise CfieError(f"{self.key} takes plain Python values, not the {type(item).__name__} {item!r}.")
        try:
            return self._adapter.validate_python(tuple(value) if is_list else value)
        except pydantic.ValidationError as errors:
            error = errors.errors()[0]
        given = error["input"]
        if error["type"] not in _EXPECTED:
            hint = suggest(str(given), self.choices) if self.choices else f"{error['msg']}."
            raise CfieError(f"{self.key} cannot be {given!r}. {hint}")
        raise CfieError(f"{self.key} must {_EXPECTED[error['type']].format(**error.get('ctx', {}))}, not {given!r}.")

    def check_requirements(self, config: "Config") -> None:
        """Raises CfieError if the config lacks something that its value for this key requires."""
        value = attrgetter(self.key)(config)
        items = value if isinstance(value, tuple) else (value,)
        if value != self.default and (missing := first_unmet(self.requires, config)):
            shown = str(value).lower() if isinstance(value, bool) else ",".join(map(str, items))
            raise CfieError(f"{self.key}={shown} needs {missing}.")
        unmet = {choice: first_unmet(self.choices_require.get(choice, ()), config) for choice in self.choices}
        for item in filter(unmet.get, items):
            possible = ", ".join(choice for choice, missing in unmet.items() if not missing)
            raise CfieError(f"{self.key}={item} needs {unmet[item]}. Otherwise choose from: {possible}.")


def first_unmet(conditions: Sequence[Condition], config: "Config") -> str | None:
    """Returns the words of the first condition that does not hold, or None if all do."""
    return next((condition.words for condition in conditions if not condition.holds(config)), None)


def settings_of(section: Any, prefix: str = "") -> Iterator[Setting]:
    """Yields the settings of a dataclass and of the sections nested in it."""
    types = get_type_hints(section)
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from settings_of(field.type, f"{prefix}{field.name}.")
        else:
            yield Setting(prefix + field.name, types[field.name], field.type, field.default, **field.metadata)


def parse_flag(text: str, kind: Any) -> Any:
    """Returns a flag's text as the type `kind`. What does not parse stays text, for `validate` to refuse."""
    inner = get_args(kind)
    if type(None) in inner:
        is_none = text in ("", "None") or (text == "none" and inner[0] is not str)
        return None if is_none else parse_flag(text, inner[0])
    if get_origin(kind) is tuple:
        items = (item.strip(" '\"") for item in text.strip("()[] ").split(","))
        return tuple(parse_flag(item, inner[0]) for item in items if item)
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    with contextlib.suppress(ValueError):
        return kind(text) if kind in (int, float) else text
    return text
