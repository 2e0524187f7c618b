"""Carries a stand-in's word that the engine sent it a field which it does not know.

It goes through a file, so that it arrives even if the engine then dies or hangs.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from typing import NamedTuple

VARIABLE = "GUARDS_UNREAD"
_AT_WORK, _IDLE = "at-work", "idle"


class Unread(NamedTuple):
    fields: frozenset[str]
    """Each as "Message.field"."""
    at_work: frozenset[str]
    """Those that the stand-in had not read when it computed something."""


def note(fields: Iterable[str], *, at_work: bool) -> None:
    """Called by a stand-in, in any process of the engine."""
    lines = "".join(f"{_AT_WORK if at_work else _IDLE} {each}\n" for each in fields)
    if lines and VARIABLE in os.environ:
        with open(os.environ[VARIABLE], "a", encoding="utf-8") as file:
            file.write(lines)


class Notes:
    """The kit's end, for one start of an engine."""

    def __init__(self) -> None:
        self._file = tempfile.NamedTemporaryFile("r", encoding="utf-8")  # noqa: SIM115
        self.path = self._file.name

    def take(self) -> Unread:
        """What was noted since the last call."""
        notes = {line.rstrip("\n").partition(" ") for line in self._file.readlines()}
        return Unread(
            frozenset(name for _, _, name in notes),
            frozenset(name for state, _, name in notes if state == _AT_WORK),
        )

    def close(self) -> None:
        self._file.close()
