"""The options of the `vllm` target, checked before anything of the engine is imported."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_WORKERS = ("auto", "scripted", "adapted", "own")
_WORKERS_IN_WORDS = f"{', '.join(_WORKERS)} or module.Class"
_PARSER = re.compile(r"all|(call|reasoning)\.\S+")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@dataclasses.dataclass
class Options:
    package: str
    platform: str
    preload: Sequence[str]
    worker: str
    model: Any
    engine_args: Any
    frontend: str
    parsers: Any = ()

    def __post_init__(self) -> None:
        for name, legal, wanted in (
            ("engine_args", isinstance(self.engine_args, Mapping | None), "a JSON object"),
            ("frontend", self.frontend in ("offline", "python", "rust"), "offline, python or rust"),
            ("package", _parts(self.package) == 1, "a name to import, such as aphrodite"),
            ("platform", self.platform in ("auto", "own", "stand-in"), "auto, own or stand-in"),
            ("worker", self.worker in _WORKERS or _parts(self.worker) > 1, _WORKERS_IN_WORDS),
        ):
            if not legal:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")
        self.own_worker = self.worker == "own"
        self.engine_args = dict(self.engine_args or {})
        if "worker_cls" in self.engine_args and not self.own_worker:
            raise ValueError("engine_args may hold worker_cls only with worker=own")
        if "model" in self.engine_args and self.model is not None:
            raise ValueError("give the model once: as the option model, or in engine_args")
        self.model = _model(self.engine_args.pop("model", self.model), hub=self.own_worker)
        self.preload = _modules(self.preload)
        self.parsers = _patterns(self.parsers)


def _parts(name: object) -> int:
    """How many a dotted name has, or 0 if it is none."""
    parts = name.split(".") if isinstance(name, str) else []
    return len(parts) if all(map(str.isidentifier, parts)) else 0


def _modules(given: Any) -> tuple[str, ...]:
    names = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(map(_parts, names)):
        raise ValueError(f"preload must be module names, as a list or with commas, not {given!r}")
    return tuple(names)


def _patterns(given: Any) -> tuple[str, ...]:
    names = [each.strip() for each in given.split(",")] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(_PARSER.fullmatch(str(it)) for it in names):
        wanted = "all, or names such as call.hermes,reasoning.deepseek*"
        raise ValueError(f"parsers must be {wanted}, not {given!r}")
    return tuple("*" if each == "all" else each for each in names)


def _model(given: Any, *, hub: bool) -> str | None:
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
    if not hub:
        raise ValueError(f"model {given!r} is no folder, and a hub name needs worker=own")
    return given
