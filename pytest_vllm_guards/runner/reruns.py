"""Runs that repeat a failure: their exit code, and the commands that `vllm-guards rerun` keeps."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytest

from ..errors import GuardsError
from ..report.model import Report
from ..reproductions.with_the_kit import RUN_PYTEST

GONE, STILL_THERE, CANNOT_TELL = 0, 1, 2

_KEY = "vllm-guards/reruns"
_FOLDER = ".pytest_cache"


def outcome(report: Report, selected: Collection[str] | None) -> int:
    """The exit code of a run with --vllm-guards-repeat. It tells only of the fault."""
    checks = [each for each in report.checks if selected is None or each.id in selected]
    statuses = {each.status for each in (*checks, *report.incidents)}
    if "failed" in statuses:
        return STILL_THERE
    if any(each.misfit for each in checks):  # The fault may have been set aside with it.
        return CANNOT_TELL
    if selected is None:  # A whole run has checks that the engine cannot be given.
        statuses.discard("unsupported")
    return GONE if statuses == {"passed"} else CANNOT_TELL


def remember(config: pytest.Config, report: Report) -> None:
    """Beside those of earlier runs, which may have had other checks."""
    if report.findings and _finds_the_cache(config):
        known = config.cache.get(_KEY, {})
        for each in report.findings:
            known[each.id] = {
                "folder": str(config.invocation_params.dir),
                "arguments": shlex.split(each.repeat)[1:],
                "pythonpath": report.run.pythonpath,
            }
        config.cache.set(_KEY, known)


def remembers(config: pytest.Config, report: Report) -> bool:
    """Whether `rerun` knows each finding of this run."""
    known = config.cache.get(_KEY, {}) if _finds_the_cache(config) else {}
    return all(each.id in known for each in report.findings)


def rerun(name: str, more: list[str]) -> int:
    run = _remembered(name)
    environment = dict(os.environ)
    if run["pythonpath"]:
        environment.setdefault("PYTHONPATH", run["pythonpath"])
    command = [sys.executable, "-c", RUN_PYTEST, "-q", *run["arguments"], *more]
    code = subprocess.run(command, cwd=run["folder"], env=environment, check=False).returncode
    return {10: GONE, 11: STILL_THERE}.get(code, CANNOT_TELL)


def _remembered(name: str) -> Any:
    files = (each / _FOLDER / "v" / _KEY for each in (Path.cwd(), *Path.cwd().parents))
    if (file := next(filter(Path.is_file, files), None)) is None:
        raise GuardsError("no run with a finding was made in this folder, or in one above it")
    try:
        return json.loads(file.read_bytes())[name]
    except (LookupError, TypeError, ValueError):
        raise GuardsError(f"no run here has had the finding {name!r}") from None


def _finds_the_cache(config: pytest.Config) -> bool:
    here = config.invocation_params.dir.is_relative_to(config.rootpath)
    return here and hasattr(config, "cache") and config.getini("cache_dir") == _FOLDER
