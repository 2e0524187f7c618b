"""Packages that SGLang imports at once, and that the kit's environment does without."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any


def supply(package: str, known: Mapping[str, Any]) -> None:
    """Each module of it has the `known` names. Any other can be imported, and not called."""
    sys.meta_path.insert(0, _Importer(package, known))


class _Absent(types.ModuleType):
    __path__: Sequence[str] = ()  # type: ignore[assignment]

    def __getattr__(self, name: str) -> _Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent(f"{self.__name__}.{name}")

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"the kit has no stand-in for {self.__name__}")


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, package: str, known: Mapping[str, Any]) -> None:
        self._package, self._known = package, known

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if f"{name}.".startswith(f"{self._package}."):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Absent(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module).update(self._known)
