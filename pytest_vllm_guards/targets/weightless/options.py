"""The options that the weightless targets share, checked before an engine is imported."""

from __future__ import annotations

import dataclasses
import fnmatch
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...errors import GuardsError

NAME = r"[^\W\d]\w*"
"""A pattern for one part of a dotted name."""
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@dataclasses.dataclass
class Options:
    engine_args: Any = None
    model: Any = None
    parsers: Any = ()
    preload: Any = ()
    harmless: Any = ()

    def __post_init__(self) -> None:
        if not isinstance(self.engine_args, Mapping | None):
            raise ValueError(f"engine_args must be a JSON object, not {self.engine_args!r}")
        self.engine_args = dict(self.engine_args or {})
        self._to_list("preload", rf"{NAME}(\.{NAME})*", "module names")
        self._to_list("harmless", rf"{NAME}\.{NAME}", "names such as SchedulerOutput.trace_id")
        self._to_list("parsers", r"all|(call|reasoning)\.\S+", "all, or names such as call.herm*")

    def matching_parsers(self, listed: Callable[[], list[str]]) -> list[str]:
        """`listed` gives the engine's own, each as "call.NAME" or "reasoning.NAME"."""
        patterns = ["*" if each == "all" else each for each in self.parsers]
        names = listed() if patterns else []
        for each in patterns:
            if not fnmatch.filter(names, each):
                raise GuardsError(f"no parser matches {each!r}. The engine has: {', '.join(names)}")
        return [each for each in names if any(fnmatch.fnmatch(each, it) for it in patterns)]

    def _to_list(self, option: str, pattern: str, wanted: str) -> None:
        given = getattr(self, option)
        names = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
        if not isinstance(names, list | tuple) or not all(matches(pattern, it) for it in names):
            raise ValueError(f"{option} must be {wanted}, as a list or with commas, not {given!r}")
        setattr(self, option, list(names))


def matches(pattern: str, given: object) -> bool:
    return isinstance(given, str) and bool(re.fullmatch(pattern, given))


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
