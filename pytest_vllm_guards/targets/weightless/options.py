"""Checks the options that the weightless targets share, before an engine is imported."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...errors import GuardsError

_PARSER = re.compile(r"all|(call|reasoning)\.\S+")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def parts_of(name: object) -> int:
    """How many a dotted name has, or 0 if it is none."""
    parts = name.split(".") if isinstance(name, str) else []
    return len(parts) if all(map(str.isidentifier, parts)) else 0


def module_names(given: Any) -> tuple[str, ...]:
    names = _listed(given)
    if not isinstance(names, list | tuple) or not all(map(parts_of, names)):
        raise ValueError(f"preload must be module names, as a list or with commas, not {given!r}")
    return tuple(names)


def field_names(given: Any) -> tuple[str, ...]:
    names = _listed(given)
    if not isinstance(names, list | tuple) or not all(parts_of(each) == 2 for each in names):
        wanted = "names such as SchedulerOutput.trace_id, as a list or with commas"
        raise ValueError(f"harmless must be {wanted}, not {given!r}")
    return tuple(names)


def model_source(given: Any, *, refusal: str) -> str | None:
    """A folder, or a hub name unless `refusal` says why that will not do."""
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike) or not given:
        raise ValueError(f"model must be a folder or a hub name, not {given!r}")
    folder = Path(os.path.expanduser(given)).absolute()
    if os.path.isdir(folder):
        if not any((folder / name).is_file() for name in ("config.json", "params.json")):
            raise ValueError(f"the model folder {folder} has no config.json")
        return str(folder)
    if not isinstance(given, str) or not _HUB_NAME.fullmatch(given) or os.path.exists(folder):
        raise ValueError(f"model must be a folder or a hub name, and {folder} is no folder")
    if refusal:
        raise ValueError(f"model {given!r} is no folder, and {refusal}")
    return given


def parser_patterns(given: Any) -> tuple[str, ...]:
    names = _listed(given)
    if not isinstance(names, list | tuple) or not all(_PARSER.fullmatch(str(it)) for it in names):
        wanted = "all, or names such as call.hermes,reasoning.deepseek*"
        raise ValueError(f"parsers must be {wanted}, not {given!r}")
    return tuple("*" if each == "all" else each for each in names)


def matching_parsers(patterns: Sequence[str], listed: Callable[[], list[str]]) -> list[str]:
    """`listed` gives the engine's own, each as "call.NAME" or "reasoning.NAME"."""
    names = listed() if patterns else []
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise GuardsError(f"no parser matches {pattern!r}. The engine has: {', '.join(names)}")
    return [each for each in names if any(fnmatch.fnmatch(each, it) for it in patterns)]


def _listed(given: Any) -> Any:
    return [each.strip() for each in given.split(",")] if isinstance(given, str) else given
