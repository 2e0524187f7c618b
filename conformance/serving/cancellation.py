"""The `cancellation` guard: a request that leaves ends, harms no other, and gives all back."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Answer, Missed, Scenario, Send, Words, members, rule
from pytest_vllm_guards.contract import Capability, Config, Moment, Request
from pytest_vllm_guards.contract.stepping import CONTEXT, Move, Phase
from pytest_vllm_guards.simulation.schedules import Leaning

from ..cases import stepped
from ..cases.live import (
    GENERATING,
    WITH_ROUTES,
    Client,
    Comparison,
    Round,
    beside,
    is_exact,
    offered,
    on_routes,
    output_lengths,
    outputs_of,
    room,
    sent_alone,
    staying,
)
from ..cases.retries import MISTAKES, NEW_WORD, Mistake, retried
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
# The plain requests of a server go to completions, if it has that route.
ON_ROUTES = {
    f"{route}.{name}": (route, MOMENTS[name])
    for route in GENERATING
    for name in ("sent", "prefilling.stream", "decoding", "decoding.stream")
    if route != "completions"
}
# Features for which a worker keeps something in each request's row of the batch.
WITH_STATE: dict[str, Callable[[Request], Any]] = {
    "min_tokens": lambda request: request.params["max_tokens"],
    "logprobs": lambda _: 2,
    "presence_penalty": lambda _: 0.5,
    "bad_words": lambda _: ["qq"],
    "regex": lambda _: "([a-z] ?)+[.]",
}
LEAVERS, CROWD, SHARED_PREFIX = 24, 8, 128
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


@suite.check("CAN-1.stepped.retried", cases=if_stepped({k: k for k in ("abort", "abort-mid-step")}))
def what_has_left_can_be_sent_again(engine: Subject, verb: Any) -> Scenario:
    """B and C share a prefix, leave early, and come back as E and F. A and D share nothing."""
    one, other = LONG[:12] + "fe", LONG[:12] + "dcb"
    played = []
    for early in (1, 2, 3):
        moves = [
            *(send("A", "fedcbafed", 20), send("B", one, 12), steps(1), send("C", other, 12)),
            *(steps(early), Move(verb, name="B"), Move(verb, name="C")),
            *(send("D", "ccddeeffaabb", 12), send("E", one, 12), send("F", other, 12)),
        ]
        played += in_each_mode(engine, moves, chunk=8, cache_tokens=3 * CONTEXT)
    return simulated(engine, played, stepped.met("A", "E"), somewhere="cache hit")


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
    if aborted:
        moves += [steps(2), Move("abort", name=aborted)]
    return simulated(engine, in_each_mode(engine, moves))


@suite.check("CAN-5.search", cases=if_stepped({"": None}))
def search_schedules_with_many_aborts(engine: Subject, _: None) -> Plan:
    return stepped.search(engine, Leaning(aborts=0.25))


def leaver(client: Client, label: str, moment: Moment, stream: bool, **params: Any) -> Send:
    """It asks for far more than it stays for, and shares a prefix with the first that stays."""
    tokens = room(client.engine)
    if client.route and is_exact(client.engine):  # The route's template needs room too.
        tokens //= 2
    length = min(tokens // 2, LONGEST_PROMPT) if moment == "unanswered" else 20
    prompt = client.prompt(label, length)
    most = max(client.length, min(tokens - len(prompt) - 8, LONGEST_OUTPUT))
    if moment == "finished":  # Those that stay must outlast it.
        most = client.length // 4
    request = client.request(prompt, "z", stream, max_tokens=most, **params)
    return Send(replace(request, hang_up=moment), "valid")


def at_some_moment(client: Client, build: Callable[..., Round], moment: Moment) -> Plan:
    """An engine that answers within milliseconds is left as soon as the request is sent."""
    moments = [moment, "sent"] if moment == "unanswered" else [moment]
    return Comparison(client, [functools.partial(build, moment=each) for each in moments])


@suite.check("CAN-1.live.alone", cases=offered(MOMENTS, Capability.HANG_UP))
def a_hang_up_harms_no_later_request(engine: Subject, case: tuple[Moment, bool]) -> Plan:
    def build(client: Client, moment: Moment) -> Round:
        alone = sent_alone(staying(client, f"alone {case}", 18)[:1])
        gone = leaver(client, f"alone {case}", moment, case[1])
        # What has left may still run for a while, so the control is a batch all the same.
        together = beside(client, alone, [gone], 0)
        *controls, batch = together.steps
        return replace(together, steps=[*controls, *members(batch)])

    return at_some_moment(Client(engine), build, case[0])


def beside_running_requests(client: Client, case: tuple[Moment, bool]) -> Plan:
    def build(client: Client, moment: Moment) -> Round:
        alone = sent_alone(staying(client, f"beside {case}", 18))
        return beside(client, alone, [leaver(client, f"beside {case}", moment, case[1])], 1)

    return at_some_moment(client, build, case[0])


@suite.check("CAN-1.live", cases=offered(MOMENTS, Capability.HANG_UP, Capability.BATCH))
def a_hang_up_harms_no_running_request(engine: Subject, case: tuple[Moment, bool]) -> Plan:
    return beside_running_requests(Client(engine), case)


@suite.check(
    "CAN-1.live",
    cases=offered(ON_ROUTES, Capability.HANG_UP, Capability.BATCH, Capability.ROUTES),
    configs={"": WITH_ROUTES},
)
def nor_does_one_on_another_route(engine: Subject, case: tuple[str, tuple[Moment, bool]]) -> Plan:
    return on_routes(engine, case[:1], lambda client: beside_running_requests(client, case[1]))


@suite.check(
    "CAN-1.live.with",
    cases=lambda engine: offered(
        {each: each for each in WITH_STATE if engine.knows(each)},
        Capability.HANG_UP,
        Capability.BATCH,
    )(engine),
)
def a_hang_up_takes_its_feature_along(engine: Subject, name: str) -> Plan:
    """Those that stay have the feature too. Two leave, one after the other."""

    def featured(request: Request) -> Request:
        return replace(request, params={**request.params, name: WITH_STATE[name](request)})

    def build(client: Client) -> Round:
        alone = sent_alone(map(featured, staying(client, f"with {name}")))
        gone = [leaver(client, f"with {name} {n}", "decoding", True) for n in range(2)]
        about = {f"hang_up+{name}": Words(f"a disconnect among requests with {name}")}
        gone = [replace(each, call=featured(as_request(each.call)), about=about) for each in gone]
        return among_others(client, alone, gone)

    return Comparison(Client(engine), [build])


def among_others(client: Client, alone: Sequence[Send], case: Sequence[Send]) -> Round:
    """Three are sent before the case, and must still be running when its last client leaves."""
    together = beside(client, alone, case, 3)
    last = [each for each in case if as_request(each.call).hang_up][-1]
    return replace(together, evidence=[outlast(last, *members(together.steps[-1])[:3])])


@rule
def outlast(answer: Answer, gone: Answer, *others: Answer) -> None:
    left, *ends = (it.reply.pending[1] if it.reply.pending else 0.0 for it in (gone, *others))
    if sum(each >= left for each in ends) < 2:
        raise Missed("the other requests had ended before the client hung up")


@suite.check(
    "CAN-1.live.retried",
    cases=offered(
        {each: MOMENTS[each] for each in ("prefilling.stream", "decoding.stream")},
        Capability.HANG_UP,
        Capability.BATCH,
    ),
    configs=lambda engine: {"": Config(draft_length=4 if engine.can(Capability.DRAFTS) else 0)},
)
def a_retry_after_a_hang_up_harms_no_other(engine: Subject, case: tuple[Moment, bool]) -> Plan:
    """Two requests with a long prefix in common leave, and are sent again among unrelated ones."""

    def build(client: Client, moment: Moment) -> Round:
        prefix = client.prompt(f"retried {case}", min(SHARED_PREFIX, room(engine) // 4))
        again = [client.request(prefix + client.prompt(f"end {n}", 3), "z") for n in range(2)]
        if engine.can(Capability.DRAFTS):
            again = [replace(each, drafts=[[engine.letter(it) for it in "zzab"]]) for each in again]
        longer = {"max_tokens": max(client.length, min(room(engine) // 2, LONGEST_OUTPUT))}
        gone = (replace(it, params={**it.params, **longer}, hang_up=moment) for it in again)
        # A stream would hold back the next request until it had begun.
        cases = [Send(it, "valid") for it in (*gone, *(replace(it, stream=False) for it in again))]
        return among_others(client, sent_alone(staying(client, "unrelated")), cases)

    return at_some_moment(Client(engine), build, case[0])


@suite.check(
    "CAN-1.live.waiting",
    cases=offered({"": False, "stream": True}, Capability.HANG_UP, Capability.BATCH),
)
def a_hang_up_behind_a_crowd_harms_none_of_it(engine: Subject, stream: bool) -> Plan:
    def build(client: Client, moment: Moment) -> Round:
        first, *others = staying(client, "crowd", 18)
        crowd = (client.request(client.prompt(f"crowd {n}", 9), stream=False) for n in range(CROWD))
        alone = sent_alone([first, *crowd, *others])
        return beside(client, alone, [leaver(client, "queued", moment, stream)], 1 + CROWD)

    return at_some_moment(Client(engine), build, "unanswered")


def many_hang_ups(client: Client, case: tuple[Moment, bool]) -> Plan:
    """More than most servers have slots. What each keeps shows when the next is not served."""
    client = replace(client, output=outputs_of(client.engine)[0])

    def scenario(client: Client) -> Scenario:
        plain = client.request(client.prompt("after", 5))
        gone = [leaver(client, f"many {n}", *case) for n in range(LEAVERS)]
        return Scenario([Send(plain, "control"), *gone, Send(plain, "valid")])

    lengths = output_lengths(client.engine)
    return FirstOf(*(scenario(replace(client, length=each)) for each in lengths))


@suite.check(
    "CAN-3.live",
    cases=offered({k: v for k, v in MOMENTS.items() if v[0] != "unanswered"}, Capability.HANG_UP),
)
def many_hang_ups_use_nothing_up(engine: Subject, case: tuple[Moment, bool]) -> Plan:
    return many_hang_ups(Client(engine), case)


@suite.check(
    "CAN-3.live",
    cases=offered(
        {k: v for k, v in ON_ROUTES.items() if "decoding" in k},
        Capability.HANG_UP,
        Capability.ROUTES,
    ),
    configs={"": WITH_ROUTES},
)
def nor_do_they_on_another_route(engine: Subject, case: tuple[str, tuple[Moment, bool]]) -> Plan:
    return on_routes(engine, case[:1], lambda client: many_hang_ups(client, case[1]))


@suite.check(
    "CAN-4.live",
    cases=lambda engine: (
        {"in-use": "", **{dotted("after", k): k for k in ("sent.stream", "decoding.stream")}}
        if engine.knows("request_id") and engine.can(Capability.HANG_UP)
        else {}
    ),
)
def an_id_can_be_used_again(engine: Subject, moment: str) -> Plan:
    def build(client: Client) -> Round:
        named: Any = {"request_id": f"guards-{moment}-{client.round}"}
        first, second, *others = staying(client, f"id {moment}", 18)
        if moment:
            earlier = leaver(client, "id", *MOMENTS[moment], **named)
        else:
            earlier = Send(client.request(client.prompt("id", 7), "z", **named), "valid")
        # Until the server has seen the hang-up, the ID is in use.
        again = Send(replace(second, params={**second.params, **named}), "either")
        both = beside(
            client, sent_alone([first, *others]), [earlier, again], 1, Send(second, "control")
        )
        return replace(both, steps=[Send(again.call, "ordinary"), *both.steps], evidence=())

    return Comparison(Client(engine), [build])


@suite.check("CAN-4.live.retry", cases=MISTAKES, fields=["request_id"])
def the_id_of_a_refused_request_is_free(engine: Subject, mistake: Mistake) -> Scenario:
    mended = engine.request(request_id=f"guards-{NEW_WORD}")
    return Scenario([engine.plain(), *retried("request_id", mistake(engine, mended), mended)])
