import shlex
import shutil
import xml.etree.ElementTree as ET

import jsonschema
import pytest
from harness import ROOT

from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.report.storage import schema

OFFSETS = "--vllm-guards-only=offsets"
CLAMPS = {"name": "clamps"}
CUDA = "raise ImportError('libcuda.so.1')"


def test_the_reference_engine_passes_everything(project):
    run = project.guards("reference", cold=True)
    assert run.code == 0
    assert run.verdicts == dict.fromkeys(PROFILES["core"], "pass")
    assert run.statuses() == {"passed"}
    assert run.report["complete"] is True
    assert len(run.checks()) == len(run.report["checks"])
    assert "vllm-guards: starting reference" in run.output
    assert {each.name for each in project.folder.iterdir()} <= {"report.json", ".pytest_cache"}


def test_a_failure_says_what_a_maintainer_needs_and_its_command_repeats_it(project):
    run = project.guards("faults:planted", OFFSETS, options={"name": "upstream_scheduler_assert"})
    assert (run.code, run.verdicts) == (1, {"offsets": "fail"})
    assert (
        "crash  routed_experts_prompt_start=1 (the prompt's length) kills the engine  "
        "(a caller in the engine's process; 22 checks)\n"
        "  check     OFF-1.one-token\n"
        "  sent      prompt=[1]  max_tokens=1  temperature=0  routed_experts_prompt_start=1\n"
        "  expected  accepted\n"
        "  got       crashed: AssertionError in upstream_scheduler_assert (faults.py, line "
    ) in run.output
    assert any(line.startswith("offsets     fail") for line in run.output.splitlines()[-5:])
    jsonschema.validate(run.report, schema())

    again = project.pytest(*shlex.split(run.checks()["OFF-1.length"]["repeat"])[1:])
    assert again.code == 1
    assert " 1 failed in " in again.output


def test_without_the_flag_nothing_changes_and_nothing_heavy_is_imported(project):
    project.write(
        "test_own.py",
        """
        import sys

        def test_own():
            assert not {"numpy", "tiktoken", "tokenizers", "torch", "msgspec"} & set(sys.modules)
            assert "pytest_vllm_guards.plugin" in sys.modules
        """,
    )
    run = project.pytest(cold=True)
    assert run.code == 0
    assert " 1 passed in " in run.output
    assert "vllm-guards:" not in run.output


def test_a_forks_conftests_tests_and_addopts_stay_out(project):
    project.write("conftest.py", CUDA)
    project.write("tests/conftest.py", CUDA)
    project.write("tests/test_own.py", CUDA)
    project.write(
        "pytest.ini",
        """
        [pytest]
        testpaths = tests
        addopts = --optional --strict-markers tests
        filterwarnings = error
        """,
    )
    assert project.guards("reference", OFFSETS).code == 0


def test_the_hook_example(project):
    shutil.copytree(ROOT / "examples/hook", project.folder, dirs_exist_ok=True)
    run = project.guards("toy")
    assert (run.code, run.verdicts) == (0, {"offsets": "pass"})
    engine = project.folder / "toy_engine.py"
    engine.write_text(engine.read_text().replace("<= len(prompt):", "< len(prompt):"))
    assert project.guards("toy").verdicts == {"offsets": "fail"}


def test_the_hook_may_answer_with_a_class_of_its_own(project):
    project.write("tests/conftest.py", CUDA)
    project.write(
        "conftest.py",
        """
        from pytest_vllm_guards.targets.reference import ReferenceTarget

        class Mine(ReferenceTarget):
            pass

        def pytest_vllm_guards_target(name, config):
            return Mine
        """,
    )
    assert project.guards("mine", OFFSETS).code == 0


def test_an_entry_point_names_a_target(project):
    project.write("lib/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    project.write(
        "lib/mine-1.dist-info/entry_points.txt", "[vllm_guards.targets]\nmine = faults:planted"
    )
    run = project.guards(
        "mine", OFFSETS, options=CLAMPS, env={"PYTHONPATH": str(project.folder / "lib")}
    )
    assert run.verdicts == {"offsets": "fail"}


def test_ini_keys_configure_a_run_and_leave_a_projects_own_tests_runnable(project):
    project.write("tests/test_own.py", "def test_own(): pass")
    project.write(
        "pyproject.toml",
        """
        [tool.pytest.ini_options]
        vllm_guards_target = "faults:planted"
        vllm_guards_option = ["name=clamps"]
        vllm_guards_only = "offsets"
        vllm_guards_timeout = 20
        vllm_guards_settle = 0
        vllm_guards_report = "report.json"
        """,
    )
    assert project.pytest().verdicts == {"offsets": "fail"}
    assert project.pytest("--vllm-guards-option=name=upstream_unmasked").code == 0
    own = project.pytest("tests")
    assert (own.code, own.report) == (0, None)


