"""Failures are grouped by cause, and each finding has a script that tells broken from mended."""

import ast
import math
import subprocess
import sys

import hypothesis
import pytest
from harness import Project
from hypothesis import strategies as st
from reports import command
from servers import running, serving
from unsteady import Habits, launching

from pytest_vllm_guards.checks.causes import Place
from pytest_vllm_guards.findings.clues import Clue
from pytest_vllm_guards.findings.grouping import Failure, findings
from pytest_vllm_guards.isolation import tracebacks
from pytest_vllm_guards.report.model import CheckResult
from pytest_vllm_guards.reproductions.literals import literal

PROFILE, REPRO = "--vllm-guards-profile=hardened", "--vllm-guards-repro=repro"
SELECTION = "OFF-2.2e or NUM-3.routed or LIM-3.stop.size or top_k.2e or top_k.minus or stop.surro"


def launched(folder, habit, number=0):
    url, flag = launching(folder, habit, number)
    return running(url, flag.partition("=")[2])


def script(file, *arguments):
    """With no site-packages, so that it can use only the standard library."""
    done = subprocess.run([sys.executable, "-I", "-S", file, *arguments], capture_output=True)
    return done.returncode


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("three"))
    url, launch = launching(project.folder, "has_three_faults")
    flags = (launch, PROFILE, REPRO, "--vllm-guards-timeout=1", "-k", SELECTION)
    return project, project.guards(url, *flags)


def test_three_faults_are_three_findings_with_three_scripts(three):
    project, run = three
    found = run.report["findings"]
    assert [(each["severity"], each["confirmed"]) for each in found] == [
        ("crash", True),
        ("hang", True),
        ("internal_error", True),
    ]
    assert all(len(each["checks"]) > 1 for each in found)
    listed = sorted(name for each in found for name in each["checks"])
    assert listed == sorted(run.checks(status="failed"))
    assert len({each["fix"] for each in found}) == 3
    assert all(run.output.count(each["summary"]) == 1 for each in found)
    assert len(run.output.partition("vllm-guards: findings")[2].splitlines()) <= 60

    for finding, fault in zip(found, ("offset", "top_k", "stop"), strict=True):
        file = project.folder / "repro" / f"{finding['id']}.py"
        with launched(project.folder, "has_three_faults") as url:
            assert script(file, url) == 1
        (project.folder / fault).touch()
        with launched(project.folder, "has_three_faults") as url:
            assert script(file, url) == 0
    page = file.with_suffix(".md").read_text()
    assert "alert(1)" in page
    assert "<script>" not in page
    assert "\x1b" not in page + file.read_text()

    # The script's own rule for a remote address, with every way to connect taken out.
    source = file.read_text().partition("\ndef connect(")[0]
    assert "http.client." not in source
    project.write("head.py", source)
    assert script(project.folder / "head.py", "http://example.invalid") == 2
    assert script(project.folder / "head.py", "http://example.invalid", "--allow-remote") == 0


@pytest.mark.parametrize(
    ("habit", "number", "selection", "severity"),
    [
        ("clamps", 0, "OFF-2.minus", "lax"),
        ("ignores_n", 0, "LIM-4.n-2", "wrong_reply"),
        ("dies_later", 0.3, "OFF-2.2e31", "crash"),
    ],
)
def test_other_faults_have_scripts_too(project, habit, number, selection, severity):
    url, launch = launching(project.folder, habit, number)
    run = project.guards(url, launch, PROFILE, REPRO, "-k", selection, settle=3 * number)
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["confirmed"]) == (severity, True)
    file = project.folder / "repro" / finding["script"]
    with launched(project.folder, habit, number) as url:
        assert script(file, url) == 1
    (project.folder / "mended").touch()
    with launched(project.folder, "clamps") as url:
        assert script(file, url) == 0
    assert script(file, url) == 2  # Nothing serves there now.


