"""Handover and own connectors on real vLLM: stock, with planted faults, and by the option."""

import contextlib
import dataclasses
import itertools
import json
from pathlib import Path

import pytest
from connector_faults import EDITS
from engines import EXAMPLES, NEWEST, python_of, vllm
from harness import ROOT, without_confirming

from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings

SECRET = "k9Xq27fLw03ZpB84mT61"


def connector(name="MemoryConnector", role="kv_both", **more):
    module = "memory_connector" if name == "MemoryConnector" else "faulty_connectors"
    return {"kv_connector": name, "kv_connector_module_path": module, "kv_role": role, **more}


def shipped(folder):
    extra = {"shared_storage_path": str(folder)}
    return {
        "kv_connector": "ExampleConnector",
        "kv_role": "kv_both",
        "kv_connector_extra_config": extra,
    }


def player(folder, version):
    """Yields a function that plays the checks with a prefix, after a new start."""
    named, numbers = folder / "start", itertools.count()
    named.write_text(json.dumps(["", None]))
    python, options = str(python_of(f"vllm-{version}")), {"named_in": str(named)}
    settings = Settings("vllm", python=python, options=options, timeout=30, settle=0)
    folders = (str(Path(__file__).parent), str(ROOT / "examples"))
    location = Location("connector_faults", "Changing", folders)
    conductor = Conductor(settings, location, lambda line: None)

    def play(prefix, edit="", connector=None):
        conductor.pool.end_all()
        named.write_text(json.dumps([edit, connector]))
        checks = [it for it in catalogue(["transfers"], engine) if it.id.startswith(prefix)]
        renamed = {it.id: dataclasses.replace(it, id=f"{it.id}.{next(numbers)}") for it in checks}
        assert checks
        with without_confirming():
            results = {name: conductor.result(it, [], engine) for name, it in renamed.items()}
        for name, each in results.items():
            print(name, each.status, each.reason or each.got or "")
        return results

    with contextlib.closing(conductor.pool):
        named.write_text(json.dumps(["", connector()]))
        engine = conductor.describe()
        yield play


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    yield from player(tmp_path_factory.mktemp("newest"), NEWEST)


@pytest.fixture
def play_on_the_last(tmp_path):
    yield from player(tmp_path, "0.35.0")


def not_passed(results):
    return {name: each.status for name, each in results.items() if each.status != "passed"}


OF_STOCK = {"TRA-6.window-edge": "failed", "TRA-6.longest.full": "failed"}
"""docs/exact/connectors.md gives their causes."""
NO_STATE = {"TRA-7.load.state": "unsupported"}
"""vLLM does not start a model with recurrent layers beside a connector without `SupportsHMA`."""


def test_stock_fails_only_for_its_own_faults(play):
    assert not_passed(play("TRA-6")) == OF_STOCK


def test_so_does_the_release_before(play_on_the_last):
    assert not_passed(play_on_the_last("TRA-6")) == OF_STOCK
    assert not_passed(play_on_the_last("TRA-7", connector=connector())) == NO_STATE


@pytest.mark.parametrize("edit", EDITS)
def test_a_fault_in_vllm_is_caught(play, edit, tmp_path):
    check = EDITS[edit][0]
    assert play(check, edit, shipped(tmp_path))[check].status == "failed"


@pytest.mark.parametrize("role", ["kv_both", "kv_producer"])
def test_a_sound_connector_passes_alone_and_between_two_engines(play, role):
    results = play(("TRA-7", "TRA-8.search.own"), connector=connector("SavesBySlot", role))
    assert not_passed(results) == NO_STATE


def test_vllms_example_ignores_salts_and_chunks(play, tmp_path):
    faults = {"TRA-7.near-repeat.full": "failed", "TRA-7.chunks.full": "failed"}
    assert not_passed(play("TRA-7", connector=shipped(tmp_path))) == NO_STATE | faults


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("KeyedByOneBlock", "TRA-7.near-repeat.full"),
        ("SavesEarly", "TRA-7.chunks.full"),
        ("CopiesNothing", "TRA-7.load.full"),
    ],
)
def test_a_fault_in_a_connector_is_caught(play, name, check):
    assert play(check, connector=connector(name))[check].status == "failed"


@pytest.mark.parametrize("policy", ["fail", "recompute"])
def test_a_load_that_fails_within_its_step_is_no_fault(play, policy):
    losing = connector("LosesBlocks", kv_load_failure_policy=policy)
    result = play("TRA-7.load.full", connector=losing)["TRA-7.load.full"]
    assert result.status == "passed"
    assert result.reached["failed load"]


def test_a_connector_that_loads_nothing_passes_nothing(play):
    results = play("TRA-7", connector=connector("OffersNothing"))
    assert {each.status for each in results.values()} == {"unsupported"}


def test_one_that_needs_a_device_is_a_misfit(play):
    for each in play("TRA-7", connector=connector("NeedsADevice")).values():
        assert (each.status, each.misfit) == ("unsupported", True)
        assert "the connector does not run on the kit's CPU tensors" in each.reason


def test_the_option_runs_a_connector_and_withholds_its_secrets(project):
    given = connector(kv_connector_extra_config={"token": SECRET})
    narrowed = (
        "--vllm-guards-profile=exact",
        "--vllm-guards-only=transfers",
        "-k",
        "TRA-7.local-hit",
    )
    run = vllm(project, NEWEST, *narrowed, options={"connector": given}, env=EXAMPLES)
    assert run.checks("TRA-7.local-hit.full", "passed")
    assert SECRET not in run.output + json.dumps(run.report)


def test_a_connector_that_is_not_there_is_the_users_error(project):
    given = connector(kv_connector_extra_config={"token": SECRET})
    python = f"--vllm-guards-python={python_of(f'vllm-{NEWEST}')}"
    run = project.guards("vllm", python, options={"connector": given})
    assert run.code == 4
    assert "its module on PYTHONPATH" in run.output
    assert SECRET not in run.output
