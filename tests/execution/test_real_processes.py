"""Harm is seen wherever it happens, and is pinned only on a check that repeats it."""

import shlex
import xml.etree.ElementTree as ET

import pytest
from harness import results
from servers import serving
from unsteady import launching

OFFSETS = "--vllm-guards-only=offsets"
SOME = ("-k", "OFF-2 and not search or OFF-1.length")


def judged(project, habit, number=0, *flags, settle=0):
    url, launch = launching(project.folder, habit, number)
    return project.guards(url, launch, OFFSETS, "--vllm-guards-timeout=2", *flags, settle=settle)


def failed(run):
    return {name: check["outcome"] for name, check in run.checks(status="failed").items()}


def incidents(run):
    return {each["id"]: each["confirmed"] for each in run.report["incidents"]}


@pytest.mark.parametrize(
    ("habit", "outcome"),
    [("dies_later", "crashed"), ("loses_its_worker", "crashed"), ("hangs_later", "hung")],
)
def test_late_harm_is_pinned_on_the_request_that_did_it(project, habit, outcome):
    run = judged(project, habit, 0.3, *SOME, settle=1)
    assert (run.code, failed(run), incidents(run)) == (1, {"OFF-2.2e31": outcome}, {})
    assert run.checks()["OFF-2.2e31"]["confirmed"] is True
    assert "1 failed, 13 passed" in run.output


def test_the_default_wait_sees_a_death_after_the_only_check(project):
    url, launch = launching(project.folder, "dies_later", 1)
    run = project.pytest(f"--vllm-guards-target={url}", launch, "vllm-guards/offsets::OFF-2.2e31")
    assert run.code == 1
    assert "after the reply" in run.output


def test_one_late_death_does_not_hide_the_next(project):
    run = judged(project, "dies_after_each_refusal", 0.3, *SOME, settle=1)
    negative = ("minus-1", "minus-length", "minus-2e127", "wraps-minus-32")
    assert set(failed(run)) == {f"OFF-2.{each}" for each in negative}


def test_a_leak_is_one_failure_that_names_its_requests_and_can_be_waived(project):
    run = judged(
        project, "leaks", 4, "--vllm-guards-write-baseline=b.toml", "--vllm-guards-examples=2"
    )
    ((name, outcome),) = failed(run).items()
    assert (run.code, run.report["complete"], outcome, incidents(run)) == (0, True, "hung", {})
    check = run.checks()[name]
    assert len(check["history"]) == 4
    assert project.pytest(*shlex.split(check["repeat"])[1:]).code == 1


def test_a_second_fault_does_not_hide_behind_a_leak(project):
    run = judged(project, "leaks_and_dies_later", 2, *SOME, settle=1)
    lengths = {name: len(each["history"]) for name, each in run.checks(status="failed").items()}
    assert lengths.pop("OFF-2.2e127") == 1
    assert list(lengths.values()) == [2]


def test_a_request_that_spoils_a_later_one_is_the_one_to_fail(project):
    run = judged(project, "poisons", 0, *SOME)
    assert failed(run) == {"OFF-2.2e31": "errored"}
    history = [each.partition(":")[0] for each in run.checks()["OFF-2.2e31"]["history"]]
    assert history == ["OFF-2.2e31", "OFF-2.2e63"]


def test_deaths_at_random_fail_the_run_and_no_check_and_cannot_be_waived(project):
    run = judged(project, "dies_at_random", 300, "--vllm-guards-write-baseline=b.toml")
    assert (run.code, run.verdicts, failed(run)) == (1, {"offsets": "fail"}, {})
    assert incidents(run)["RUN-3.crashed"] is False
    assert "RUN-3" not in (project.folder / "b.toml").read_text()
    problem = run.report["gate"]["problems"]["RUN-3.crashed"]
    assert "unconfirmed" in problem
    assert "baseline" not in problem


@pytest.mark.parametrize(
    ("habit", "incident", "flags"),
    [
        ("dies_once_in_a_control", "RUN-3.crashed", ()),
        ("errs_once", "RUN-3.errored", ("--reruns=1",)),
    ],
)
def test_harm_that_came_once_is_red_everywhere(project, habit, incident, flags):
    run = judged(project, habit, 0, *SOME, "--junitxml=j.xml", *flags)
    assert (run.code, failed(run), incidents(run)) == (1, {}, {incident: False})
    (failure,) = ET.parse(project.folder / "j.xml").iter("failure")
    assert incident in failure.text
    assert "unconfirmed" in run.output


def test_a_server_that_lives_and_refuses_everything_has_not_crashed(project):
    run = judged(project, "sulks", 0, "-k", "OFF-2.2e")
    assert failed(run) == {"OFF-2.2e31": "errored"}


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
        run = project.guards(server.url, OFFSETS, "-k", "OFF-2 and not search or OFF-1.every")
    assert (run.code, failed(run), incidents(run)) == (0, {}, {})


def test_a_server_that_stays_busy_leaves_the_run_incomplete(project):
    def meddle(handler, body):
        busy = (body or {}).get("routed_experts_prompt_start") == 2**31
        return busy and not handler.answer(429, {}, **{"Retry-After": "3600"})

    with serving(meddle=meddle) as server:
        run = project.guards(server.url, OFFSETS)
    assert (run.code, run.report["complete"], run.verdicts) == (1, False, {"offsets": "unproven"})
    assert "busy" in run.checks()["OFF-2.2e31"]["reason"]


def test_a_projects_own_time_limit_does_not_cut_the_run_short(project):
    project.write("pytest.ini", "[pytest]\ntimeout = 0.01\n")
    assert project.guards("reference", OFFSETS).code == 0


def test_an_idle_engine_that_answers_before_the_deadline_has_not_hung():
    found = results("unruly:Unruly", "OFF-3.minus-1", options={"how": "dawdle", "cpu_only": True})
    assert [each.status for each in found] == ["passed"]


@pytest.mark.parametrize("how", ["exception", "late_exception"])
def test_an_exception_in_a_stand_in_is_no_failure_of_the_engine(how):
    options = {"how": how, "stand_ins": ["unruly"]}
    (result,) = results("unruly:Unruly", "OFF-3.minus-1", options=options, settle=1)
    assert result.status == "error"
    assert "a stand-in raised" in result.reason


def test_a_cause_is_confirmed_once_for_all_its_checks(tmp_path):
    pids = tmp_path / "pids"
    options = {"how": "exception", "pids": str(pids), "cpu_only": True}
    found = results(
        "unruly:Unruly",
        ("OFF-3.minus-1", "OFF-3.2e", "OFF-3.wraps"),
        options=options | {"always": True},
    )
    assert [(each.status, each.confirmed) for each in found] == [("failed", True)] * 8
    assert len(pids.read_text().splitlines()) == 2