def test_a_server_that_the_kit_cannot_restart_gets_a_script_that_was_not_run(project):
    meddle = Habits(project.folder).clamps
    with serving(meddle=lambda handler, body: body and meddle(handler, body)) as server:
        run = project.guards(server.url, REPRO, "-k", "OFF-2.minus")
        (finding,) = run.report["findings"]
        assert finding["confirmed"] is False
        assert script(project.folder / "repro" / finding["script"], server.url) == 1


def test_a_rerun_is_short_and_files_of_the_users_are_left_alone(project, monkeypatch):
    flags, options = (REPRO, "-n1", "-k", "OFF-2.minus"), {"name": "clamps"}
    run = project.guards("faults:planted", *flags, options=options)
    (finding,) = run.report["findings"]
    assert finding["confirmed"] is True
    assert f"vllm-guards rerun {finding['id']}" in run.output
    mine = project.folder / "repro" / finding["script"]
    mine.write_text(edited := "# mine\n" + mine.read_text())
    again = project.guards("faults:planted", *flags, options=options)
    assert again.report["findings"][0]["id"] == finding["id"]
    assert mine.read_text() == edited
    assert "is left alone" in again.output

    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PYTHONPATH", run.report["run"]["pythonpath"])
    assert command("rerun", finding["id"]).code == 1
    assert command("rerun", "another").code == 2


def test_a_folder_that_cannot_be_written_stops_the_run_before_the_engine_starts(project):
    project.write("repro", "a file")
    run = project.guards("reference", REPRO)
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert "it is not a folder" in run.output
    assert "starting" not in run.output


def failure(name, kinds, frame=None, outcome="crashed", severity="crash"):
    check = CheckResult(
        id=name, guard="", requirement=name[:5], status="failed", outcome="crashed", confirmed=True
    )
    place = frame and Place(*frame)
    what = f"{kinds} of {name[6:]}"
    return Failure(
        check, Clue(severity=severity, outcome=outcome, kinds=kinds, place=place, what=what)
    )


@pytest.mark.parametrize(
    ("one", "other", "count"),
    [
        ((["a"], ("E", "f.py", 1, "f", "g()")), (["b"], ("E", "f.py", 1, "f", "g()")), 1),
        ((["a"], ("E", "f.py", 1, "f", "g()")), (["a"], ("E", "f.py", 2, "f", "h()")), 2),
        ((["a"], ("E", "f.py", 1, "f", "g()")), (["a"],), 1),
        ((["a"],), (["a", "b"],), 1),
        ((["a"],), (["b"],), 2),
        ((["a"],), (["long-a"],), 2),
        ((["a"],), (["a"], None, "hung", "hang"), 2),
    ],
)
def test_what_makes_one_finding(one, other, count):
    assert len(findings([failure("NUM-3.x", *one), failure("NEI-3.x", *other)])) == count


def test_what_only_the_kit_can_reach_ranks_last_and_says_so(project):
    planted = {"name": "knows_only_minus_one"}
    run = project.guards("hardened_faults:planted", PROFILE, "-k", "GRA-6", options=planted)
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["defence_in_depth"]) == ("lax", True)
    assert "defence in depth" in run.output


def test_a_logged_error_gives_a_place():
    raised = tracebacks.logged("(Core pid=1) ERROR 12-26 09:05:47 [scheduler.py:26] Rejected [0]")
    assert raised.frames[0][:2] == ("scheduler.py", 26)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@hypothesis.example(["(" * 60_000 + "b\ud800" + ")" * 60_000, [7] * 999, [*range(50), 60, 61]])
@hypothesis.example([f"w{n}" for n in range(1025)])
@hypothesis.example({str(n): 1.0 for n in range(1025)})
@hypothesis.given(
    st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))
)
def test_a_literal_is_its_value_and_only_data(value):
    text = literal(value)
    names = {each.id for each in ast.walk(ast.parse(text)) if isinstance(each, ast.Name)}
    assert names <= {"float", "list", "range", "str", "n"}
    assert eval(text) == value
    assert len(text) < 5000
    assert math.isnan(eval(literal(math.nan)))
