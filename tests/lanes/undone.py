"""The profile `exact` catches each released fix of vLLM that is undone. pytest needs its name."""

import contextlib
import os
from unittest import mock

import pytest
from engines import NEWEST, fork, python_of
from undone_fixes import FIXES

from pytest_vllm_guards.contract.requirements import EXACT
from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings

TARGET = Location("pytest_vllm_guards.targets.vllm", "VllmTarget", ())


def records(guards, fixes, folder=None):
    """Yield the results as they come, with the fixes' parsers. With a folder, they are undone."""
    edits = [edit for fix in fixes for edit in fix.edits]
    variables = fork(folder, NEWEST, *edits) if folder else {}
    python = str(python_of(f"vllm-{NEWEST}"))
    options = {"parsers": sorted({fix.parser for fix in fixes if fix.parser})}
    settings = Settings("vllm", python, options, profile="exact", only=tuple(guards), settle=0)
    with mock.patch.dict(os.environ, variables):
        conductor = Conductor(settings, TARGET, lambda line: None)
        with contextlib.closing(conductor.pool):
            engine = conductor.describe()
            checks = catalogue(settings.guards, engine)
            for check in checks:
                conductor.result(check, checks, engine)
                yield from conductor.news()


def symptom(record):
    """Of a failure: its check, how the request ended, and the rule that the reply broke."""
    return record.check.id, record.failure.cause.ending, record.failure.cause.rule


@pytest.fixture(scope="module")
def on_stock():
    return {symptom(each) for each in records(EXACT, FIXES.values()) if each.failure}


@pytest.mark.parametrize("name", FIXES)
def test_an_undone_fix_fails_a_check_anew(name, on_stock, tmp_path):
    fix = FIXES[name]
    with contextlib.closing(records(fix.guards.split(","), [fix], tmp_path)) as found:
        confirmed = (symptom(each) for each in found if each.failure and each.check.confirmed)
        new = next((each for each in confirmed if each not in on_stock), None)
    print(new)
    assert new, f"no check notices: {fix.symptom}"
