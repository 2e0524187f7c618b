"""Runs the kit's own check, for a finding that no plain client shows."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import NoReturn

RUN_PYTEST = "import pytest, sys; sys.exit(10 + pytest.main(sys.argv[1:]))"
"""For `python -c`. A mere 1 could also be Python's own, for a module that does not import."""


def run_the_check(arguments: list[str], folder: str, pythonpath: str) -> NoReturn:
    if pythonpath:
        os.environ.setdefault("PYTHONPATH", pythonpath)
    command = [sys.executable, "-c", RUN_PYTEST, "-q", *arguments, *sys.argv[1:]]
    code = subprocess.run(command, cwd=folder if os.access(folder, os.X_OK) else None).returncode
    sys.exit({10: 0, 11: 1}.get(code, 2))
