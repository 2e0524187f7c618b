"""A program that follows the user docs of a release keeps working, and what it stored opens."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest
import signatures
import snapshot
from reports import STORED, check
from signatures import broken
from snapshot import EXAMPLES, RELEASES, stored

from pytest_vllm_guards import __version__
from pytest_vllm_guards.baseline.gate import review
from pytest_vllm_guards.baseline.model import read_baseline
from pytest_vllm_guards.baseline.writing import rewritten
from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.report.storage import read_report


def lost(kind, current):
    return [problem for each in RELEASES for problem in broken(stored(each, kind), current)]


def test_every_documented_name_is_kept():
    assert lost("names", signatures.public_names()) == []


def test_every_flag_ini_key_hook_and_fixture_is_kept(tmp_path):
    assert lost("plugin", snapshot.plugin(tmp_path)) == []


def test_every_argument_of_the_command_is_kept():
    assert lost("command", snapshot.command()) == []
    program = Path(sys.executable).with_name("vllm-guards")
    assert snapshot.output_of(program, "--version").strip() == __version__


@pytest.mark.parametrize(
    ("target", "profile"),
    [
        ("reference", "serving"),
        ("described:Everything", "hardened"),
        ("described:Bare", "hardened"),
    ],
)
def test_every_check_id_is_kept(tmp_path, target, profile):
    released = snapshot.stored_checks(RELEASES, target)
    assert released
    assert sorted(released - snapshot.checks(tmp_path, target, profile)) == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_every_profile_keeps_its_guards(release):
    profiles = {
        name: it["guards"] for name, it in stored(release, "checks").items() if "guards" in it
    }
    assert profiles
    assert profiles == {name: sorted(PROFILES[name]) for name in profiles}


@pytest.mark.parametrize(
    ("later", "problem"),
    [
        (lambda a, b=1, c=2, *, d=3: None, None),
        (lambda a=0, b=1: None, None),
        (lambda a: None, "f lost: takes b"),
        (lambda a, b: None, "f now needs b"),
        (lambda a, b=2: None, "f lost: b = 1"),
        (lambda a, c=0, b=1: None, "f lost: b is number 2"),
        (lambda a, b=1, *, c: None, "f now needs c"),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(later, problem):
    before = {"f": signatures.facts(lambda a, b=1: None)}
    problems = broken(before, {"f": signatures.facts(later)})
    assert problem in problems if problem else problems == []


def test_the_hook_example_passes(project):
    shutil.copytree(EXAMPLES / "hook", project.folder, dirs_exist_ok=True)
    run = project.guards("toy")
    assert (run.code, run.verdicts) == (0, {"offsets": "pass"}), run.output


@pytest.mark.skipif(importlib.util.find_spec("vllm") is not None, reason="vLLM is installed")
def test_the_tests_for_a_fork_run_without_vllm(project):
    shutil.copy(EXAMPLES / "test_fork_guards.py", project.folder)
    run = project.pytest()
    assert (run.code, "3 passed, 5 skipped" in run.output) == (0, True), run.output


def test_the_example_targets_can_be_made():
    code = """if True:
        from ascend_target import Ascend
        from sendnn_target import Sendnn
        from transformers_target import TransformersTarget

        made = Ascend(), Ascend(recompute=True), Sendnn(), TransformersTarget(mask=True)
        print(*(each.fork_safe for each in made))
    """
    output = snapshot.output_of(sys.executable, "-c", code, path=[EXAMPLES])
    assert output == "True True True False\n"


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_the_example_baseline_is_read(release):
    baseline = read_baseline(release / "examples" / "ci" / "vllm-guards.toml")
    waiver, problem = review(check("UNA-1.batch", "accepted"), baseline)
    assert (bool(waiver), problem) == (True, "")
    assert "stale" in review(check("UNA-1.batch"), baseline)[1]


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda each: each.name)
def test_a_stored_baseline_loses_nothing_when_it_is_written_again(folder):
    baseline, (report, _) = (
        read_baseline(folder / "baseline.toml"),
        read_report(folder / "report.json"),
    )
    assert rewritten(baseline, report.checks, report.guards).startswith(baseline.text)
