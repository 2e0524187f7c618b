"""The files through which the processes of a run tell each other what they saw."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_VARIABLE = "GUARDS_PROBES"


def begin() -> None:
    """Called before an engine starts, so that it sees nothing of an earlier one."""
    os.environ[_VARIABLE] = tempfile.mkdtemp()
    shared("awaited").mkdir()


def shared(name: str) -> Path:
    return Path(os.environ[_VARIABLE], name)


def once_a_run(name: str, make: Callable[[], Any]) -> Any:
    """What is slow to make, and the same for every start. The temporary folder is the run's."""
    file = Path(tempfile.gettempdir(), f"{name}.json")
    if not file.exists():
        draft = file.with_suffix(f".{os.getpid()}")  # Two starts may be under way.
        draft.write_text(json.dumps(make()))
        draft.replace(file)
    return json.loads(file.read_text())
