"""Keeps each finding's command in pytest's cache, for `vllm-guards rerun`."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ..errors import GuardsError
from ..report.model import Report

_KEY = "vllm-guards/findings"
_FOLDER = ".pytest_cache"


def is_short(config: pytest.Config) -> bool:
    """Whether `rerun` will find what this run keeps."""
    here = config.invocation_params.dir.is_relative_to(config.rootpath)
    return here and hasattr(config, "cache") and config.getini("cache_dir") == _FOLDER


def remember(config: pytest.Config, report: Report) -> None:
    """Beside those of earlier runs, because a rerun sees only its own finding."""
    if report.findings and is_short(config):
        known = config.cache.get(_KEY, {})
        for each in report.findings:
            known[each.id] = [str(config.invocation_params.dir), *shlex.split(each.repeat)[1:]]
        config.cache.set(_KEY, known)


def rerun(name: str, more: list[str]) -> int:
    files = (each / _FOLDER / "v" / _KEY for each in (Path.cwd(), *Path.cwd().parents))
    if (file := next(filter(Path.is_file, files), None)) is None:
        raise GuardsError("no run with a finding was made in this folder, or in one above it")
    try:
        folder, *arguments = json.loads(file.read_bytes())[name]
    except (LookupError, TypeError, ValueError):
        raise GuardsError(f"no run here has had the finding {name!r}") from None
    command = [sys.executable, "-m", "pytest", "-q", *arguments, *more]
    return subprocess.run(command, cwd=folder, check=False).returncode
