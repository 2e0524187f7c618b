"""What test_blame.py cannot show: that real processes, and pytest, act as its scripted ones."""

import shlex
import xml.etree.ElementTree as ET

import pytest
from harness import results
from servers import serving
from unsteady import launching

OFFSETS = "--vllm-guards-only=offsets"
KEEP = ("--junitxml=j.xml", "--vllm-guards-write-baseline=b.toml")


def judged(project, habit, number=0, *flags, settle=0):
    url, launch = launching(project.folder, habit, number)
    return project.guards(url, launch, OFFSETS, "--vllm-guards-timeout=2", *flags, settle=settle)


def failed(run):
    return {name: check["outcome"] for name, check in run.checks(status="failed").items()}


def incidents(run):
    return {each["id"]: each["confirmed"] for each in run.report["incidents"]}


def test_a_worker_that_dies_late_and_is_replaced_is_pinned_on_its_request(project):
    run = judged(project, "loses_its_worker", 0.2, "-k", "OFF-2.2e31 or OFF-2.2e63", settle=0.6)
    assert (run.code, failed(run), incidents(run)) == (1, {"OFF-2.2e31": "crashed"}, {})
    assert "1 failed, 1 passed" in run.output


def test_the_default_wait_sees_a_death_after_the_only_check(project):
    url, launch = launching(project.folder, "dies_later", 1)
    run = project.pytest(f"--vllm-guards-target={url}", launch, "vllm-guards/offsets::OFF-2.2e31")
    assert run.code == 1
    assert "after the reply" in run.output


def test_the_command_of_a_leak_sends_all_that_it_needs(project):
    run = judged(project, "leaks", 2, "-k", "OFF-2.2e31 or OFF-2.2e63")
    ((name, outcome),) = failed(run).items()
    assert (run.code, outcome, incidents(run)) == (1, "crashed", {})
    assert len(run.checks()[name]["history"]) == 2
    assert project.pytest(*shlex.split(run.checks()[name]["repeat"])[1:]).code == 1


@pytest.mark.parametrize(
    ("habit", "incident", "flags"),
    [
        ("dies_once_in_a_control", "RUN-3.crashed", ()),
        ("errs_once", "RUN-3.errored", ("--reruns=1",)),
    ],
)
def test_harm_that_came_once_is_red_everywhere(project, habit, incident, flags):
    run = judged(project, habit, 0, "--vllm-guards-examples=1", *flags, *KEEP)
    assert (run.code, failed(run), incidents(run)) == (1, {}, {incident: False})
    (failure,) = ET.parse(project.folder / "j.xml").iter("failure")
    assert incident in failure.text
    assert "RUN-3" not in (project.folder / "b.toml").read_text()
    assert "unconfirmed" in run.report["gate"]["problems"][incident]


@pytest.mark.parametrize(
    ("habit", "check", "outcome"),
    [
        ("errs_once_and_dies_on_token_ids", "OFF-2.minus-1", "crashed"),
        ("says_nothing", "OFF-1.zero", "errored"),
    ],
)
def test_what_looks_like_a_missing_feature_is_a_failure(project, habit, check, outcome):
    run = judged(project, habit, 0, "-k", check)
    assert (run.code, failed(run)) == (1, {check: outcome})


def test_an_error_in_discovery_fails_the_run_and_hides_no_other_check(project):
    with serving("errs-on-token-ids") as server:
        run = project.guards(server.url, OFFSETS, "-k", "OFF-2.2e31 or OFF-5.length.tokens")
    assert (run.code, incidents(run)) == (1, {"RUN-1.token-prompt": True})
    assert failed(run) == {"OFF-5.length.tokens": "errored"}
    assert run.statuses("OFF-2.2e31") == {"passed"}
    assert "could not see the engine's processes" in run.output
    (probe,) = [each for each in run.report["findings"] if "RUN-1.token-prompt" in each["checks"]]
    assert probe["repeat"].endswith("OFF-2.2e31")  # One check that passes, and not the whole run.


@pytest.mark.parametrize("status", [429, 503])
def test_a_rate_limit_is_waited_out(project, status):
    with serving(f"rate-limit-{status}") as server:
        run = project.guards(server.url, OFFSETS, "-k", "OFF-2.2e or OFF-2.minus")
    assert (run.code, failed(run), incidents(run)) == (0, {}, {})


def test_a_server_that_stays_busy_leaves_the_run_incomplete(project):
    def meddle(handler, body):
        busy = (body or {}).get("routed_experts_prompt_start") == 2**31
        return busy and not handler.answer(429, {}, **{"Retry-After": "3600"})

    with serving(meddle=meddle) as server:
        run = project.guards(server.url, OFFSETS, "-k", "OFF-2.2e")
    assert (run.code, run.report["complete"], run.verdicts) == (1, False, {"offsets": "unproven"})
    assert "busy" in run.checks()["OFF-2.2e31"]["reason"]


def test_a_projects_own_time_limit_does_not_cut_the_run_short(project):
    project.write("pytest.ini", "[pytest]\ntimeout = 0.01\n")
    assert project.guards("reference", "vllm-guards/offsets::OFF-2.2e31", settle=0.1).code == 0


def test_an_idle_engine_that_answers_before_the_deadline_has_not_hung():
    found = results("unruly:Unruly", "OFF-3.minus-1", options={"how": "dawdle", "cpu_only": True})
    assert [each.status for each in found] == ["passed"]


@pytest.mark.parametrize("how", ["exception", "late_exception"])
def test_an_exception_in_a_stand_in_is_no_failure_of_the_engine(how):
    options = {"how": how, "stand_ins": ["unruly"]}
    (result,) = results("unruly:Unruly", "OFF-3.minus-1", options=options, settle=1)
    assert result.status == "error"
    assert "a stand-in raised" in result.reason
