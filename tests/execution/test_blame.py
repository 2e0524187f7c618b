"""Harm is seen wherever it happens, and is pinned only on a check that repeats it.

No test here sleeps or starts a process.
"""

import dataclasses
import random

import pytest
from scripted import Run, Scripted

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Frame, Raised, Scenario, Send, expect, rule
from pytest_vllm_guards.contract import Capability, Config, Reply, Request
from pytest_vllm_guards.execution.lessons import Lessons
from pytest_vllm_guards.execution.trials import Trials

PLAIN = Request("hello", {"max_tokens": 2, "temperature": 0})
RAISED = Raised("KeyError", "KeyError: 1", (Frame("/engine/core.py", 7, "step", "seats[x]"),))


def request(route="", **params):
    return Request("", params, "json", route=route) if route else Request("hello", params)


@rule
def is_ok(answer):
    expect(answer.reply.text == "ok", "ok", answer.reply.text)


def check(x, route="", role="either", name=None, ordinary=None, **params):
    control = Send(request(route, **ordinary or {"x": 0}), "ordinary")
    case = Send(request(route, x=x, **params), role, [is_ok()])
    scenario = Scenario([Send(PLAIN, "control"), control, case])
    return Check(name or f"{route}{x}", lambda engine: scenario, expectation=role)


def played(engine, checks, **settings):
    if isinstance(checks, range):
        checks = list(map(check, checks))
    run = Run(lambda clock, number, config: engine(clock, number), **settings)
    return run.play(checks)


def failed(run):
    return {name: each.answer.outcome for name, each in run.having("failed").items()}


def history(failure):
    return [step[0].past.check for step in failure.history]


def shows_on(engine, failure):
    """Whether the failure's scenario, which is what its script sends, fails on this engine."""
    pool = Run(lambda clock, number, config: engine(clock, number)).pool
    trial = Trials(pool, Lessons(), Config(), "").afresh(failure.scenario)
    return trial.judgement.status == "failed"


def at(culprit, outcome, **fields):
    class Engine(Scripted):
        def meet(self, request, x):
            return culprit(x) and {"outcome": outcome, **fields}

    return Engine


def test_a_sound_engine_passes_and_is_started_once():
    run = played(Scripted, range(-100, 100))
    assert (len(run.having("passed")), run.incidents, len(run.links)) == (200, [], 1)


@pytest.mark.parametrize("outcome", ["errored", "crashed", "hung"])
def test_harm_is_confirmed_on_a_fresh_engine(outcome):
    engine = at(lambda x: x == 3, outcome)
    run = played(engine, range(1, 6))
    assert (failed(run), run.incidents) == ({"3": outcome}, [])
    assert run.results["3"].confirmed
    assert shows_on(engine, run.results["3"])
    assert not shows_on(Scripted, run.results["3"])


def test_a_cause_is_confirmed_once_for_all_its_checks():
    run = played(at(lambda x: x > 0, "errored", raised=RAISED), range(1, 20))
    assert [each.confirmed for each in run.having("failed").values()] == [True] * 19
    assert len(run.links) == 2


def test_a_wrong_reply_is_confirmed_with_one_restart():
    run = played(at(lambda x: x == 3, "accepted", reply=Reply(text="no")), range(1, 6))
    assert failed(run) == {"3": "accepted"}
    assert run.results["3"].confirmed
    assert len(run.links) == 2


def test_what_is_known_to_kill_is_not_sent_again():
    run = played(at(lambda x: x == 1, "crashed", raised=RAISED), [check(1, name=n) for n in "abc"])
    assert failed(run) == dict.fromkeys("abc", "crashed")
    assert len(run.links) == 3


@pytest.mark.parametrize("delay", [0.005, 0.3, 3])
@pytest.mark.parametrize(("harm", "outcome"), [("dies_at", "crashed"), ("hangs_at", "hung")])
@pytest.mark.parametrize("culprit", [1, 30, 60])
@pytest.mark.parametrize("several", [(), (Capability.SEVERAL,)])
def test_late_harm_is_pinned_on_the_request_that_did_it(delay, harm, outcome, culprit, several):
    class Engine(Scripted):
        capabilities, seconds = (*Scripted.capabilities, *several), 0.05

        def meet(self, request, x):
            if x == culprit:
                setattr(self, harm, self.clock.now + delay)

    run = played(Engine, range(1, 61))
    assert (failed(run), run.incidents) == ({str(culprit): outcome}, [])
    assert len(run.having("passed")) == 59
    assert shows_on(Engine, run.results[str(culprit)])
    assert not shows_on(Scripted, run.results[str(culprit)])


def test_one_late_death_does_not_hide_the_next():
    class Engine(Scripted):
        def meet(self, request, x):
            if x % 3 == 1:
                self.dies_at = min(self.dies_at, self.clock.now + 0.3)

    run = played(Engine, range(1, 60))
    assert (set(failed(run)), run.incidents) == (set(map(str, range(1, 60, 3))), [])
    assert len(run.links) < 100  # A search for each would take twice as many.


