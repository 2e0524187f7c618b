"""`layouts` and `transfers` tell broken forks of vLLM from sound ones. Run this file by name."""

import contextlib
import dataclasses
import itertools
import json
from pathlib import Path
from unittest import mock

import pytest
from cache_edits import BROKEN, DRIFT_CHECK, DRIFTED, MENDED, UNMENDED
from engines import NEWEST, python_of
from harness import without_confirming

from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings

GUARDS = ("layouts", "transfers")


@contextlib.contextmanager
def forks_of(version, folder):
    """A function that gives a check's status on a fork. vLLM is imported once for them all."""
    file, numbers = folder / "edits.json", itertools.count()
    file.write_text("[]")
    python, options = str(python_of(f"vllm-{version}")), {"edits_in": str(file)}
    settings = Settings(
        "vllm", python=python, options=options, profile="exact", only=GUARDS, timeout=30, settle=0
    )
    place = Location("edited_target", "Forked", (str(Path(__file__).parent),))
    conductor = Conductor(settings, place, lambda line: None)

    def status(check, edits=()):
        if file.read_text() != json.dumps(edits):
            conductor.pool.end_all()
            file.write_text(json.dumps(edits))
        renamed = dataclasses.replace(checks[check], id=f"{check}.{next(numbers)}")
        result = conductor.result(renamed, [], engine)
        print(check, result.status, result.reason or result.got)
        return result.status

    with contextlib.closing(conductor.pool), without_confirming():
        engine = conductor.describe()
        checks = {each.id: each for each in catalogue(GUARDS, engine)}
        shrinking = "pytest_vllm_guards.conformance.cases.stepped.shortest"
        with mock.patch(shrinking, lambda schedule, *_: schedule):
            yield status


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    with forks_of(NEWEST, tmp_path_factory.mktemp("newest")) as status:
        yield status


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    with forks_of("0.35.0", tmp_path_factory.mktemp("older")) as status:
        yield status


def test_every_requirement_has_three_broken_forks():
    found = [check.partition(".")[0] for check, *_ in BROKEN.values()]
    wanted = [*(f"LAY-{n}" for n in range(1, 8)), *(f"TRA-{n}" for n in range(1, 6))]
    assert [each for each in wanted if found.count(each) < 3] == []


@pytest.mark.parametrize(
    "check", sorted({DRIFT_CHECK, *UNMENDED, *(check for check, *_ in BROKEN.values())})
)
def test_stock_passes(newest, check):
    assert newest(check) == "passed"


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_fork_fails(newest, name):
    check, *edit = BROKEN[name]
    assert newest(check, [edit]) == "failed"


@pytest.mark.parametrize("check", UNMENDED)
def test_a_fork_that_undoes_a_fix_fails(newest, check):
    assert newest(check, UNMENDED[check]) == "failed"


@pytest.mark.parametrize("name", DRIFTED)
def test_a_fork_that_has_drifted_does_not_fail(newest, name):
    status, edits = DRIFTED[name]
    assert newest(DRIFT_CHECK, edits) == status


@pytest.mark.parametrize(("check", "name"), [(it, name) for it in MENDED for name in MENDED[it]])
def test_a_fork_that_mends_a_fault_passes(older, check, name):
    assert older(check) == "failed"
    assert older(check, MENDED[check][name]) == "passed"


@pytest.mark.parametrize("name", ["loading-blocks-freed", "aborted-load-leaks"])
def test_the_search_of_transfers_aims_at_aborts_in_mid_load(newest, name):
    _, *edit = BROKEN[name]
    assert newest("TRA-8.search.full") == "passed"
    assert newest("TRA-8.search.full", [edit]) == "failed"
