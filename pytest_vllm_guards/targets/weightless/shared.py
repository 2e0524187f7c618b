"""The files through which the processes of one start tell each other what they saw."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

_VARIABLE = "GUARDS_PROBES"


def begin() -> None:
    """Called before an engine starts, so that it sees nothing of an earlier one."""
    os.environ[_VARIABLE] = tempfile.mkdtemp()
    shared("awaited").mkdir()


def shared(name: str) -> Path:
    return Path(os.environ[_VARIABLE], name)
