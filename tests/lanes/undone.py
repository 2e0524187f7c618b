"""The profile `exact` catches each released fix of vLLM that is undone.

Each takes a start of the engine, so pytest finds them only by this file's name.
"""

import pytest
from engines import NEWEST, fork, vllm
from undone_fixes import FIXES

from pytest_vllm_guards.contract.requirements import REQUIREMENTS


def statuses(project, fixes, env=None):
    """Of the checks that catch them."""
    guards = {it.caught_by: REQUIREMENTS[it.caught_by.partition(".")[0]].guard for it in fixes}
    flags = ["--vllm-guards-profile=exact", f"--vllm-guards-only={','.join({*guards.values()})}"]
    nodes = [f"vllm-guards/{guard}::{check}" for check, guard in guards.items()]
    options = {"parsers": sorted({each.parser for each in fixes if each.parser})}
    run = vllm(project, NEWEST, *flags, *nodes, env=env or {}, options=options)
    return {run.checks()[each]["status"] for each in guards}


def test_stock_passes_each_of_these_checks(project):
    assert statuses(project, FIXES.values()) == {"passed"}


@pytest.mark.parametrize("name", FIXES)
def test_an_undone_fix_fails_its_check(project, name):
    env = fork(project.folder, NEWEST, *FIXES[name].edits)
    assert statuses(project, [FIXES[name]], env) == {"failed"}, FIXES[name].symptom
