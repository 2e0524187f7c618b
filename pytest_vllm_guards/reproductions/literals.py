"""Values as short Python expressions. Whatever they hold, they stay data."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

_LONG = 8
_REPEATS = re.compile(r"(.{1,40}?)\1{19,}", re.DOTALL)


def literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, str):
        return " + ".join(_pieces(value)) or "''"
    if isinstance(value, list):
        return " + ".join(_runs(value)) or "[]"
    if not isinstance(value, dict):
        return ascii(value)
    values = {literal(each) for each in value.values()}
    if (
        len(value) > _LONG
        and len(values) == 1
        and all(re.fullmatch("0|[1-9][0-9]*", k) for k in value)
    ):
        return f"{{str(n): {values.pop()} for n in {literal(list(map(int, value)))}}}"
    return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"


def _pieces(text: str) -> Iterator[str]:
    end = 0
    for found in _REPEATS.finditer(text):
        yield from [ascii(text[end : found.start()])] * (found.start() > end)
        yield f"{found[1]!a} * {len(found[0]) // len(found[1])}"
        end = found.end()
    yield from [ascii(text[end:])] * (end < len(text))


def _runs(items: list[Any]) -> Iterator[str]:
    written = list(map(literal, items))
    if len(items) > _LONG and len(set(written)) == 1:
        yield f"[{written[0]}] * {len(items)}"
    elif len(items) > _LONG and all(type(each) is int for each in items):
        for _, pairs in itertools.groupby(enumerate(items), lambda pair: pair[1] - pair[0]):
            run = [each for _, each in pairs]
            yield f"list(range({run[0]}, {run[-1] + 1}))" if len(run) > _LONG else ascii(run)
    elif len(items) > _LONG and items == [f"{str(items[0])[:-1]}{n}" for n in range(len(items))]:
        yield f"[{items[0][:-1]!a} + str(n) for n in range({len(items)})]"
    elif items:
        yield f"[{', '.join(written)}]"
