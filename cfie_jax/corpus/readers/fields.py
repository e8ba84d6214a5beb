"""Typed access to the fields of a JSON object, with errors that say where the object stands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cfie_jax.support.messages import CfieError

_KINDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "an object",
    list: "a list",
}


@dataclass(frozen=True)
class Fields:
    """An object or a table's row. `where` is its file and place, and `number` its id if it has no other."""

    values: dict[str, Any]
    where: str
    number: int = 0

    @property
    def id(self) -> str:
        return self.name("id") or str(self.number)

    def error(self, problem: str) -> CfieError:
        return CfieError(f"{self.where}: {problem}")

    @property
    def place(self) -> str:
        """Its line or its record, without the file."""
        return self.where.rpartition(", ")[2]

    def first(self, *keys: str) -> str:
        """Returns the first of these keys that it has, or else the first of all."""
        return next((key for key in keys if self.has(key)), keys[0])

    def key_of(self, keys: Iterable[str], kind: type) -> str | None:
        """Returns the first of these keys whose value is of this kind."""
        return next((key for key in keys if isinstance(self.values.get(key), kind)), None)

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def get(self, key: str, kind: type) -> Any:
        if not self.has(key):
            raise self.error(f'"{key}" is missing.')
        return self._checked(f'"{key}"', self.values[key], kind)

    def optional(self, key: str, kind: type) -> Any:
        return self.get(key, kind) if self.has(key) else None

    def name(self, key: str) -> str | None:
        """Returns an identifier, which files give as text or as a number."""
        return str(self.values[key]) if self.has(key) else None

    def label(self, key: str, default: str | None = None) -> str:
        label = default if default and not self.has(key) else self.get(key, str).strip()
        if not label:
            raise self.error(f'"{key}" is empty.')
        return label

    def items(self, key: str, kind: type, length: int | None = None) -> list[Any]:
        items = self.values.get(key)
        if not isinstance(items, list):
            raise self.error(f'"{key}" must be a list.' if self.has(key) else f'"{key}" is missing.')
        if length is not None and len(items) != length:
            raise self.error(f'"{key}" has {len(items)} items, where {length} are needed.')
        return [item if type(item) is kind else self._checked(f'each of "{key}"', item, kind) for item in items]

    def optional_items(self, key: str, kind: type, length: int | None = None) -> list[Any] | None:
        """As `items`, but returns None if the key is absent."""
        return self.items(key, kind, length) if self.has(key) else None

    def objects(self, key: str) -> list["Fields"]:
        """Returns the objects of a list, or none if the key is absent."""
        return [Fields(item, self.where) for item in self.optional_items(key, dict) or ()]

    def inner(self, key: str) -> "Fields":
        return Fields(self.get(key, dict), self.where)

    def exclusive_range(self, start: int, end: int, length: int, unit: str = "tokens") -> tuple[int, int]:
        if not 0 <= start < end <= length:
            raise self.error(
                f"the span [{start}, {end}) is empty or lies outside the {length} {unit}. "
                "Positions count from 0 and ends are exclusive."
            )
        return start, end

    def inclusive_range(self, first: int, last: int, length: int) -> tuple[int, int]:
        """Returns the range, with an exclusive end, from token `first` to token `last`."""
        if not 0 <= first <= last < length:
            raise self.error(
                f"the span from token {first} to {last} is empty or lies outside its {length} tokens. "
                "Positions count from 0 and ends are inclusive."
            )
        return first, last + 1

    def check_arguments(self, places: list[int], spans: int) -> tuple[int, ...]:
        if len(places) not in (2, 3) or not all(0 <= place < spans for place in places):
            raise self.error(f"a relation needs two or three of the {spans} spans, counted from 0, not {places[:9]}.")
        return tuple(places)

    def _checked(self, what: str, value: Any, kind: type) -> Any:
        if type(value) is kind or (kind is float and type(value) is int):
            return value
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        if kind is int and type(value) is str and re.fullmatch(r"\s*-?\d{1,9}(\.0+)?\s*", value):
            return int(float(value))
        raise self.error(f"{what} must be {_KINDS[kind]}, not {str(value)[:40]!r}.")