def test_k_and_lf_narrow_a_run(project):
    narrowed = project.guards("faults:planted", "-k", "OFF-1", options=CLAMPS)
    assert (narrowed.code, narrowed.report["complete"]) == (0, False)
    assert set(narrowed.verdicts.values()) == {"unproven"}
    failed = project.guards("faults:planted", OFFSETS, options=CLAMPS).checks(status="failed")
    again = project.guards("faults:planted", OFFSETS, "--lf", options=CLAMPS)
    assert again.checks(status="failed") == failed
    assert again.statuses() == {"failed", "not_run"}


def test_a_selection_that_proves_nothing_is_not_green(project):
    assert project.guards("reference", "-k", "nothing").code == pytest.ExitCode.NO_TESTS_COLLECTED
    assert (
        project.guards("unruly:Lacking", "-k", "OFF-4", options={"capability": "routing"}).code == 1
    )


def test_results_are_the_same_with_workers_and_reach_junit(project):
    alone = project.guards("faults:planted", OFFSETS, options=CLAMPS)
    shared = project.guards(
        "faults:planted", OFFSETS, "-n2", "--junitxml=junit.xml", options=CLAMPS
    )
    assert shared.code == 1
    assert shared.report["complete"] is True
    assert shared.report["checks"] == alone.report["checks"]
    cases = ET.parse(project.folder / "junit.xml").findall(".//testcase")
    failed = {each.get("name") for each in cases if each.find("failure") is not None}
    assert len(cases) == len(alone.checks())
    assert failed == set(alone.checks(status="failed"))


@pytest.mark.parametrize(
    ("target", "args", "message"),
    [
        ("nope", [], "unknown target 'nope'"),
        ("", [], "name the engine"),
        ("no_module:X", [], "finds no module named 'no_module'"),
        ("faults:X", [], "has no attribute 'X'"),
        ("faults:FAULTS", [], "must be a Target class"),
        ("a b:c", [], "not of the form"),
        ("reference", ["--vllm-guards-python=/no/python"], "no interpreter at /no/python"),
        ("reference", ["--vllm-guards-python=false"], "the engine did not start"),
        ("reference", ["--vllm-guards-option=colour=red"], "bad option"),
        ("reference", ["--vllm-guards-option=colour"], "KEY=VALUE"),
        ("reference", ["--vllm-guards-only=ofsets"], "no guard 'ofsets'"),
        ("reference", ["--vllm-guards-profile=all"], "unknown profile"),
        ("reference", ["--vllm-guards-timeout=nan"], "number of seconds"),
        ("reference", ["--vllm-guards-report=."], "it is a folder"),
        ("reference", ["vllm-guards/offsets::OFF-9"], "no check vllm-guards/offsets::OFF-9"),
        ("vllm", ["--vllm-guards-option=engine_args={oops"], "must be a JSON object"),
        ("vllm", [], "vllm-guards env"),
        ("unruly:WillNotStart", ["--vllm-guards-option=when=import"], "a_missing_cuda_library"),
        ("unruly:WillNotStart", ["--vllm-guards-option=when=start", "-n2"], "no device"),
        ("unruly:WillNotStart", ["--vllm-guards-option=when=abort"], "killed by signal"),
        ("unruly:WillNotStart", ["--vllm-guards-option=when=canary"], "generated nothing"),
        (
            "unruly:WillNotStart",
            ["--vllm-guards-option=when=hang", "--vllm-guards-start-timeout=1"],
            "no answer in 1 s",
        ),
    ],
)
def test_a_bad_set_up_gets_one_message_and_no_verdict(project, target, args, message):
    run = project.guards(target, *args)
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert run.output.count("ERROR") == 1
    assert message in run.output
    assert run.report is None or run.report["complete"] is False


def test_a_configuration_that_will_not_start_is_an_error_and_not_a_failure(project):
    run = project.guards("unruly:WillNotStart", OFFSETS, options={"when": "routing"}, cold=True)
    assert run.code == pytest.ExitCode.INTERNAL_ERROR
    assert run.verdicts == {"offsets": "unproven"}
    assert run.statuses() == {"passed", "error"}
    assert run.output.count("did not start: RuntimeError: no device") == 1


@pytest.mark.parametrize(
    ("capability", "guard", "verdict"),
    [
        ("offsets", "offsets", "unproven"),
        ("routing", "offsets", "pass"),
        ("drafts", "padding", "unproven"),
    ],
)
def test_a_guard_needs_its_main_requirements(project, capability, guard, verdict):
    run = project.guards(
        "unruly:Lacking", f"--vllm-guards-only={guard}", options={"capability": capability}
    )
    assert run.verdicts == {guard: verdict}
    assert run.code == (verdict != "pass")
    assert f"the target does not offer: {capability}" in run.output
