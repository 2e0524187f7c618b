"""Imports the user's modules first in every process of the engine, forked or spawned."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ...errors import GuardsError

# The engine also starts plain `python -m` helpers, which no plugin hook reaches early enough.
_SITE_CUSTOMIZE = """\
import importlib, importlib.machinery, importlib.util, sys
sys.path[:] = [each for each in sys.path if each != {folder!r}]
shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize")
if shadowed:
    shadowed.loader.exec_module(importlib.util.module_from_spec(shadowed))
if sys.prefix == {prefix!r}:
    sys.path[:] = dict.fromkeys({path!r} + sys.path)
    for name in {modules!r}:
        importlib.import_module(name)
"""


def install(modules: Sequence[str], folder: Path) -> None:
    if not modules:
        return
    for name in modules:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise GuardsError(f"{sys.executable} cannot preload {name}: {error}") from None
    folder.mkdir(parents=True)
    known = {"folder": str(folder), "prefix": sys.prefix, "path": sys.path, "modules": modules}
    (folder / "sitecustomize.py").write_text(_SITE_CUSTOMIZE.format(**known), encoding="utf-8")
    paths = [str(folder), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
