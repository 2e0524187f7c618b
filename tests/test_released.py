"""A program that was written against a release keeps working. Only public interfaces are used."""

import importlib.util
import shutil
import sys

import pytest
import signatures
import snapshot
from signatures import broken
from snapshot import stored


@pytest.fixture(params=snapshot.RELEASES, ids=lambda each: each.name)
def release(request):
    return request.param


def test_every_public_name_is_kept(release):
    assert broken(stored(release, "names"), signatures.public_names()) == []


def test_every_flag_ini_key_hook_and_fixture_is_kept(release, tmp_path):
    assert broken(stored(release, "plugin"), snapshot.plugin(tmp_path)) == []


def test_every_argument_of_the_command_is_kept(release):
    assert broken(stored(release, "command"), snapshot.command()) == []


@pytest.mark.parametrize("profile", snapshot.PROFILES)
@pytest.mark.parametrize("target", snapshot.TARGETS)
def test_every_check_id_is_kept(release, tmp_path, target, profile):
    released = snapshot.stored_checks(release, target, profile)
    assert released
    assert sorted(released - snapshot.checks(tmp_path, release, target, profile)) == []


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


def test_the_hook_example_passes(release, project):
    shutil.copytree(release / "examples" / "hook", project.folder, dirs_exist_ok=True)
    run = project.guards("toy")
    assert (run.code, run.verdicts) == (0, {"offsets": "pass"}), run.output


@pytest.mark.skipif(importlib.util.find_spec("vllm") is not None, reason="vLLM is installed")
def test_the_tests_for_a_fork_run_without_vllm(release, project):
    shutil.copy(release / "examples" / "test_fork_guards.py", project.folder)
    run = project.pytest()
    assert (run.code, "3 passed, 5 skipped" in run.output) == (0, True), run.output


def test_the_example_targets_can_be_made(release):
    code = """if True:
        from ascend_target import Ascend
        from sendnn_target import Sendnn
        from transformers_target import TransformersTarget

        made = Ascend(), Ascend(recompute=True), Sendnn(), TransformersTarget(mask=True)
        print(*(each.fork_safe for each in made))
    """
    output = snapshot.output_of(sys.executable, "-c", code, path=[release / "examples"])
    assert output == "True True True False\n"


def test_the_example_baseline_is_read(release, project):
    file = release / "examples" / "ci" / "vllm-guards.toml"
    run = project.guards(
        "reference", f"--vllm-guards-baseline={file}", "--vllm-guards-only=unassigned"
    )
    assert run.code == 1
    assert "stale" in run.report["gate"]["problems"]["UNA-1.batch"]
