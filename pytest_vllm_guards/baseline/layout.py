"""A baseline's tables, each with the comments that stand above it."""

from __future__ import annotations

from typing import Any, NamedTuple

import tomlkit
from tomlkit.items import AoT, Comment, Null, Table

_TABLES = ("waive", "served", "passed")


class Section(NamedTuple):
    above: str
    table: Table


def sections(text: str) -> tuple[str, dict[str, list[Section]]]:
    """The text before the tables, less any that is written inline, and the tables by name."""
    document = tomlkit.parse(text)
    tables = _tables(document)
    for name, _ in tables:
        document.pop(name, None)
    found: dict[str, list[Section]] = {name: [] for name in _TABLES}
    before = document.body
    # tomlkit gathers entries that lie apart, and to it the comments above a table are the end of
    # what comes before. So they are handed on in the order of the text.
    for name, table in sorted(tables, key=lambda each: _place(text, *each)):
        found[name].append(Section(_take_last_comments(before), table))
        before = table.value.body
    for name in _TABLES:
        document.pop(name, None)
    return document.as_string(), found


def _tables(document: tomlkit.TOMLDocument) -> list[tuple[str, Table]]:
    """Those that have a header."""
    tables: list[tuple[str, Table]] = []
    for key, item in document.body:
        if key is not None and isinstance(item, AoT):
            tables += [(key.key, each) for each in item.body]
        elif key is not None and isinstance(item, Table) and not key.is_dotted():
            tables.append((key.key, item))
    return tables


def _place(text: str, name: str, table: Table) -> int:
    """tomlkit keeps a table's text as it was written. One with no text is found by its header."""
    place = text.find(table.as_string().strip() or f"\n[{name}]")
    return len(text) if place < 0 else place


def _take_last_comments(body: list[Any]) -> str:
    lines = []
    while body and isinstance(body[-1][1], Comment | Null):
        lines.append(body.pop()[1].as_string())
    return "".join(reversed(lines))
