"""No check, present or future, passes on an engine that did not do what the check is about.

The stubs run in this process, with nothing confirmed, because it is the suites that are on trial.
"""

import contextlib
import functools

import pytest
from in_process import checks_of, run_of
from stubs import Stub

from pytest_vllm_guards.checks.covering import Covering
from pytest_vllm_guards.checks.judgement import Trace, judge
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import Scenario, Send, members
from pytest_vllm_guards.contract import Request, Unsupported
from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.execution.lessons import Lessons
from pytest_vllm_guards.execution.trials import Trials
from pytest_vllm_guards.targets.reference.parameters import FIELDS


@pytest.fixture(autouse=True)
def no_second_looks(monkeypatch):
    """A stub takes no harm and has no luck, so canaries and repeated races would only take time."""
    monkeypatch.setattr("pytest_vllm_guards.execution.executor._wants_a_canary", lambda *_: False)
    monkeypatch.setattr("pytest_vllm_guards.execution.trials._RACES", 1)


class Seen(Exception):
    """Carries a scenario out of its plan."""


def first_scenario(check, plan):
    def look(scenario, confirms):
        raise Seen(scenario)

    if isinstance(plan, Covering):
        return plan.alone
    try:
        return Scenario([]) if check.search else plan.run(Attempt(look))
    except Seen as seen:
        return seen.args[0]


@functools.cache
def plans():
    """Every stub describes itself alike. VOC-1 is left out: its vocabularies take seconds."""
    described, found = functools.cache(lambda config: Stub("sound").start(config)), []
    for check in (each for guard in PROFILES["exact"] for each in checks_of(guard)):
        if check.id != "VOC-1":
            with contextlib.suppress(Unsupported):
                plan = check.plan(described(check.config))
                found.append((check, plan, first_scenario(check, plan)))
    return found


def passed(how, field="", wanted=lambda check, scenario: True):
    """The checks that pass, of those that are wanted."""
    pool, lessons, notes, found = run_of(lambda: Stub(how, field)).pool, Lessons(), {}, []
    chosen = [(check, plan) for check, plan, scenario in plans() if wanted(check, scenario)]
    assert chosen
    for check, plan in chosen:
        trials = Trials(pool, lessons, check.config, check.id)

        def play(scenario, confirms, trials=trials):
            return trials.play(scenario).judgement

        with contextlib.suppress(Unsupported):
            if plan.run(Attempt(play, examples=2, notes=notes)).status == "passed":
                found.append(check.id)
    return found


def cases(scenario):
    return [each for each in scenario.sends if not each.is_control]


def sets(field):
    def wanted(check, scenario):
        return any(field in getattr(each.call, "params", ()) for each in cases(scenario))

    return wanted


def has_a_batch(check, scenario):
    """BOD-4 asks for a quick answer, which needs no overlap. Nor does a batch of controls."""
    batches = [members(step) for step in scenario.steps if members(step)[1:]]
    has_a_case = any(not send.is_control for each in batches for send in each)
    return has_a_case and check.requirement != "BOD-4"


def test_the_sound_stub_passes_its_batches():
    assert "NEI-2.prompt.rows" in passed("sound", wanted=has_a_batch)


@pytest.mark.parametrize("how", ["refuses_everything", "answers_with_nothing", "stops_at_once"])
def test_nothing_passes_on_an_engine_that_serves_nothing(how):
    assert passed(how) == []


def test_an_engine_that_accepts_everything_passes_only_where_serving_is_all_that_is_asked():
    def asks_for_more(check, scenario):
        refusal = any(each.role == "invalid" for each in cases(scenario))
        return refusal or check.requirement in ("OFF-4", "UNA-1", "LIM-4", "GRA-1", "GRA-4")

    # To ignore an offset of zero is to honour it.
    assert passed("accepts_everything", wanted=asks_for_more) == ["OFF-4.zero"]
    assert passed("accepts_everything", wanted=lambda check, _: "PAD" in check.id) == []


@pytest.mark.parametrize("how", ["serves_one_at_a_time", "hides_its_output"])
def test_neighbours_must_be_seen_side_by_side(how):
    def wanted(check, scenario):
        return has_a_batch(check, scenario) and (how != "hides_its_output" or "NEI" in check.id)

    assert passed(how, wanted=wanted) == []


def test_on_each_route_that_generates_too():
    def wanted(check, scenario):
        return check.id in {f"BAT-1.live.{each}" for each in ("chat", "responses", "messages")}

    assert passed("sound", wanted=wanted)
    assert passed("serves_one_at_a_time", wanted=wanted) == []


def test_a_tool_a_medium_and_a_parser_must_be_seen_to_be_read():
    def wanted(check, scenario):
        return check.id.startswith(("TOO", "MED"))

    assert passed("accepts_everything", wanted=wanted) == []


def test_a_constraint_must_be_seen_to_hold():
    def wanted(check, scenario):
        return check.requirement in ("GRA-1", "GRA-4", "PAD-3")

    assert passed("ignores_constraints_and_shows_no_text", wanted=wanted) == []


@pytest.mark.parametrize("field", sorted(FIELDS.keys() - {"max_tokens", "temperature"}))
def test_a_field_that_is_always_refused_earns_nothing(field):
    found = passed("refuses", field, sets(field))
    # A retry asks only that the request before it was refused, for whatever reason.
    assert [each for each in found if not each.startswith("LIM-4") and ".retry." not in each] == []


@pytest.mark.parametrize("field", sorted(FIELDS))
def test_a_field_that_is_ignored_is_noticed(field):
    def is_about_its_effect(check, scenario):
        return (
            sets(field)(check, scenario)
            and check.expectation != "invalid"
            and any(each.rules for each in cases(scenario) if each.role != "invalid")
        )

    sound, deaf = (passed(how, field, is_about_its_effect) for how in ("sound", "ignores"))
    assert set(sound) - set(deaf)
    assert f"LIM-4.{field}" not in deaf


@pytest.mark.parametrize("field", ["seed", "stop"])
def test_ordinary_values_of_an_offered_field_must_be_served(field):
    def is_valid(check, scenario):
        return check.expectation == "valid" and sets(field)(check, scenario)

    assert set(passed("takes_little", wanted=is_valid)) < set(passed("sound", wanted=is_valid))


def test_a_scenario_with_no_control_cannot_pass():
    assert judge(Scenario([Send(Request("a"), "valid")]), Trace()).status == "error"
