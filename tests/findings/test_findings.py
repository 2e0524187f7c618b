"""Failures are grouped by cause, and each finding has a script that tells broken from mended."""

import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from reports import command
from servers import running, serving
from unsteady import Habits, launching

from pytest_vllm_guards.isolation import tracebacks

PROFILE, REPRO = "--vllm-guards-profile=hardened", "--vllm-guards-repro=repro"
SELECTION = "OFF-2.2e31 or OFF-2.2e63 or LIM-3.stop.size-1025 or NUM-3.top_k.2e63"


def launched(folder, habit, number=0):
    url, flag = launching(folder, habit, number)
    return running(url, flag.partition("=")[2])


def script(file, *arguments):
    """With no site-packages, so that it can use only the standard library."""
    done = subprocess.run([sys.executable, "-I", "-S", file, *arguments], capture_output=True)
    return done.returncode


def test_three_faults_are_three_findings_with_three_scripts(project):
    url, launch = launching(project.folder, "has_three_faults")
    run = project.guards(url, launch, PROFILE, REPRO, "--vllm-guards-timeout=1", "-k", SELECTION)
    found = run.report["findings"]
    assert [(each["severity"], each["confirmed"]) for each in found] == [
        ("crash", True),
        ("hang", True),
        ("internal_error", True),
    ]
    assert len(found[0]["checks"]) > 1
    listed = sorted(name for each in found for name in each["checks"])
    assert listed == sorted(run.checks(status="failed"))
    assert len({each["fix"] for each in found}) == 3
    assert {each["reach"] for each in found} == {"http"}
    during, _, after = run.output.partition("[100%]")
    assert all(during.count(it["summary"]) == after.count(it["summary"]) == 1 for it in found)
    assert len(run.output.partition("vllm-guards: findings")[2].splitlines()) <= 60

    for finding, fault in zip(found, ("offset", "top_k", "stop"), strict=True):
        file = project.folder / "repro" / f"{finding['id']}.py"
        assert finding["script"] == file.name
        (project.folder / fault).touch()
        with launched(project.folder, "has_three_faults") as url:
            assert script(file, url) == 0
    page = file.with_suffix(".md").read_text()
    assert "alert(1)" in page
    assert "\x1b" not in page + file.read_text()


@pytest.mark.parametrize(
    ("habit", "number", "selection", "severity"),
    [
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


@pytest.mark.parametrize("flag", ["-q", "-n1"])
def test_a_finding_has_a_line_of_its_own_before_the_end(project, flag):
    run = project.guards(
        "faults:planted", flag, "-k", "OFF-2.minus-1 or OFF-2.minus-2", options={"name": "clamps"}
    )
    (finding,) = run.report["findings"]
    during = run.output.partition("[100%]")[0]
    assert during.count(f"\nvllm-guards: found lax  {finding['summary']}") == 1


SIGNALLER = """
    import os, signal
    from {module} import {owner} as owner

    real = owner.{function}

    def signalling(*arguments, **named):
        open("signalled", "w").close()
        os.kill(os.getpid(), {number})
        return real(*arguments, **named)

    owner.{function} = signalling
"""


@pytest.mark.parametrize(
    ("moment", "number", "flag", "code"),
    [
        ("runner.conductor.Conductor.describe", signal.SIGTERM, "-n1", 2),
        ("reproductions.proof.Prover.prove", signal.SIGINT, "-q", 2),
        ("reproductions.folder.write", signal.SIGTERM, "-q", 1),
    ],
)
def test_a_signal_at_any_moment_leaves_a_report_and_a_junit_file(
    project, moment, number, flag, code
):
    module, owner, function = f"pytest_vllm_guards.{moment}".rsplit(".", 2)
    names = {"module": module, "owner": owner, "function": function, "number": int(number)}
    project.write("signaller.py", SIGNALLER.format(**names))
    flags = (flag, "-psignaller", REPRO, "--junitxml=junit.xml", "-k", "OFF-2.minus")
    run = project.guards("faults:planted", *flags, options={"name": "clamps"})
    assert (project.folder / "signalled").exists()
    assert (run.code, "Traceback" in run.output) == (code, False)
    assert ElementTree.parse(project.folder / "junit.xml").find("testsuite") is not None
    scripts = [project.folder / "repro" / each["script"] for each in run.report["findings"]]
    assert [each.exists() for each in scripts] == ([] if "describe" in moment else [True])


def test_what_only_the_kit_can_reach_ranks_last_and_says_so(project):
    planted = {"name": "knows_only_minus_one"}
    run = project.guards("hardened_faults:planted", PROFILE, "-k", "GRA-6", options=planted)
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["defence_in_depth"]) == ("lax", True)
    assert "defence in depth" in run.output


def test_a_logged_error_gives_a_place():
    raised = tracebacks.logged("(Core pid=1) ERROR 12-26 09:05:47 [scheduler.py:26] Rejected [0]")
    assert raised.frames[0][:2] == ("scheduler.py", 26)