class Leaks(Scripted):
    """Each refusal takes a seat for good."""

    seats = 4

    def meet(self, request, x):
        if self.count >= self.seats:
            return "hung"
        self.count += x < 0


def test_a_leak_is_one_failure_that_names_its_requests():
    run = played(Leaks, [check(x) for n in range(1, 60) for x in (n, -n)])
    assert (failed(run), run.incidents) == ({"-4": "hung"}, [])
    assert history(run.results["-4"]) == ["-1", "-2", "-3", "-4"]
    assert shows_on(Leaks, run.results["-4"])
    assert len(run.links) < 120


def test_a_second_fault_does_not_hide_behind_a_leak():
    class Engine(Leaks):
        seats = 2

        def meet(self, request, x):
            if x == 15:
                self.hangs_at = self.clock.now + 0.3
            return super().meet(request, x)

    run = played(Engine, [check(x) for n in range(1, 30) for x in (n, -n)])
    lengths = {name: len(each.history) for name, each in run.having("failed").items()}
    assert (lengths, run.incidents) == ({"-2": 2, "15": 1}, [])


@pytest.mark.parametrize("spoilt", [{"outcome": "errored"}, {"reply": Reply(text="wrong")}])
def test_a_request_that_spoils_a_later_one_is_the_one_to_fail(spoilt):
    class Engine(Scripted):
        def meet(self, request, x):
            self.count += x == 5
            return self.count and x == 90 and spoilt

    run = played(Engine, range(1, 100))
    assert (list(failed(run)), run.incidents) == (["5"], [])
    assert history(run.results["5"]) == ["5", "90"]
    assert shows_on(Engine, run.results["5"])
    assert not shows_on(Scripted, run.results["5"])


def test_a_fault_that_outlasts_its_request_is_confirmed():
    class Engine(Scripted):
        def meet(self, request, x):
            if x == 2:
                self.count += 1
                return "errored" if self.count == 1 else "rejected"

    run = played(Engine, range(1, 4))
    assert (failed(run), run.results["2"].confirmed, run.incidents) == ({"2": "errored"}, True, [])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("outcome", ["crashed", "errored"])
def test_harm_at_random_fails_no_check(seed, outcome):
    dice = random.Random(seed)
    run = played(at(lambda x: dice.random() < 1 / 100, outcome), range(1, 200))
    assert failed(run) == {}
    assert {each.confirmed for each in run.incidents} == {False}


@pytest.mark.parametrize("seed", range(30))
def test_a_request_that_fails_half_the_time_gets_no_earlier_one_blamed(seed):
    dice = random.Random(seed)
    run = played(at(lambda x: x == 6 and dice.random() < 0.5, "errored"), range(1, 8))
    assert set(failed(run)) <= {"6"}


def test_errors_at_random_do_not_end_the_search_for_a_late_hang():
    once = {1, 2, 3, 4}

    class Engine(Scripted):
        def meet(self, request, x):
            if x == 9:
                self.hangs_at = self.clock.now + 0.3
            if x in once:
                once.remove(x)
                return "errored"

    run = played(Engine, range(1, 12))
    assert (failed(run), len(run.incidents)) == ({"9": "hung"}, 4)


@pytest.mark.parametrize("x", [0, 2])
def test_harm_that_came_once_is_an_incident(x):
    class Engine(Scripted):
        def meet(self, request, x_sent):
            return self.start == 0 and request.params.get("x") == x and "crashed"

    run = played(Engine, range(1, 4))
    assert (len(run.having("passed")), [each.confirmed for each in run.incidents]) == (3, [False])


def test_an_engine_that_dies_by_itself_fails_no_check():
    class Engine(Scripted):
        def meet(self, request, x):
            self.dies_at = min(self.dies_at, self.clock.now + 2)

    run = played(Engine, range(1, 150))
    assert (failed(run), [each.confirmed for each in run.incidents]) == ({}, [True])


def sulking(victim, how="rejected"):
    """After x=-1 on chat, it never again serves what `victim` picks."""

    class Engine(Scripted):
        def meet(self, request, x):
            if self.count and victim(request):
                return how
            self.count += x == -1 and request.route == "chat"

    return Engine


ROUTES = [
    *(check(1, route, "valid") for route in ("chat", "embeddings")),
    check(2, "chat", "valid", stream=True),
    check(-2, "chat"),
    check(-1, "chat", ordinary={"x": 0, "tools": 1}),
    *(check(x, "chat") for x in range(3, 60)),
]


