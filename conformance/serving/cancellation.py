"""The `cancellation` guard: a request that leaves ends, harms no other, and gives all back."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan, Rewritten
from pytest_vllm_guards.checks.scenario import Scenario, Send, Step
from pytest_vllm_guards.checks.search import Search
from pytest_vllm_guards.contract import Capability, Moment, Request
from pytest_vllm_guards.contract.stepping import CONTEXT, Move, Phase
from pytest_vllm_guards.simulation.schedules import Leaning

from ..cases import stepped
from ..cases.live import Manner, as_alone, company, in_some_manner, offered, room
from ..cases.rules import same_as
from ..cases.stepped import LONG, if_stepped, in_each_mode, left_in, send, simulated, steps, wait
from ..cases.subject import Subject
from ..cases.suite import Suite, dotted

suite = Suite("cancellation")

# The settings under which B comes into each phase, beside A.
PHASES: dict[Phase, dict[str, Any]] = {
    "waiting": {"seats": 1},
    "prefilling": {"chunk": 3},
    "decoding": {},
    "preempted": {"cache_tokens": CONTEXT},
    "finishing": {"async_scheduling": True},
    "finished": {},
}
# How often B is aborted and how, and what it is.
WAYS: dict[str, tuple[tuple[Any, ...], dict[str, Any]]] = {
    "abort": (("abort",), {}),
    "mid-step": (("abort-mid-step",), {}),
    "twice": (("abort-mid-step", "abort"), {}),
    "siblings": (("abort",), {"n": 2}),
    "grammar": (("abort",), {"grammar": 5, "compile_steps": 4}),
}
LEAVINGS = {
    f"{phase}.{way}": (phase, way)
    for phase, way in itertools.product(PHASES, WAYS)
    if (phase, way) != ("finishing", "siblings")
}
# When the client hangs up, and whether its request is streamed.
MOMENTS: dict[str, tuple[Moment, bool]] = {
    "uploading": ("uploading", False),
    "sent": ("sent", False),
    "sent.stream": ("sent", True),
    "prefilling": ("unanswered", False),
    "prefilling.stream": ("unanswered", True),
    "decoding": ("overtaken", False),
    "decoding.stream": ("decoding", True),
    "finished.stream": ("finished", True),
}
LEAVERS, CROWD = 24, 8
LONGEST_OUTPUT, LONGEST_PROMPT = 2000, 1024


def leaving(engine: Subject, case: tuple[Phase, str], only: list[str], **more: Any) -> Scenario:
    """B shares its first blocks with A. C comes after it, and would hit what it left behind."""
    phase, (verbs, features) = case[0], WAYS[case[1]]
    moves = [
        send("A", LONG[:9], 20, stream=True),
        steps(1),
        send("B", LONG[:4] + "fedcbafe", 16, stream=True, **features),
        steps(2) if phase == "waiting" else wait("B", phase),
        *(Move(each, name="B") for each in verbs),
        send("C", LONG[:4] + "fedcbafed", **more),
    ]
    played = in_each_mode(engine, moves, **PHASES[phase])
    return simulated(engine, played, left_in("B", phase), only=only)


@suite.check("CAN-1.stepped", cases=if_stepped(LEAVINGS))
def leaving_harms_no_other(engine: Subject, case: tuple[Phase, str]) -> Scenario:
    judged = ["gives_possible_work", "serves", "equals_the_oracle", "ends_once", "makes_progress"]
    return leaving(engine, case, judged)


@suite.check("CAN-2.stepped", cases=if_stepped(LEAVINGS))
def what_has_left_is_not_run(engine: Subject, case: tuple[Phase, str]) -> Scenario:
    return leaving(engine, case, ["stops_at_the_end"])


@suite.check("CAN-2.stepped.stop", cases=if_stepped({"string": "stop", "token": "stop_token"}))
def what_has_met_its_stop_is_not_run(engine: Subject, field: str) -> Scenario:
    """A stop string is seen in the front end, which then aborts the request in the core."""
    moves = [send("A", LONG[:5], 24), send("B", LONG[:6], 24, **{field: "a"}, stream=True)]
    return simulated(engine, in_each_mode(engine, moves), stepped.met("A", "B"))


@suite.check("CAN-3.stepped", cases=if_stepped(LEAVINGS))
def what_has_left_gives_all_back(engine: Subject, case: tuple[Phase, str]) -> Scenario:
    return leaving(engine, case, ["frees_everything"])


@suite.check(
    "CAN-4.stepped.after",
    cases=if_stepped({k: v for k, v in LEAVINGS.items() if v[1] in ("abort", "mid-step")}),
)
def the_id_of_what_has_left_is_free(engine: Subject, case: tuple[Phase, str]) -> Scenario:
    return leaving(engine, case, [], request_id="B")


@suite.check("CAN-4.stepped.in-use", cases=if_stepped({"both": "", "first": "A", "second": "B"}))
def two_requests_with_one_id_are_kept_apart(engine: Subject, aborted: str) -> Scenario:
    moves = [send("A", LONG[:5], 16), wait("A", "decoding"), send("B", "fedcb", 12, request_id="A")]
    moves += [steps(2), Move("abort", name=aborted)] * bool(aborted)
    return simulated(engine, in_each_mode(engine, moves))


@suite.check("CAN-5.search", cases=if_stepped({"": None}))
def search_schedules_with_many_aborts(engine: Subject, _: None) -> Search:
    return stepped.search(engine, Leaning(aborts=0.25))


def leaver(manner: Manner, label: str, moment: Moment, stream: bool, **params: Any) -> Request:
    """It asks for far more than it stays for, and shares a prefix with the first bystander."""
    tokens = room(manner.engine)
    length = min(tokens // 2, LONGEST_PROMPT) if moment == "unanswered" else 20
    left = tokens - length * (1 + manner.engine.prefers_text) - 8
    most = manner.length if moment == "finished" else min(left, LONGEST_OUTPUT)
    prompt = manner.prompt(label, length)
    request = manner.request(prompt, "z", max_tokens=max(most, manner.length), **params)
    return dataclasses.replace(request, hang_up=moment, stream=stream)


def staying(manner: Manner, label: str, **params: Any) -> list[Request]:
    prompts = [manner.prompt(label, 18), *(manner.prompt(each, 5) for each in "xy")]
    return [manner.request(*each, **params) for each in zip(prompts, "uvw", strict=True)]


def at_some_moment(plan: Plan, moment: Moment) -> Plan:
    """An engine that answers within milliseconds is left as soon as the request is sent."""

    def sooner(scenario: Scenario) -> Scenario:
        return scenario.changed(lambda it: dataclasses.replace(it, hang_up=it.hang_up and "sent"))

    return FirstOf(plan, Rewritten(plan, sooner)) if moment == "unanswered" else plan


@suite.check("CAN-1.live.alone", cases=offered(MOMENTS, Capability.HANG_UP))
def a_hang_up_harms_no_later_request(engine: Subject, case: tuple[Moment, bool]) -> Scenario:
    def build(manner: Manner) -> list[Step]:
        label = f"alone {case}"
        before = Send(staying(manner, label)[0], "control")
        again = Send(before.call, "control", evidence=[same_as(before)])
        after = Send(before.call, "valid", [as_alone(before)])
        return [before, again, Send(leaver(manner, label, *case), "valid"), after]

    return at_some_moment(in_some_manner(engine, build), case[0])


@suite.check("CAN-1.live", cases=offered(MOMENTS, Capability.HANG_UP, Capability.BATCH))
def a_hang_up_harms_no_running_request(engine: Subject, case: tuple[Moment, bool]) -> Scenario:
    def build(manner: Manner) -> list[Step]:
        controls, (first, second, third) = company(manner, staying(manner, f"beside {case}"))
        gone = Send(leaver(manner, f"beside {case}", *case), "valid")
        return [*controls, (first, gone, second, third)]

    return at_some_moment(in_some_manner(engine, build), case[0])


@suite.check(
    "CAN-1.live.waiting",
    cases=offered({"": False, "stream": True}, Capability.HANG_UP, Capability.BATCH),
)
def a_hang_up_behind_a_crowd_harms_none_of_it(engine: Subject, stream: bool) -> Scenario:
    def build(manner: Manner) -> list[Step]:
        controls, (first, second, third) = company(manner, staying(manner, "crowd"))
        whole = dataclasses.replace(manner.request(manner.prompt("crowd", 9)), stream=False)
        crowd = [Send(whole, "valid") for _ in range(CROWD)]
        gone = Send(leaver(manner, "queued", "unanswered", stream), "valid")
        return [*controls, (first, *crowd, gone, second, third)]

    return at_some_moment(in_some_manner(engine, build), "unanswered")


@suite.check(
    "CAN-3.live",
    cases=offered({k: v for k, v in MOMENTS.items() if v[0] != "unanswered"}, Capability.HANG_UP),
)
def many_hang_ups_use_nothing_up(engine: Subject, case: tuple[Moment, bool]) -> Scenario:
    """More than most servers have slots. What each keeps shows when the next is not served."""

    def build(manner: Manner) -> list[Step]:
        plain = manner.request(manner.prompt("after", 5))
        gone = [leaver(manner, f"many {n}", *case) for n in range(LEAVERS)]
        return [Send(plain, "control"), *(Send(each, "valid") for each in (*gone, plain))]

    return in_some_manner(engine, build)


@suite.check(
    "CAN-4.live",
    cases=lambda engine: (
        {"in-use": "", **{dotted("after", k): k for k in ("sent.stream", "decoding.stream")}}
        if engine.knows("request_id") and engine.can(Capability.HANG_UP)
        else {}
    ),
)
def an_id_can_be_used_again(engine: Subject, moment: str) -> Scenario:
    def build(manner: Manner) -> list[Step]:
        named: Any = {"request_id": f"guards-{moment}"}
        requests = staying(manner, f"id {moment}")
        requests[1] = staying(manner, f"id {moment}", **named)[1]
        controls, (first, second, third) = company(manner, requests)
        if moment:
            earlier = Send(leaver(manner, "id", *MOMENTS[moment], **named), "valid")
        else:
            earlier = Send(manner.request(manner.prompt("id", 7), "z", **named), "valid")
        # Until the server has seen the hang-up, the ID is in use.
        second = dataclasses.replace(second, role="either")
        return [*controls, Send(requests[1], "ordinary"), (first, earlier, second, third)]

    return in_some_manner(engine, build)
