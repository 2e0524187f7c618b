"""Cuts a baseline's text into its tables, each with the comments that stand above it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Comment, Table

_TABLES = ("waive", "served", "passed")
_HEADER = re.compile(rf"""^[ \t]*\[\[?[ \t]*["']?({"|".join(_TABLES)})["']?[ \t]*\]""", re.M)


class Section(NamedTuple):
    above: str
    table: Table


def sections(text: str) -> tuple[str, dict[str, list[Section]]]:
    """The text before the tables, less any that is written inline, and the tables by name."""
    head, *pieces = _pieces(text)
    for name in _TABLES:
        head.pop(name, None)
    found: dict[str, list[Section]] = {name: [] for name in _TABLES}
    before = head.body
    for piece in pieces:
        ((name, item),) = piece.items()
        table = item.body[0] if isinstance(item, AoT) else item
        # To tomlkit, the comments above a table are the end of what comes before it.
        found[name].append(Section(_take_last_comments(before), table))
        before = table.value.body
    return head.as_string(), found


def _pieces(text: str) -> Iterator[tomlkit.TOMLDocument]:
    """Parsed one by one: tomlkit would gather entries that lie apart, and leave their comments."""
    start = 0
    for header in _HEADER.finditer(text):
        try:
            yield tomlkit.parse(text[start : header.start()])
        except TOMLKitError:  # It only looks like a header, inside a string.
            continue
        start = header.start()
    yield tomlkit.parse(text[start:])


def _take_last_comments(body: list[Any]) -> str:
    lines = []
    while body and isinstance(body[-1][1], Comment):
        lines.append(body.pop()[1].as_string())
    return "".join(reversed(lines))
