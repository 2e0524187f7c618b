"""Every check that a run should make. Results are held against this list, not pytest's."""

from __future__ import annotations

import dataclasses
import hashlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ..checks import Check, Subject
from ..contract import Config, Description, Unsupported, requirements

NODE_PREFIX = "vllm-guards/"
_ODD = re.compile(r"[^\w.+-]", re.ASCII)
_SUITES = "pytest_vllm_guards.conformance"


def catalogue(guards: Iterable[str], engine: Description) -> list[Check]:
    """In an order that starts each configuration once a guard, and an import under -O last."""
    _find_suites()
    checks = []
    for guard in guards:
        found = importlib.import_module(f"{_SUITES}.{guard}").suite.checks(engine)
        found += _lacking(guard, found)
        order = list(dict.fromkeys([Config(), *(check.config for check in found)]))
        checks += sorted(found, key=lambda each: (each.config.optimize, order.index(each.config)))
    reports = importlib.import_module(f"{_SUITES}.reports").REPORTS
    # An ID holds names that the engine chose, and is printed and typed as it stands.
    return [
        dataclasses.replace(
            each, id=_ODD.sub("_", each.id), reports=reports.get(each.id, each.reports)
        )
        for each in checks
    ]


def version() -> str:
    """The digest of the code that defines the checks."""
    _find_suites()
    (suites,) = importlib.import_module(_SUITES).__path__
    files = [*sorted(Path(suites).glob("*.py")), Path(requirements.__file__)]
    return hashlib.sha256("".join(each.read_text("utf-8") for each in files).encode()).hexdigest()


def _lacking(guard: str, found: list[Check]) -> list[Check]:
    """A check for each main requirement that has none, so that the gap is a shortfall on record."""

    def refuse(engine: Subject) -> None:
        raise Unsupported("the engine has no field that this requirement could be tried on")

    covered = {each.requirement for each in found}
    return [
        Check(each.id, each, Config(), (), refuse, (), search=False)
        for each in requirements.REQUIREMENTS.values()
        if each.guard == guard and each.main and each not in covered
    ]


def node_id(check: Check) -> str:
    return f"{NODE_PREFIX}{check.requirement.guard}::{check.id}"


def _find_suites() -> None:
    """In a checkout, the suites lie beside the package and not in it."""
    if importlib.util.find_spec(_SUITES) is None:
        file = Path(__file__).resolve().parents[2] / "conformance" / "__init__.py"
        if spec := importlib.util.spec_from_file_location(_SUITES, file):
            sys.modules[_SUITES] = importlib.util.module_from_spec(spec)
