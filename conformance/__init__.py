"""The suites: one for each guard. They know the contract, and no engine."""

from __future__ import annotations

import csv
import dataclasses
import functools
import importlib
import re
from collections import defaultdict
from pathlib import Path

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Description, Unsupported
from pytest_vllm_guards.contract.requirements import PROFILES, REQUIREMENTS

from .cases.added import added_to


def checks_of(guard: str, engine: Description) -> list[Check]:
    folder = next(name for name, guards in PROFILES.items() if guard in guards)
    found: list[Check] = importlib.import_module(f".{folder}.{guard}", __name__).suite.checks(
        engine
    )
    if guard != "neighbours":  # There an added case is an intruder.
        found += added_to(guard).checks(engine)
    covered = {each.requirement for each in found}
    # So that a main requirement with no check is a shortfall on record.
    main = (each.id for each in REQUIREMENTS.values() if each.guard == guard and each.main)
    found += (Check(each, _lacking) for each in main if each not in covered)
    # An ID holds names that the engine chose, and is printed and typed as it stands.
    return [
        dataclasses.replace(
            each,
            id=re.sub(r"[^\w.+-]", "_", each.id, flags=re.ASCII),
            reports=_public_reports().get(each.id, each.reports),
        )
        for each in found
    ]


def _lacking(engine: Description) -> Scenario:
    raise Unsupported("the target offers nothing that this requirement could be tried on")


@functools.cache
def _public_reports() -> dict[str, tuple[str, ...]]:
    """By check. The pairing is model-labelled; docs/hardened.md describes the table."""
    found: dict[str, tuple[str, ...]] = defaultdict(tuple)
    text = (Path(__file__).parent / "cases" / "public_reports.tsv").read_text("utf-8")
    for row in csv.DictReader(text.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE):
        for check in row["checks"].split():
            found[check] += (row["url"],)
    return found
