"""A search goes on after a fault, and gives each fault that it meets a finding of its own."""

import shlex

from hypothesis import strategies as st
from reports import command

from pytest_vllm_guards.checks.causes import Cause
from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send
from pytest_vllm_guards.checks.search import RandomSearch, Search
from pytest_vllm_guards.contract import Description, Request

FIELDS = st.dictionaries(st.sampled_from("abcdef"), st.integers(0, 3), min_size=1)


def scenario_of(fields):
    return Scenario([Send(Request((), fields), "either", about=fields)])


def searched(faults, seed=0, plan=None):
    """`faults` has the outcome that each set of fields gets. Gives the findings, and the deaths."""
    engine, deaths = Description(name="toy", version="1", capabilities=()), []

    def play(scenario, confirms):
        (send,) = scenario.sends
        for fields, outcome in faults.items():
            if {*fields} <= {*send.call.params}:
                answer = Answer(send.call, outcome, engine, fatal=outcome == "crashed")
                if answer.fatal:
                    deaths.append(send)
                return Judgement("failed", answer=answer, send=send, sent=[send.call])
        return Judgement("passed")

    plan = plan or Search(FIELDS, scenario_of, replayable=True)
    found = plan.run(Attempt(play, seed=seed, examples=60))
    return ["+".join(sorted(Cause.of(it).suspects)) for it in (found, *found.others)], len(deaths)


def test_each_fault_goes_by_its_own_fields_under_any_seed():
    for seed in range(3):
        found, _ = searched({"a": "errored", "cd": "errored"}, seed)
        assert sorted(found) == ["a", "c+d"]


def test_a_crash_comes_first_and_costs_few_restarts():
    found, deaths = searched({"b": "errored", "a": "crashed"})
    assert found == ["a", "b"]
    assert deaths <= 6


def test_a_search_ends_when_a_known_crash_keeps_coming():
    plan = RandomSearch(
        lambda dice: iter(lambda: scenario_of({"a": dice.random()}), None), lambda found, _: found
    )
    assert searched({"a": "crashed"}, plan=plan)[1] == 4


FORK = """
from pytest_vllm_guards.targets.reference import ReferenceTarget


class Engine(ReferenceTarget):
    def stepper(self, schedule):
        if schedule.setup.async_scheduling:
            raise RuntimeError("no second batch")
        {more}
        return super().stepper(schedule)
"""
MORE = """if schedule.setup.draft_length:
            raise RuntimeError("no drafts")"""


def test_an_inherited_fault_does_not_hide_the_forks_from_one_search(project):
    project.write("base.py", FORK.format(more=""))
    project.write("fork.py", "# Every line moves.\n" + FORK.format(more=MORE))
    flags = ["--vllm-guards-profile=serving", "--vllm-guards-examples=2"]
    flags += ["--vllm-guards-only=caching", "-k", "CAC-5.search"]
    (inherited,) = project.guards("base:Engine", *flags).report["findings"]
    before = project.report.rename(project.folder / "before.json")
    run = project.guards("fork:Engine", *flags, "-n1")
    (new,) = (each for each in run.report["findings"] if each["id"] != inherited["id"])
    assert new["checks"] == inherited["checks"] == ["CAC-5.search"]
    assert "no drafts" in run.output
    assert "no second batch" in run.output

    output = command("diff", before, project.report).output
    assert "1 inherited, 1 new in the fork, 0 mended" in output
    assert (new["id"] in output, inherited["id"] in output) == (True, False)
    for finding in run.report["findings"]:
        words = shlex.split(finding["repeat"])[1:]
        again = project.pytest(*words, f"--vllm-guards-report={project.report}")
        assert [each["id"] for each in again.report["findings"]] == [finding["id"]]
