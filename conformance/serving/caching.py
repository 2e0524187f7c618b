"""The `caching` guard: reuse, eviction and preemption change no reply, and share nothing secret."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario, Send, Step
from pytest_vllm_guards.contract import Capability
from pytest_vllm_guards.contract.oracle import right_answer
from pytest_vllm_guards.contract.stepping import CONTEXT, Ask, Move
from pytest_vllm_guards.simulation.schedules import Leaning

from ..cases import stepped
from ..cases.claims import as_claimed
from ..cases.live import GENERATING, WITH_ROUTES, Client, Procedure, is_exact, on_routes, outputs_of
from ..cases.prefixes import NEAR, Reuse, near, salts
from ..cases.stepped import (
    FEATURES,
    LONG,
    if_stepped,
    in_each_mode,
    send,
    simulated,
    steps,
    wait,
    went_through,
)
from ..cases.subject import Subject
from ..cases.suite import Suite

suite = Suite("caching")

APART: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "salts": ({"salt": "x"}, {"salt": "y"}),
    "salt": ({}, {"salt": "x"}),
    "adapters": ({"adapter": 1}, {"adapter": 2}),
    "adapter": ({}, {"adapter": 1}),
    "embeddings": ({}, {"embeddings": True}),
}
POLICIES = {"by-arrival": False, "by-priority": True}
LOAD, LONGEST_LOAD = 7, 1024
# The prompt's length, the chunk, and whether it asks for the prompt's logprobs.
CROWDING = [(3, 0, False), (14, 0, False), (14, 3, False), (14, 0, True), (23, 5, True)]


@suite.check("CAC-1.stepped", cases=if_stepped({each: each for each in NEAR}))
def a_near_repeat_gets_its_own_reply(engine: Subject, kind: str) -> Scenario:
    """At once, during the first one's prefill, and after it; at a block's edge and off it."""
    played = []
    for length, between in ((16, []), (18, [steps(2)]), (16, [wait("A")])):
        prompt, other = LONG[:length], LONG[::-1][:length]
        moves = [send("X", other, 1), wait("X"), send("A", prompt), *between]
        moves += [send("B", near(kind, prompt, other)), wait("B"), send("C", prompt)]
        played += in_each_mode(engine, moves, chunk=5)
    return simulated(engine, played, went_through("C", "cache hit"))


@suite.check(
    "CAC-1.stepped.next-turn", cases=if_stepped({"": {}, "embeddings": {"embeddings": True}})
)
def a_conversation_goes_on_from_cached_output(engine: Subject, form: dict[str, Any]) -> Scenario:
    """Blocks that were filled in decoding have held rejected drafts."""
    history = LONG[:5] + right_answer(Ask("A", LONG[:5], 20, **form)).tokens
    moves = [send("A", LONG[:5], 20, **form), wait("A")]
    moves += [send(name, history[:end] + "ab", **form) for name, end in (("B", 25), ("C", 12))]
    played = in_each_mode(engine, moves) + in_each_mode(engine, moves, block_size=2)
    return simulated(engine, played, went_through("B", "cache hit"))


@suite.check("CAC-1.stepped.one-token-left", cases=if_stepped({"": 0, "tiny-chunks": 2}))
def a_hit_may_leave_a_single_token(engine: Subject, chunk: int) -> Scenario:
    """Its first step then looks like one of decoding, and has no drafts."""
    moves = [send("A", LONG[:13], 14), wait("A", "decoding"), steps(1), send("B", LONG[:13])]
    played = in_each_mode(engine, [*moves, wait("A"), send("C", LONG[:13])], chunk=chunk)
    return simulated(engine, played, went_through("C", "cache hit"))


@suite.check("CAC-1.stepped.with", cases=if_stepped(FEATURES))
def a_feature_survives_a_cache_hit(engine: Subject, features: dict[str, Any]) -> Scenario:
    moves = [send("A", LONG[:12], 8, **features), wait("A"), send("B", LONG[:12], 8, **features)]
    moves += [send("C", LONG[:6] + "ffffff", 8, **features), send("D", LONG[:12], 8)]
    return simulated(engine, in_each_mode(engine, moves), somewhere="cache hit")


@suite.check("CAC-2.stepped", cases=if_stepped(APART))
def what_differs_shares_nothing(engine: Subject, case: tuple[Any, Any]) -> Scenario:
    played = []
    for one, other in (case, case[::-1]):
        moves = [send("A", LONG[:13], **one), wait("A"), send("B", LONG[:13], **other), wait("B")]
        played += in_each_mode(engine, [*moves, send("C", LONG[:13], **one)])
    return simulated(engine, played, went_through("C", "cache hit"))


@suite.check("CAC-3.stepped.eviction", cases=if_stepped({"whole": 28, "tail": 18}))
def an_evicted_block_is_not_found(engine: Subject, length: int) -> Scenario:
    moves = [send("A", LONG[:17]), wait("A"), send("B", LONG[::-1][:length]), wait("B")]
    played = in_each_mode(engine, [*moves, send("C", LONG[:17])], cache_tokens=CONTEXT)
    return simulated(engine, played, went_through("B", "eviction"))


@suite.check("CAC-3.stepped.shared", cases=if_stepped({"": None}))
def a_shared_block_outlives_its_first_user(engine: Subject, _: None) -> Scenario:
    moves = [send("A", LONG[:13], 3), steps(1), send("B", LONG[:13], 10), wait("A")]
    played = in_each_mode(engine, [*moves, send("C", LONG[::-1][:22], 2)], cache_tokens=CONTEXT + 8)
    return simulated(engine, played, went_through("B", "cache hit"))


@suite.check(
    "CAC-3.stepped.preemption",
    cases=if_stepped({"plain": {}, **{k: v for k, v in FEATURES.items() if k != "priority"}}),
)
def a_preempted_request_goes_on_as_it_was(engine: Subject, features: dict[str, Any]) -> Scenario:
    moves = [send("A", LONG[:13], 18), send("B", LONG[::-1][:11], 18, **features)]
    played = in_each_mode(engine, moves, cache_tokens=CONTEXT)
    played += in_each_mode(engine, moves, cache_tokens=CONTEXT, block_size=2, chunk=5)
    return simulated(engine, played, somewhere="preemption")


@suite.check("CAC-3.stepped.preemption.mid-prefill", cases=if_stepped(POLICIES))
def blocks_of_a_step_that_is_called_off_are_not_found(engine: Subject, policy: bool) -> Scenario:
    """A came first and matters least, so it may lose a place in the step that it has been given."""
    played = []
    for chunk, length, pause in itertools.product((5, 7), (3, 6, 9), (1, 2, 3)):
        moves = [send("A", LONG[:29], 2, priority=1), send("W", "f", 8), steps(pause)]
        moves += [send("B", LONG[::-1][:length], 3)]
        setup = {"chunk": chunk, "block_size": 2, "priorities": policy, "overcommit": True}
        played += in_each_mode(engine, moves, cache_tokens=CONTEXT, draft_length=0, **setup)
    return simulated(engine, played, somewhere="preemption")


@suite.check("CAC-3.stepped.reset", cases=if_stepped({"idle": "reset", "running": "force-reset"}))
def nothing_outlives_a_reset(engine: Subject, verb: Any) -> Scenario:
    before = [wait("A"), steps(3)] if verb == "reset" else [wait("A", "decoding"), steps(1)]
    moves = [send("A", LONG[:13], 12), *before, Move(verb), send("B", LONG[:13])]
    return simulated(engine, in_each_mode(engine, moves), somewhere="cache reset")


@suite.check(
    "CAC-4.stepped",
    cases=if_stepped(
        {f"{load}.{k}": (load, v) for load in ("equals", "siblings") for k, v in POLICIES.items()}
    ),
)
def a_small_cache_still_gets_all_done(engine: Subject, case: tuple[str, bool]) -> Scenario:
    """Each could have the whole cache to itself, and none has a better claim to it.

    One that asks for its prompt's logprobs reads no cache, so a preemption costs it all its work.
    """
    played, lacking = [], engine.described.unstepped
    for overcommit, (length, chunk, scored) in itertools.product((False, True), CROWDING):
        moves = [send("A", LONG[:length], 28, n=3, prompt_logprobs=scored)]
        if case[0] == "equals":
            prompts = {name: LONG[n : n + length] for n, name in enumerate("ABC")}
            moves = [send(*each, 28, prompt_logprobs=scored) for each in prompts.items()]
        setup = {"priorities": case[1], "overcommit": overcommit, "chunk": chunk}
        needs = {"overcommit": overcommit, "prompt_logprobs": scored}
        if not any(needs.get(each) for each in lacking):
            played += in_each_mode(engine, moves, cache_tokens=CONTEXT, draft_length=0, **setup)
    return simulated(engine, played, somewhere="preemption")


@suite.check("CAC-5.search", cases=if_stepped({"": None}))
def search_schedules_on_a_tight_cache(engine: Subject, _: None) -> Plan:
    return stepped.search(engine, Leaning(aborts=0.03, features=0.1, pressure=1))


def colds(engine: Subject) -> dict[str, str]:
    """The ways in which a client can get a reply that no cache had a part in."""
    ways = {
        "salt": engine.knows("cache_salt"),
        "restart": engine.described.restartable,
        "eviction": True,
    }
    return {way: way for way in ways if ways[way] and not engine.can(Capability.STEPPING)}


def other_routes(engine: Subject) -> dict[str, str]:
    if not (colds(engine) and engine.can(Capability.ROUTES)):
        return {}
    return {route: route for route in GENERATING}


@suite.check("CAC-1.live.repeat", cases=lambda engine: {"": None} if colds(engine) else {})
def a_repeat_gets_the_first_reply(engine: Subject, _: None) -> Plan:
    return Reuse(Client(engine))


@suite.check("CAC-1.live.repeat", cases=other_routes, configs={"": WITH_ROUTES})
def a_repeat_gets_the_first_reply_on_each_route(engine: Subject, route: str) -> Plan:
    return on_routes(engine, [route], Reuse)


@suite.check(
    "CAC-1.live", cases=lambda engine: {it: it for it in colds(engine) if it != "eviction"}
)
@suite.check(
    "CAC-3.live", cases=lambda engine: {it: it for it in colds(engine) if it == "eviction"}
)
def a_near_repeat_gets_the_reply_of_a_cold_cache(engine: Subject, cold: str) -> Plan:
    return Reuse(Client(engine), cold)


@suite.check(
    "CAC-1.live.salt",
    cases=lambda engine: other_routes(engine) if "salt" in colds(engine) else {},
    configs={"": WITH_ROUTES},
)
def so_it_does_on_each_route(engine: Subject, route: str) -> Plan:
    return on_routes(engine, [route], lambda client: Reuse(client, "salt"))


@suite.check(
    "CAC-2.live.adapters", cases=lambda engine: colds(engine) if engine.described.adapters else {}
)
def an_adapter_reads_no_other_ones_cache(engine: Subject, cold: str) -> Plan:
    return Reuse(Client(engine), cold, engine.described.adapters[:2])


@suite.check("CAC-2.live.salts", cases=lambda engine: {"": None} if "salt" in colds(engine) else {})
def another_salt_finds_nothing_cached(engine: Subject, _: None) -> Plan:
    client = Client(engine, output=outputs_of(engine)[-1], length=4, streams=False)
    return as_claimed(engine, Procedure(lambda attempt: salts(client, attempt)))


@suite.check(
    "CAC-4.live",
    cases=lambda engine: {} if is_exact(engine) else {"overload": None},
    needs=[Capability.BATCH],
)
def requests_that_each_fill_the_context_all_end(engine: Subject, _: None) -> Scenario:
    """Each may be served or cleanly refused. From outside, a full cache cannot be seen."""
    client, context = (
        Client(engine, output=outputs_of(engine)[-1]),
        min(engine.context, LONGEST_LOAD),
    )
    length = context // (4 if engine.prefers_text else 2)
    first, *others = (
        client.request(client.prompt(f"load {n}", length), max_tokens=min(context // 3, 100))
        for n in range(LOAD)
    )
    batch = tuple(Send(dataclasses.replace(each, costly=True), "either") for each in others)
    steps: list[Step] = [engine.plain(), Send(first, "control"), batch]
    return Scenario(steps, "the server does not show whether its cache was full")
