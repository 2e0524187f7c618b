"""Finds the installed engine, under whichever name it has.

Settings travel in the environment, because the engine's own subprocesses import these modules too.
"""

from __future__ import annotations

import dataclasses
import importlib
import os
import re
from typing import Any

PACKAGE_VARIABLE = "GUARDS_ENGINE_PACKAGE"
OLDEST, NEWEST = (0, 23), (0, 36)
"""The minor releases that the kit is tested on. They decide a notice, and never a verdict."""


def package() -> str:
    return os.environ.get(PACKAGE_VARIABLE, "vllm")


def variable(name: str) -> str:
    """The full name of one of the engine's environment variables."""
    return f"{package().upper()}_{name}"


def module(name: str = "") -> Any:
    """A module of the engine, by its name below the package."""
    return importlib.import_module(f"{package()}.{name}" if name else package())


def notices() -> list[str]:
    """A renamed fork counts its releases in its own way."""
    version = str(module().__version__)
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if package() != "vllm" or OLDEST <= numbers <= NEWEST:
        return []
    tested = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
    return [f"vllm {version} is outside the releases that the kit is tested on, {tested}."]


def optional_module(name: str) -> Any:
    try:
        return module(name)
    except ImportError:
        return None


def find(name: str, *modules: str) -> Any:
    """What has moved between releases, from the first of these modules that has it, or None."""
    homes = (each for each in map(optional_module, modules) if hasattr(each, name))
    return getattr(next(homes, None), name, None)


def qualified(thing: object) -> str:
    kind = thing if isinstance(thing, type) else type(thing)
    return "" if thing is None else f"{kind.__module__}.{kind.__qualname__}"


def config_of(holder: Any) -> Any:
    """The whole configuration, which a renamed fork keeps under its own name."""
    return getattr(holder, f"{package()}_config", None) or holder.vllm_config


def config_class() -> Any:
    return getattr(module("config"), f"{package().capitalize()}Config")


def picks_older_runner(config: Any) -> bool:
    newer = getattr(config, "use_v2_model_runner", None)
    return optional_module("v1.worker.gpu_model_runner") is not None if newer is None else not newer


def model_of(worker: Any) -> Any:
    runner = getattr(worker, "model_runner", None)
    for holder in (worker, runner):
        try:
            return holder.get_model()  # type: ignore[union-attr]
        except (AttributeError, NotImplementedError):
            continue
    return getattr(runner, "model", None)


def fields(kind: Any) -> set[str]:
    if dataclasses.is_dataclass(kind):
        return {each.name for each in dataclasses.fields(kind)}
    return set(kind.__struct_fields__)
