"""Holds each message that an engine sends a stand-in against the fields that the stand-in knows.

A release or a fork may tell its model runner something new. A stand-in that went on without it
would give wrong output, and the engine would get the blame.
"""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ...isolation import unread

_VARIABLE = "GUARDS_HARMLESS_FIELDS"
_EMPTY = (list, tuple, set, frozenset, dict, str, bytes)


def declare_harmless(fields: Sequence[str]) -> None:
    """For this process, and for those that it starts."""
    os.environ[_VARIABLE] = ",".join(fields)


def notices() -> list[str]:
    """For the report: a verdict holds only if what was declared is true."""
    declared = os.environ.get(_VARIABLE)
    return [f"The stand-ins ignored what was declared harmless: {declared}."] if declared else []


def named(message: str, fields: str) -> frozenset[str]:
    """Fields that are given with spaces between them, each as "Message.field"."""
    return frozenset(f"{message}.{each}" for each in fields.split())


def unknown(name: str, message: object, known: Collection[str]) -> list[str]:
    """The fields of a message that carry a value, and are not among the known ones."""
    return [it for it, default in _unlisted(name, message, known) if _is_set(message, it, default)]


def _unlisted(name: str, message: object, known: Collection[str]) -> list[tuple[str, Any]]:
    """Each with its default."""
    kind: type = type(message)
    defaults, derived = _layout(kind)
    return [
        (field, defaults.get(field, dataclasses.MISSING))
        for field in {*defaults, *getattr(message, "__dict__", ())} - derived
        if f"{name}.{field}" not in known
    ]


def _is_set(message: object, field: str, default: Any) -> bool:
    value = getattr(message, field, None)
    return (value is not None or default is not None) and _carries(value, default)


class Reader:
    """Keeps account, for one stand-in, of what it was sent and did not read."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = {*known, *os.environ.get(_VARIABLE, "").split(",")}
        self._unread: set[str] = set()
        self._settings: set[str] = set()
        self._shapes: dict[tuple[object, ...], list[tuple[str, Any]]] = {}

    def learn(self, fields: Iterable[str]) -> None:
        self._known.update(fields)

    def receive(self, name: str, message: object) -> None:
        """Most messages have only fields that are known, and are as the last one was."""
        shape = name, type(message), *getattr(message, "__dict__", ())
        if shape not in self._shapes:
            self._shapes[shape] = _unlisted(name, message, self._known)
        if fields := self._shapes[shape]:
            self.ignore(f"{name}.{it}" for it, default in fields if _is_set(message, it, default))

    def receive_settings(self, name: str, message: object) -> None:
        """For a message that bears on all later work."""
        self._settings.update(f"{name}.{field}" for field in unknown(name, message, self._known))

    def ignore(self, fields: Iterable[str]) -> None:
        if new := set(fields) - self._known - self._unread:
            self._unread |= new
            unread.note(new, at_work=False)

    def work(self) -> None:
        """Called before the stand-in computes anything, which rests on what it has not read."""
        unread.note(self._unread | self._settings, at_work=True)
        self._unread.clear()


@functools.cache
def _layout(kind: type) -> tuple[Mapping[str, Any], frozenset[str]]:
    """The fields with their defaults, and the attributes that only keep a computed result."""
    defaults: dict[str, Any] = {}
    derived = set()
    for base in kind.__mro__:
        defaults |= dict.fromkeys(vars(base).get("__slots__", ()), dataclasses.MISSING)
        derived |= {k for k, v in vars(base).items() if isinstance(v, functools.cached_property)}
    if dataclasses.is_dataclass(kind):
        defaults |= {each.name: each.default for each in dataclasses.fields(kind)}
    return defaults, frozenset({*derived, "__dict__", "__weakref__"})


def _carries(value: Any, default: Any = None) -> bool:
    """0 and False say something where they are not the default."""
    if value is None:
        return default is not None and default is not dataclasses.MISSING
    if isinstance(value, list | tuple):
        return any(map(_carries, value))
    if isinstance(value, _EMPTY):
        return bool(value)
    if isinstance(value, int | float) and not value:
        return default is not dataclasses.MISSING and value != default
    return True
