"""Each requirement about traffic catches a fault in real vLLM. pytest finds this only by name."""

import contextlib
import dataclasses
from pathlib import Path

from edited_target import EDITS
from engines import NEWEST, python_of
from harness import ROOT

from pytest_vllm_guards.contract.requirements import REQUIREMENTS
from pytest_vllm_guards.isolation.launcher import Location
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.runner.conductor import Conductor
from pytest_vllm_guards.runner.settings import Settings

GUARDS = ("cancellation", "batching", "caching")


def test_every_requirement_has_an_edit():
    wanted = {each.id for each in REQUIREMENTS.values() if each.guard in GUARDS}
    assert {each.partition(".")[0] for each in EDITS} == wanted


def test_each_edit_turns_its_check_red(tmp_path):
    named = tmp_path / "edit"
    named.touch()
    python, options = str(python_of(f"vllm-{NEWEST}")), {"named_in": str(named)}
    settings = Settings("vllm", python=python, options=options, timeout=15, settle=0)
    folders = (str(Path(__file__).parent), str(ROOT / "examples" / "guarded_vllm"))
    conductor = Conductor(settings, Location("edited_target", "Edited", folders), lambda line: None)
    with contextlib.closing(conductor.pool):
        engine = conductor.describe()
        checks = {each.id: each for each in catalogue(GUARDS, engine)}

        def status(check, edit):
            if edit:
                conductor.pool.end_all()
                named.write_text(edit)
            renamed = dataclasses.replace(checks[check], id=f"{check}.{bool(edit)}")
            result = conductor.result(renamed, [], engine)
            print(check, result.status, result.reason or result.got)
            return result.status

        assert {each: status(each, "") for each in EDITS} == dict.fromkeys(EDITS, "passed")
        assert {each: status(each, each) for each in EDITS} == dict.fromkeys(EDITS, "failed")
