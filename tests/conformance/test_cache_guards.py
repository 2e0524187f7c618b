"""The guards `layouts` and `transfers` on steppers that are sound, that lack a part, or pretend."""

import functools

import pytest
from in_process import checks_of, run_of
from stubs import IgnoringStepper, UnreadLayers

from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import STEPPED, Config, Unsupported
from pytest_vllm_guards.contract.requirements import REQUIREMENTS
from pytest_vllm_guards.contract.stepping import Schedule
from pytest_vllm_guards.execution.lessons import Lessons
from pytest_vllm_guards.execution.trials import Trials
from pytest_vllm_guards.simulation.validity import fault_of
from pytest_vllm_guards.targets.reference import ReferenceTarget

GUARDS = ("layouts", "transfers")
BOTH = ("--vllm-guards-profile=exact", "--vllm-guards-only=layouts,transfers")
FEW = "--vllm-guards-examples=2"


@functools.cache
def plans():
    """Each check that the reference engine can play, with its plan."""
    engine, found = ReferenceTarget().start(Config()), []
    for check in (each for guard in GUARDS for each in checks_of(guard)):
        try:
            found.append((check, check.plan(engine)))
        except Unsupported:
            continue
    return found


def schedules_of(scenario):
    return [each.call for each in scenario.sends if isinstance(each.call, Schedule)]


def passed_with(make_target, fields):
    """The checks that pass although one of their schedules has one of these fields."""
    pool, lessons, found, tried = run_of(make_target).pool, Lessons(), [], 0
    for check, plan in plans():
        trials, options = Trials(pool, lessons, check.config, check.id), set()

        def play(scenario, confirms, trials=trials, options=options):
            options.update(*(each.options for each in schedules_of(scenario)))
            if options.isdisjoint(fields):
                raise Unsupported("it is about something else")
            return trials.play(scenario).judgement

        try:
            status = plan.run(Attempt(play, examples=1)).status
        except Unsupported:
            continue
        tried += 1
        if status == "passed":
            found.append(check.id)
    assert tried
    return found


def test_the_reference_engine_passes_each_requirement(project):
    run = project.guards("reference", *BOTH, FEW)
    assert (run.code, run.verdicts) == (0, dict.fromkeys(GUARDS, "pass")), run.output
    proven = {each["requirement"] for each in run.checks(status="passed").values()}
    assert proven == {each.id for each in REQUIREMENTS.values() if each.guard in GUARDS}


@pytest.mark.parametrize("field", [*STEPPED, "checkpoints"])
def test_a_stepper_that_ignores_a_feature_passes_no_check_of_it(field):
    assert passed_with(lambda: IgnoringStepper(field), [field]) == []


def test_nor_does_one_whose_model_never_reads_a_layer():
    assert passed_with(UnreadLayers, ["window", "local_chunk", "state", "drafter_cache"]) == []


def test_a_feature_that_is_not_declared_is_not_offered_and_the_others_pass(project):
    run = project.guards("stubs:Offering", *BOTH, FEW, options={"names": ["stepping", "images"]})
    assert (run.code, run.verdicts) == (0, {"layouts": "pass", "transfers": "not_offered"})
    assert run.statuses("LAY-4") == {"passed"}
    assert all(each["never_had"] for each in run.checks("LAY-1").values())


def test_a_target_that_does_not_step_is_unproven(project):
    run = project.guards("stubs:Offering", *BOTH, FEW)
    assert run.verdicts == dict.fromkeys(GUARDS, "unproven")
    assert run.code


def test_each_fixed_schedule_can_be_replayed():
    fixed = [plan for _, plan in plans() if isinstance(plan, Scenario)]
    assert {fault_of(each) for plan in fixed for each in schedules_of(plan)} == {""}
