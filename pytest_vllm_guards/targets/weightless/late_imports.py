"""What one start had to import is imported before the next fork, which halves a restart."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
from pathlib import Path

_VARIABLE = "GUARDS_LATE_IMPORTS"
_seen: set[str] = set()
_count = 0


def learn(file: Path) -> None:
    os.environ[_VARIABLE] = str(file)
    parent = os.getpid()
    _seen.update(sys.modules)

    def catch_up() -> None:
        if os.getpid() == parent and file.exists():
            names = file.read_text().split()
            file.unlink()
            for name in names:
                with contextlib.suppress(Exception):  # The start will then import it, as before.
                    importlib.import_module(name)
            _seen.update(names, sys.modules)
            gc.freeze()

    os.register_at_fork(before=catch_up)


def note() -> None:
    """Called in each process of an engine that has started, and cheap enough for each step."""
    global _count
    if _count == len(sys.modules) or _VARIABLE not in os.environ:
        return
    _count = len(sys.modules)
    if new := [each for each in [*sys.modules] if each not in _seen]:
        with open(os.environ[_VARIABLE], "a") as file:
            file.write(" ".join(new) + "\n")
