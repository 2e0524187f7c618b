"""A server that sheds load without saying how long to wait."""

import itertools

import pytest
from harness import results
from servers import serving

from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.execution.patience import Next, Patience
from pytest_vllm_guards.isolation.link import Limits

SMALL = Request("hi", {"max_tokens": 2, "seed": 2**64})


def in_the_end(calls, others, *, asked=None, doubtful=True):
    """Of a step that is turned away at each try. `others` says if a plain one is served."""
    patience, left = Patience(calls, lambda: next(others)), 60.0
    while (step := patience.after(len(calls), asked, doubtful, left)) is Next.RETRY:
        left -= patience.pause
    return step


@pytest.mark.parametrize(
    "calls",
    [
        [Request("hi", {"n": 21})],
        [Request("hi", {"prompts": ["a", "b"]})],
        [Request("", {"input": ["a", "b"]}, "json")],
        [Request([1] * 100)],
        [Request("hi", {"max_tokens": 500})],
        [SMALL, SMALL],
    ],
)
def test_more_work_may_be_turned_away_for_good(calls):
    assert in_the_end(calls, itertools.repeat(True)) is Next.NEVER_ADMITTED
    assert in_the_end(calls, itertools.repeat(False)) is Next.BROKEN


def test_load_does_not_explain_a_503_for_one_small_request():
    assert in_the_end([SMALL], itertools.repeat(True)) is Next.BROKEN
    assert in_the_end([SMALL], itertools.repeat(True), doubtful=False) is Next.NEVER_ADMITTED


def test_a_server_that_surely_is_busy_is_never_broken():
    assert in_the_end([SMALL], itertools.cycle([True, False]), doubtful=False) is Next.STILL_BUSY
    assert in_the_end([SMALL], iter(()), asked=1, doubtful=False) is Next.STILL_BUSY


def shedding(when, status=503):
    return lambda handler, body: when(body or {}) and not handler.refuse(status, "busy")


def judged(meddle, *checks):
    with serving(meddle=meddle) as server:
        return {each.id: (each.status, each.outcome) for each in results(server.url, checks)}


@pytest.mark.parametrize("status", [429, 503])
def test_a_request_that_is_never_admitted_fails_nothing_and_ends_no_run(status):
    found = judged(shedding(lambda it: it.get("n") == 129, status), "LIM-3.n.129", "LIM-4.n-2")
    assert [each for each, _ in found.values()] == ["unsupported", "passed"]


def test_a_busy_spell_is_waited_out_in_probes_and_in_checks():
    turns = itertools.cycle([True, True, False, False, False])
    meddle = shedding(lambda body: "max_tokens" in body and next(turns))
    assert judged(meddle, "LIM-2.n.minus-2") == {"LIM-2.n.minus-2": ("passed", "rejected")}


def test_a_server_that_is_stuck_on_503_is_harmed(monkeypatch):
    monkeypatch.setattr(Limits, "busy_seconds", 0.3)
    seen = set()

    def stuck(body):
        seen.add(body.get("n"))
        return 129 in seen

    assert judged(shedding(stuck), "LIM-3.n.129") == {"LIM-3.n.129": ("failed", "errored")}
