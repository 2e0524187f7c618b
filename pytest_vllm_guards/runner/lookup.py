"""From the name of a target to where the engine's interpreter finds it. Nothing is imported."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
import sys
from pathlib import Path

import pytest

from ..errors import GuardsError
from ..isolation.launcher import Location
from ..targets.http.address import is_url

_GROUP = "vllm_guards.targets"
URL_TARGET = Location("pytest_vllm_guards.targets.http.target", "HttpTarget")
_REFERENCE = re.compile(r"([\w.]+):([\w.]+)")


def needs_hook(name: str) -> bool:
    return ":" not in name and name not in importlib.metadata.entry_points(group=_GROUP).names


def locate(name: str, config: pytest.Config) -> Location:
    if is_url(name):
        return URL_TARGET
    if {"@", "?"} & set(name):  # The name is not repeated, as it may hold a password.
        raise GuardsError("a URL begins with http:// or https://, and has no user and no query")
    # As with `python -m`, the user's own module may lie in the current folder or the project's.
    own = [*config.getini("pythonpath"), config.invocation_params.dir, config.rootpath]
    folders = tuple(dict.fromkeys(map(str, own)))
    if ":" in name:
        return _by_reference(name, folders)
    registered = importlib.metadata.entry_points(group=_GROUP)
    if name in registered.names:
        return _by_reference(f"{registered[name].module}:{registered[name].attr}", ())
    answer = config.hook.pytest_vllm_guards_target(name=name, config=config)
    if answer is None:
        raise GuardsError(
            f"unknown target {name!r}. Use {', '.join(sorted(registered.names))}, a URL, "
            "module:attr, or "
            f"a name that pytest_vllm_guards_target answers in {config.rootpath / 'conftest.py'}"
        )
    if isinstance(answer, str):
        return _by_reference(answer, folders)
    if not isinstance(answer, type) or "<locals>" in answer.__qualname__:
        raise GuardsError(
            f"pytest_vllm_guards_target must return a module-level Target class or a "
            f'"module:attr" string, not {answer!r}: the engine runs in another process'
        )
    return _by_reference(f"{answer.__module__}:{answer.__qualname__}", folders)


def _by_reference(reference: str, folders: tuple[str, ...]) -> Location:
    if not (match := _REFERENCE.fullmatch(reference)):
        raise GuardsError(f"the target {reference!r} is not of the form package.module:attr")
    return Location(match[1], match[2], folders, _file_of(match[1].partition(".")[0]))


def _file_of(package: str) -> str | None:
    try:
        spec = getattr(sys.modules.get(package), "__spec__", None) or importlib.util.find_spec(
            package
        )
    except (ImportError, ValueError):
        return None
    return spec.origin if spec and spec.origin and Path(spec.origin).is_file() else None
