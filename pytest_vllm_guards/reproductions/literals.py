"""Values as short Python expressions. Whatever their texts hold, they stay data."""

from __future__ import annotations

import dataclasses
import enum
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..checks.scenario import FUNCTIONS, Formula, Send
from ..targets.http import dialects
from .embedding import Embedding, NotPortable

_LONG = 8
_REPEATS = re.compile(r"(.{1,40}?)\1{19,}", re.DOTALL)


class Literals:
    """The classes and the rules that the values name go into `code`."""

    def __init__(self, code: Embedding) -> None:
        self._code = code
        self.variables: dict[Send, str] = {}
        """A `Send` is written once, and then named."""

    def of(self, value: Any) -> str:
        if isinstance(value, enum.Enum):
            return f"{self._code.of(type(value))}.{value.name}"
        if isinstance(value, str):
            return " + ".join(_pieces(value)) or "''"
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, int | float | bytes | range | None):
            return ascii(value)
        if isinstance(value, Send) and value in self.variables:
            return self.variables[value]
        if isinstance(value, dialects.Dialect):
            name = next(name for name, each in dialects.DIALECTS.items() if each == value)
            return self._code.add(dialects.__name__, name.upper())
        if isinstance(value, Formula) and value.name in FUNCTIONS:
            return self.call(FUNCTIONS[value.name], *value.arguments)
        if dataclasses.is_dataclass(value):
            return self.call(type(value), **_given(value))
        if isinstance(value, list):
            return " + ".join(self._runs(value)) or "[]"
        if hasattr(value, "_asdict"):
            return self.call(type(value), **value._asdict())
        if isinstance(value, tuple) and 1 < len(value) <= _LONG:
            return f"({', '.join(map(self.of, value))})"
        if isinstance(value, tuple | set | frozenset):
            return f"{type(value).__name__}({self.of(list(value))})"
        if isinstance(value, Mapping):
            return self._mapping(value)
        raise NotPortable(f"a {type(value).__name__} cannot be written down")

    def call(self, function: Any, *arguments: Any, **keywords: Any) -> str:
        named = (f"{name}={self.of(each)}" for name, each in keywords.items())
        return f"{self._code.of(function)}({', '.join([*map(self.of, arguments), *named])})"

    def _mapping(self, value: Mapping[Any, Any]) -> str:
        values = list(map(self.of, value.values()))
        numbered = all(type(it) is str and re.fullmatch("0|[1-9][0-9]{0,99}", it) for it in value)
        if len(value) > _LONG and len(set(values)) == 1 and numbered:
            return f"{{str(n): {values[0]} for n in {self.of(list(map(int, value)))}}}"
        return "{" + ", ".join(map("{}: {}".format, map(self.of, value), values)) + "}"

    def _runs(self, items: list[Any]) -> Iterator[str]:
        written, is_long = list(map(self.of, items)), len(items) > _LONG
        if is_long and len(set(written)) == 1:
            yield f"[{written[0]}] * {len(items)}"
        elif is_long and all(type(each) is int for each in items):
            for _, pairs in itertools.groupby(enumerate(items), lambda pair: pair[1] - pair[0]):
                run = [each for _, each in pairs]
                yield f"list(range({run[0]}, {run[-1] + 1}))" if len(run) > _LONG else ascii(run)
        elif is_long and items == [f"{str(items[0])[:-1]}{n}" for n in range(len(items))]:
            yield f"[{items[0][:-1]!a} + str(n) for n in range({len(items)})]"
        elif items:
            yield f"[{', '.join(written)}]"


def _given(value: Any) -> dict[str, Any]:
    """A dataclass's fields, but for those that have their defaults."""
    given = {}
    for field in dataclasses.fields(value):
        default = field.default_factory() if callable(field.default_factory) else field.default
        own = getattr(value, field.name)
        if own != default and not (default == () and own == []):
            given[field.name] = own
    return given


def _pieces(text: str) -> Iterator[str]:
    end = 0
    for found in _REPEATS.finditer(text):
        if found.start() > end:
            yield ascii(text[end : found.start()])
        yield f"{found[1]!a} * {len(found[0]) // len(found[1])}"
        end = found.end()
    if end < len(text):
        yield ascii(text[end:])
