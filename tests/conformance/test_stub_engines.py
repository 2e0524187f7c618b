"""No check, present or future, passes on an engine that did not do what the check is about.

The stubs run in this process, with nothing confirmed, because it is the suites that are on trial.
"""

import collections
import contextlib
import functools
import json
import os
import types

import msgspec
import pytest
from stubs import Stub

from pytest_vllm_guards.checks.causes import explains
from pytest_vllm_guards.checks.covering import Coverer, Covering
from pytest_vllm_guards.checks.judgement import judge
from pytest_vllm_guards.checks.scenario import Scenario, Send, members
from pytest_vllm_guards.checks.search import Faults, Search, search
from pytest_vllm_guards.contract import Config, Request, Unsupported
from pytest_vllm_guards.contract.requirements import PROFILES
from pytest_vllm_guards.execution.engine import Engine, _Answers
from pytest_vllm_guards.execution.executor import Executor, Trace
from pytest_vllm_guards.isolation.channel import plain
from pytest_vllm_guards.isolation.host import Host
from pytest_vllm_guards.isolation.unread import Notes
from pytest_vllm_guards.runner.catalogue import catalogue
from pytest_vllm_guards.targets.reference.parameters import FIELDS


class InProcess(Engine):
    def __init__(self, target, config):
        self.host = Host.__new__(Host)
        self.host.target = target
        self.description = self.host.start(vars(config), notes=os.devnull)
        self._process, self.unread = types.SimpleNamespace(notes=Notes()), set()
        self.history, self.used = collections.deque(maxlen=1), 0
        self._limits = collections.namedtuple("Limits", "busy_seconds")(0)

    def send(self, calls, followed):
        return self._exchange(calls, 0)

    def _ask(self, calls, *_):
        if not isinstance(calls[0], Request):
            raise Unsupported("a stub is judged by its requests")
        answers = self.host.generate(json.loads(json.dumps(calls, default=plain)))
        return msgspec.convert(json.loads(json.dumps(answers, default=plain)), _Answers)


@functools.cache
def plans():
    """Every stub describes itself alike. VOC-1 is left out: its vocabularies take seconds."""
    engines, found = functools.cache(lambda config: InProcess(Stub("sound"), config)), []
    for check in catalogue(PROFILES["serving"], engines(Config()).description):
        if check.id != "VOC-1":
            with contextlib.suppress(Unsupported):
                found.append((check, check.plan(engines(check.config).description)))
    return found


def passed(how, field="", wanted=lambda check, scenario: True):
    """The checks that pass, of those that are wanted."""
    engines = functools.cache(lambda config: InProcess(Stub(how, field), config))
    executor, found, tried = Executor(engines, lambda config: None), [], 0
    coverer = Coverer()
    for check, plan in plans():

        def attempt(scenario, knows=None, check=check):
            return judge(scenario, executor.play(scenario, check.config, check.id))

        if wanted(check, plan):
            tried += 1
            if isinstance(plan, Covering):
                judged = coverer.cover(plan, attempt)
            elif check.search:
                judged = search(plan, attempt, Faults(explains), 0, 2, None)
            else:
                judged = attempt(plan)
            found += [check.id] * (judged.status == "passed")
    assert tried
    return found


def cases(plan):
    return [] if isinstance(plan, Search) else [s for s in plan.sends if not s.is_control]


def sets(field):
    def wanted(check, plan):
        return any(field in getattr(each.call, "params", ()) for each in cases(plan))

    return wanted


def has_a_batch(check, plan):
    """BOD-4 asks for a quick answer, which needs no overlap."""
    steps = getattr(plan, "steps", ()) if check.requirement != "BOD-4" else ()
    return any(members(step)[1:] for step in steps)


def test_the_sound_stub_passes_its_batches():
    assert "NEI-2.prompt.rows" in passed("sound", wanted=has_a_batch)


@pytest.mark.parametrize("how", ["refuses_everything", "answers_with_nothing", "stops_at_once"])
def test_nothing_passes_on_an_engine_that_serves_nothing(how):
    assert passed(how) == []


def test_an_engine_that_accepts_everything_passes_only_where_serving_is_all_that_is_asked():
    def asks_for_more(check, plan):
        refusal = any(each.role == "invalid" for each in cases(plan))
        return refusal or check.requirement in ("OFF-4", "UNA-1", "LIM-4", "GRA-1", "GRA-4")

    # To ignore an offset of zero is to honour it.
    assert passed("accepts_everything", wanted=asks_for_more) == ["OFF-4.zero"]
    assert passed("accepts_everything", wanted=lambda check, _: "PAD" in check.id) == []


@pytest.mark.parametrize("how", ["serves_one_at_a_time", "hides_its_output"])
def test_neighbours_must_be_seen_side_by_side(how):
    def wanted(check, plan):
        return has_a_batch(check, plan) and (how != "hides_its_output" or "NEI" in check.id)

    assert passed(how, wanted=wanted) == []


def test_a_tool_a_medium_and_a_parser_must_be_seen_to_be_read():
    def wanted(check, plan):
        return check.id.startswith(("TOO", "MED"))

    assert passed("accepts_everything", wanted=wanted) == []


def test_a_constraint_must_be_seen_to_hold():
    def wanted(check, plan):
        return check.requirement in ("GRA-1", "GRA-4", "PAD-3")

    assert passed("ignores_constraints_and_shows_no_text", wanted=wanted) == []


@pytest.mark.parametrize("field", sorted(FIELDS.keys() - {"max_tokens", "temperature"}))
def test_a_field_that_is_always_refused_earns_nothing(field):
    found = passed("refuses", field, sets(field))
    assert [each for each in found if not each.startswith("LIM-4")] == []


@pytest.mark.parametrize("field", sorted(FIELDS))
def test_a_field_that_is_ignored_is_noticed(field):
    def is_about_its_effect(check, plan):
        return (
            sets(field)(check, plan)
            and check.expectation != "invalid"
            and any(each.rules for each in cases(plan) if each.role != "invalid")
        )

    sound, deaf = (passed(how, field, is_about_its_effect) for how in ("sound", "ignores"))
    assert set(sound) - set(deaf)
    assert f"LIM-4.{field}" not in deaf


@pytest.mark.parametrize("field", ["seed", "stop"])
def test_ordinary_values_of_an_offered_field_must_be_served(field):
    def is_valid(check, plan):
        return check.expectation == "valid" and sets(field)(check, plan)

    assert set(passed("takes_little", wanted=is_valid)) < set(passed("sound", wanted=is_valid))


def test_a_scenario_with_no_control_cannot_pass():
    assert judge(Scenario([Send(Request("a"), "valid")]), Trace()).status == "error"
