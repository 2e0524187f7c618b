"""Every check that a run should make. Results are held against this list, not pytest's."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..checks.plans import Check
from ..contract import Config, Description, requirements

NODE_PREFIX = "vllm-guards/"
_SUITES = "pytest_vllm_guards.conformance"


def catalogue(guards: Iterable[str], engine: Description) -> list[Check]:
    """In an order that starts each configuration once a guard, and an import under -O last."""
    checks = []
    for guard in guards:
        found: list[Check] = _suites().checks_of(guard, engine)
        order = list(dict.fromkeys([Config(), *(check.config for check in found)]))
        checks += sorted(found, key=lambda each: (each.config.optimize, order.index(each.config)))
    return checks


def version() -> str:
    """The digest of the code and the tables that define the checks."""
    (folder,) = _suites().__path__
    found = (
        it for each in (folder, *requirements.__path__) for it in sorted(Path(each).rglob("*"))
    )
    files = [each for each in found if each.suffix in (".py", ".tsv")]
    texts = (each.read_text("utf-8") for each in files)
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def guard_of(check: str) -> str:
    return requirements.REQUIREMENTS[check.partition(".")[0]].guard


def share_of(check: str) -> str:
    """Under pytest-xdist, the checks of one share run on one worker. A search may be long."""
    return check if check.split(".")[1:2] == ["search"] else guard_of(check)


def node_id(check: str) -> str:
    return f"{NODE_PREFIX}{guard_of(check)}::{check}"


def _suites() -> Any:
    """In a checkout, they lie beside the package and not in it."""
    if _SUITES not in sys.modules and importlib.util.find_spec(_SUITES) is None:
        file = Path(__file__).resolve().parents[2] / "conformance" / "__init__.py"
        spec: Any = importlib.util.spec_from_file_location(_SUITES, file)
        sys.modules[_SUITES] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_SUITES])
    return importlib.import_module(_SUITES)
