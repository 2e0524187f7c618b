"""A broken engine stays red, whatever keeps its failing checks from running."""

import pytest

OFFSETS = "--vllm-guards-only=offsets"
CLAMPS = {"name": "clamps"}
HOOK = """
import os
import pytest

def pytest_vllm_guards_target(name, config):
    return "faults:planted"

def is_sound(item):
    return "OFF-1" in item.nodeid
"""
CONFTESTS = {
    "deselects": """
def pytest_collection_modifyitems(items):
    items[:] = filter(is_sound, items)
""",
    "sets -k": """
def pytest_configure(config):
    config.option.keyword = "OFF-1"
""",
    "skips": """
def pytest_runtest_setup(item):
    if not is_sound(item):
        pytest.skip("no GPU")
""",
    "expects failure": """
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xfail)
""",
    "exits early": """
def pytest_runtest_setup(item):
    if not is_sound(item):
        pytest.exit("enough", returncode=0)
""",
    "forces the exit code": """
def pytest_sessionfinish(session):
    pytest.exit("fine", returncode=0)
""",
    "runs no loop": """
def pytest_runtestloop():
    return True
""",
    "exits before collection": """
def pytest_sessionstart():
    pytest.exit("no GPU", returncode=0)
""",
    "only collects": """
def pytest_configure(config):
    config.option.collectonly = True
""",
}


def is_green(run):
    passing = run.report and run.report["complete"] and set(run.verdicts.values()) == {"pass"}
    return run.code == 0 or bool(passing)


# Any one of these that took effect would spoil the run, so they share one.
NARROWING = [
    "-k OFF-1",
    "--deselect vllm-guards/offsets::OFF-2 --deselect vllm-guards/offsets::OFF-3",
    "--collect-only",
    "--setup-plan",
    "vllm-guards/offsets::OFF-1.length",
    "--vllm-guards-write-baseline=guards.toml",
]


@pytest.mark.parametrize("inherited", [" ".join(NARROWING), "-m gpu -n2"], ids=["all", "workers"])
def test_addopts_narrow_nothing(project, inherited):
    project.write("pytest.ini", f"[pytest]\naddopts = {inherited}")
    run = project.guards("faults:planted", OFFSETS, options=CLAMPS)
    assert (run.code, run.report["complete"], run.verdicts) == (1, True, {"offsets": "fail"})


def test_the_environment_narrows_nothing(project):
    env = {"PYTEST_ADDOPTS": "-k OFF-1 --vllm-guards-only=padding"}
    run = project.guards("faults:planted", options=CLAMPS, env=env)
    assert (run.code, run.report["complete"], run.verdicts["offsets"]) == (1, True, "fail")
    assert "--vllm-guards-only is ignored in addopts" in run.output


@pytest.mark.parametrize("name", CONFTESTS)
def test_a_conftest_cannot_hide_a_failure(project, name):
    project.write("conftest.py", HOOK + CONFTESTS[name])
    run = project.guards("mine", OFFSETS, options=CLAMPS)
    assert not is_green(run), run.output
    assert "INTERNALERROR" not in run.output


def test_maxfail_leaves_the_report_incomplete(project):
    run = project.guards("faults:planted", "--maxfail=1", options=CLAMPS)
    assert (run.code, run.report["complete"], run.verdicts["padding"]) == (1, False, "unproven")


@pytest.mark.parametrize("flags", [[], ["--vllm-guards-write-baseline=guards.toml"]])
def test_a_lost_worker_leaves_the_report_incomplete(project, flags):
    dies = """
def pytest_runtest_call(item):
    if item.name == "OFF-2.minus-1":
        os._exit(0)
"""
    project.write("conftest.py", HOOK + dies)
    sound = {"name": "upstream_unmasked"}
    run = project.guards("mine", OFFSETS, "-n2", "--max-worker-restart=1", *flags, options=sound)
    assert (run.code, run.report["complete"], run.verdicts) == (1, False, {"offsets": "unproven"})
    assert "OFF-2.minus-1" in run.checks(status="not_run")
    assert not (project.folder / "guards.toml").exists()