@pytest.mark.parametrize("how", ["rejected", "errored", {"reply": Reply(finish_reason="stop")}])
@pytest.mark.parametrize(
    "victim",
    [
        lambda request: request.route == "chat",
        lambda request: request.route == "embeddings",
        lambda request: not request.route,
        lambda request: "tools" in request.params,
        lambda request: "stream" in request.params,
    ],
    ids=["its-route", "another-route", "plain", "its-feature", "another-feature"],
)
def test_what_was_served_and_is_now_refused_is_harm(victim, how):
    engine = sulking(victim, how)
    run = played(engine, ROUTES[::-1])
    assert (failed(run), run.incidents) == ({"chat-1": "errored"}, [])
    assert len(run.having("passed")) == len(ROUTES) - 1
    assert shows_on(engine, run.results["chat-1"])
    assert not shows_on(Scripted, run.results["chat-1"])


@pytest.mark.parametrize("victim", [lambda it: it.route == "chat", lambda it: "tools" in it.params])
def test_what_spoils_a_server_that_cannot_be_restarted_fails_unconfirmed(victim):
    class Engine(sulking(victim)):
        restartable = False

    servers = []

    def same_server(clock, number):
        servers.append(servers[0] if servers else Engine(clock, number))
        return servers[0]

    run = played(same_server, ROUTES)
    assert (failed(run), run.results["chat-1"].confirmed) == ({"chat-1": "errored"}, False)
    assert (run.results["chat3"].status, run.having("unsupported"), run.incidents) == (
        "not_run",
        {},
        [],
    )


def test_a_hang_that_is_called_early_is_held_to_the_deadline_once():
    class Engine(at(lambda x: x > 0, "hung", early=True)):
        def answers_within(self, seconds):
            self.clock.sleep(seconds)
            return False

    run = played(Engine, range(1, 10))
    assert len(failed(run)) == 9
    assert 30 < run.clock.now < 60


@pytest.mark.parametrize("several", [(), (Capability.SEVERAL,)])
def test_an_engine_that_answers_before_the_deadline_has_not_hung(several):
    class Engine(Scripted):
        capabilities = (*Scripted.capabilities, *several)

        def ask(self, calls, seconds, *, early, errored):
            answers = super().ask(calls, seconds)
            if early and calls[0].params.get("x"):
                self.asked = self.clock.now
                return [dataclasses.replace(answers[0], outcome="hung", fatal=True, early=True)]
            return answers

        def answers_within(self, seconds):
            return self.clock.now + seconds > self.asked + 5

    run = played(Engine, range(1, 10))
    assert (len(run.having("passed")), run.incidents) == (9, [])


def test_a_death_that_looks_different_each_time_is_one_failure():
    class Engine(Scripted):
        def meet(self, request, x):
            return x == 1 and ("crashed", "hung")[self.start % 2]

    run = played(Engine, range(1, 3))
    assert (list(failed(run)), run.results["1"].confirmed, run.incidents) == (["1"], True, [])


def test_a_wait_that_the_engine_asks_for_is_no_fault():
    class Engine(Scripted):
        def meet(self, request, x):
            return (
                x
                and self.clock.now < 20
                and {"outcome": "rejected", "busy": True, "retry_after": 7}
            )

    run = played(Engine, [check(1, role="valid")])
    assert list(run.having("passed")) == ["1"]


def test_an_engine_that_stays_busy_leaves_the_rest_not_run():
    run = played(at(lambda x: x == 2, "rejected", busy=True, retry_after=3600), range(1, 4))
    assert [run.results[each].status for each in "123"] == ["passed", "not_run", "not_run"]


def test_a_glance_blames_nobody_for_a_reply_and_still_confirms_harm():
    class Glance:
        def __init__(self, x):
            self.scenario = check(x).plan(None)

        def run(self, attempt):
            return attempt.glance(self.scenario)

    class Engine(Scripted):
        def meet(self, request, x):
            return {1: {"reply": Reply(text="wrong")}, 2: "errored"}.get(x)

    run = played(Engine, [Check(str(x), lambda _, x=x: Glance(x)) for x in (1, 2)])
    assert [run.results[each].confirmed for each in "12"] == [None, True]


def test_no_rule_passes_on_a_list_that_was_too_long_to_keep():
    run = played(
        at(lambda x: x, "accepted", reply=Reply(text="ok", abridged=["tokens"])), [check(1)]
    )
    assert "too many" in run.having("unsupported")["1"].reason


def test_a_list_that_was_too_long_keeps_no_other_reply_from_being_judged():
    class Engine(Scripted):
        def meet(self, request, x):
            return x and {"reply": Reply(text="wrong", abridged=["tokens"] if x == 1 else [])}

    long, wrong = Send(request(x=1), "either"), Send(request(x=2), "valid", [is_ok()])
    scenario = Scenario([Send(PLAIN, "control"), long, wrong])
    assert list(failed(played(Engine, [Check("both", lambda engine: scenario)]))) == ["both"]


def test_no_reply_is_kept():
    run = played(at(lambda x: x == 1, "accepted", reply=Reply(text="wrong")), range(1, 3))
    assert [(each.answer.reply, each.answers) for each in run.results.values()] == [
        (Reply(), {})
    ] * 2
