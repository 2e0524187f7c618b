"""A script, a rerun and a printed command tell of their fault, whatever the project's settings."""

import os
import shlex
import subprocess
import sys

import pytest
from harness import Project
from reports import check, command, report

from pytest_vllm_guards.runner.reruns import outcome

ENGINE = """
    import pathlib
    from faults import planted
    from pytest_vllm_guards.contract import Unsupported

    def target():
        state = pathlib.Path("state").read_text()
        engine = planted("upstream_unmasked" if state == "mended" else "clamps")
        generate = engine.generate

        def maybe(request):
            if state == "unsupported" and "routed_experts_prompt_start" in request.params:
                raise Unsupported("not today")
            return generate(request)

        engine.generate = maybe
        return engine
"""
# Should a script ever write and run a script again, this ends the chain.
BOUND = """
    import os
    os.environ["DEPTH"] = os.environ.get("DEPTH", "") + "x"
    if len(os.environ["DEPTH"]) > 2:
        os._exit(9)
"""
INI = """
    [pytest]
    pythonpath = .
    addopts = -p bound --junitxml=junit.xml --vllm-guards-repro=repro
    log_file = log.txt
    vllm_guards_target = mine:target
    vllm_guards_only = offsets
    vllm_guards_settle = 0
    vllm_guards_report = report.json
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("found"))
    for name, text in {"mine.py": ENGINE, "bound.py": BOUND, "pytest.ini": INI}.items():
        project.write(name, text)
    project.write("state", "broken")
    run = project.pytest("--vllm-guards-write-baseline=guards.toml")
    (finding,) = run.report["findings"]
    assert finding["confirmed"] is True
    project.write("pytest.ini", INI + "    vllm_guards_baseline = guards.toml\n")
    return project, finding


def script(found, state, *python):
    project, finding = found
    project.write("state", state)
    file = project.folder / "repro" / finding["script"]
    return subprocess.run([sys.executable, *python, file], capture_output=True).returncode


def files(project):
    every = (each for each in project.folder.rglob("*") if each.is_file())
    kept = (each for each in every if each.suffix != ".pyc" and each.name != "state")
    return {each: each.stat().st_mtime_ns for each in kept}


def test_a_waived_fault_is_still_there_and_no_file_is_touched(found, monkeypatch):
    project, finding = found
    before, inherited = files(project), "--cache-clear --vllm-guards-write-baseline=new.toml"
    monkeypatch.setenv("PYTEST_ADDOPTS", inherited)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(project.folder)
    assert script(found, "broken") == 1
    assert command("rerun", finding["id"]).code == 1
    words = shlex.split(finding["repeat"])[1:]
    assert project.finish(project.popen(*words, env={"PYTEST_ADDOPTS": inherited})).code == 1
    assert script(found, "mended") == 0
    assert files(project) == before


def test_a_script_that_cannot_tell_says_so(found, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert script(found, "unsupported") == 2
    for name, value in {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # As with no kit.
        "PYTEST_PLUGINS": "no_such_plugin",
        "PYTHONPATH": os.fspath(found[0].write("bare/pytest.py", "raise ImportError").parent),
    }.items():
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert script(found, "broken") == 2, name


@pytest.mark.parametrize(
    ("states", "code"),
    [
        (["passed", "passed"], 0),
        (["error", "crashed"], 1),
        (["passed", "unsupported"], 2),
        (["passed", "not_run"], 2),
        ([], 2),
    ],
)
def test_a_fault_is_gone_only_if_each_of_its_checks_passed(states, code):
    checks = [check(f"OFF-2.{n}", each) for n, each in enumerate(states)]
    assert outcome(report(*checks), {each.id for each in checks}) == code


def test_a_weaker_limit_in_addopts_gives_way_to_the_ini_key_and_a_stricter_one_counts(project):
    project.write("pytest.ini", "[pytest]\nvllm_guards_examples = 30")
    inherited = "--vllm-guards-examples=1 -o vllm_guards_memory=99999 --vllm-guards-timeout=20"
    run = project.guards("reference", "-k", "OFF-1.length", env={"PYTEST_ADDOPTS": inherited})
    assert shlex.split(run.report["run"]["command"])[2:] == [
        "--vllm-guards-timeout=20",
        "--vllm-guards-settle=0",
        "--vllm-guards-examples=30",
    ]
    assert "--vllm-guards-examples is ignored in addopts" in run.output


def test_a_node_id_that_pytest_prints_can_be_typed_again(project):
    project.write("pytest.ini", "[pytest]")
    project.folder = project.write("below/file", "").parent
    run = project.guards("reference", "-v", "-k", "OFF-3.minus-1")
    (printed,) = [line.split()[0] for line in run.output.splitlines() if " PASSED " in line]
    again = project.guards("reference", printed)
    assert list(again.checks(status="passed")) == ["OFF-3.minus-1"]


def test_the_help_names_each_profile(project):
    assert "core, hardened, serving" in " ".join(project.pytest("--help").output.split())
