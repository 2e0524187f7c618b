"""Two engines: one computes each prompt, and the other loads that and generates."""

from __future__ import annotations

from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract.stepping import Move
from pytest_vllm_guards.simulation import setups

from ...cases.layouts import (
    ABORTS,
    OTHER,
    Aim,
    Layout,
    Search,
    cases,
    crowd,
    in_each_mode,
    in_modes,
    in_turn,
    next_turns,
    search,
    searches,
)
from ...cases.stepped import LONG, left_in, send, simulated, steps, wait, went_through
from ...cases.subject import Subject
from .common import suite

MODELS = cases({"full": {}, "window": {"window": 7}, "state": {"state": True}}, handover=True)
"""Only TRA-6.window-edge has a prompt whose last token sees back to the last slot of a block."""
FULL = {"full": MODELS["full"]}
UNWINDOWED = {label: MODELS[label] for label in ("full", "state")}
LOADING = [send("A", LONG[:25]), wait("A", "loading")]


@suite.check("TRA-6.load", cases=MODELS)
def a_prompt_arrives_whole(engine: Subject, case: Layout) -> Scenario:
    """It ends before, at and after a block's end. The shortest have next to nothing to send."""
    prompts = [LONG[:15], OTHER[:16], "f" + LONG[:16], "c", "dd"]
    plays = [[send(name, each) for name, each in zip("ABCDE", prompts, strict=True)]]
    played = in_each_mode(engine, plays, lag=3, step_tokens=12, **case.fields)
    return simulated(engine, played, *(went_through(each, "finished load") for each in "ABC"))


@suite.check("TRA-6.window-edge", cases=cases({"": {"window": 8}}, handover=True))
def the_last_token_finds_its_whole_window(engine: Subject, case: Layout) -> Scenario:
    """A decoder that loads all of a prompt computes its last token again, to sample after it."""
    plays = [in_turn(*(letter + LONG[:n] for n, letter in enumerate("abcd", 12)), max_tokens=1)]
    played = in_modes(engine, [{}], plays, **case.fields)
    return simulated(engine, played, *(went_through(each, "finished load") for each in "ABCD"))


@suite.check("TRA-6.longest", cases=FULL)
def a_prompt_that_fills_the_cache_is_loaded(engine: Subject, case: Layout) -> Scenario:
    """The cache holds one context, and drafts need no room beyond that."""
    played = in_each_mode(
        engine, [[send("A", LONG[:30])]], 0, async_scheduling=False, **case.fields
    )
    return simulated(engine, played, went_through("A", "finished load"))


@suite.check("TRA-6.local-hit", cases=MODELS)
def the_decoder_loads_only_what_it_lacks(engine: Subject, case: Layout) -> Scenario:
    plays = [in_turn(LONG[:9], LONG[:23], LONG[:23], LONG[:20]), next_turns(5, 12, (17, 9))]
    played = in_each_mode(engine, plays, lag=2, draft_length=0, retention=None, **case.fields)
    return simulated(engine, played, somewhere="load behind a hit")


@suite.check("TRA-6.full-cache", cases=FULL)
def the_prefiller_keeps_a_prompt_until_it_is_read(engine: Subject, case: Layout) -> Scenario:
    """No two of these fit in one cache. B would take A's blocks in mid-load, and C would take B's
    while the decoder has no room for them."""
    later = [send("B", OTHER[:27], 2), send("C", "f" + LONG[:26], 2)]
    played = in_each_mode(engine, [[*LOADING, *later]], 1, lag=8, draft_length=0, **case.fields)
    late = [*LOADING, steps(36), *later]  # A lease on the prompt may have run out by then.
    played += in_modes(engine, [{}], [late], 1, lag=80, **case.fields)
    return simulated(engine, played, *(went_through(each, "finished load") for each in "ABC"))


@suite.check("TRA-6.preemption", cases=FULL)
def a_preempted_request_does_not_load_again(engine: Subject, case: Layout) -> Scenario:
    """The prefiller has given its blocks to others by then."""
    plays = [[*crowd(length), steps(8), send("D", "f" + OTHER[:24], 1)] for length in (7, 11)]
    fields = {"lag": 2, "step_tokens": 12, "overcommit": True, "draft_length": 0, **case.fields}
    return simulated(engine, in_each_mode(engine, plays, 2, **fields), somewhere="preemption")


@suite.check("TRA-6.failed-load.error", cases=UNWINDOWED)
def a_failed_load_ends_only_its_own_request(engine: Subject, case: Layout) -> Scenario:
    return _with_failing_loads(engine, **case.fields)


@suite.check("TRA-6.failed-load.recompute", cases=MODELS)
def or_the_decoder_computes_its_prompt(engine: Subject, case: Layout) -> Scenario:
    return _with_failing_loads(engine, recompute=True, **case.fields)


@suite.check(
    "TRA-6.failed-load.blocks",
    cases=cases({"error": {}, "recompute": {"recompute": True}}, handover=True),
)
def a_failed_block_is_never_read(engine: Subject, case: Layout) -> Scenario:
    return _with_failing_loads(engine, failed_blocks=True, **case.fields)


def _with_failing_loads(engine: Subject, **fields: Any) -> Scenario:
    """The later ones look for what a failed load has left in the decoder's cache."""
    later = [send("C", LONG[:17]), send("D", OTHER[:9]), wait("C"), send("E", LONG[:23])]
    plays = [[*in_turn(LONG[:9], LONG[:19]), *later]]
    played = [
        each
        for failing in ("loads", "some")
        for each in in_each_mode(engine, plays, failing=failing, lag=3, draft_length=0, **fields)
    ]
    return simulated(engine, played, somewhere="failed load")


@suite.check("TRA-6.abort.loading", cases=UNWINDOWED)
def an_aborted_load_keeps_its_blocks_until_it_ends(engine: Subject, case: Layout) -> Scenario:
    after = [send("B", OTHER[:29], 1), wait("B"), send("C", LONG[:25], 1)]
    played = [
        each
        for verb, failing in zip(ABORTS, ("", "loads"), strict=True)
        for each in in_each_mode(
            engine,
            [[*LOADING, Move(verb, name="A"), *after]],
            1,
            lag=8,
            failing=failing,
            draft_length=0,
            **case.fields,
        )
    ]
    return simulated(engine, played, left_in("A", "loading"))


@suite.check("TRA-6.abort.any-step", cases=FULL)
def neither_engine_keeps_an_aborted_request(engine: Subject, case: Layout) -> Scenario:
    """On the prefiller, between the two, and on the decoder."""
    first, after = send("A", LONG[:13], 3), send("B", LONG[:17], 1)
    plays = [[first, steps(n), Move(ABORTS[n % 2], name="A"), after] for n in range(7)]
    played = in_each_mode(engine, plays, lag=1, step_tokens=12, draft_length=0, **case.fields)
    return simulated(engine, played, somewhere="abort while prefilling")


@suite.check("TRA-6.abort.queued", cases=FULL)
def nor_one_that_the_decoder_had_no_room_for(engine: Subject, case: Layout) -> Scenario:
    """B's prompt is computed and never read, so the prefiller must be told to let it go."""
    before = [send("A", LONG[:17], 15), send("B", OTHER[:25]), wait("B", "decoding"), steps(3)]
    plays = [[*before, Move(verb, name="B"), send("C", OTHER[:29], 1)] for verb in ABORTS]
    played = in_each_mode(engine, plays, 1, draft_length=0, **case.fields)
    return simulated(engine, played, left_in("B", "decoding"), went_through("C", "finished load"))


@suite.check("TRA-6.reset", cases=FULL)
def a_reset_harms_no_prompt_on_its_way(engine: Subject, case: Layout) -> Scenario:
    verbs: list[Any] = ["reset", "force-reset"]
    after = [send("B", OTHER[:29], 1), wait("A"), Move("force-reset"), send("C", LONG[:25], 1)]
    plays = [[*LOADING, Move(verb), *after] for verb in verbs]
    played = in_each_mode(engine, plays, 1, lag=8, draft_length=0, **case.fields)
    return simulated(engine, played, went_through("A", "finished load"))


_CHOICES = setups.SLOW | {
    "handover": [True],
    "state": (False, False, True),
    "failed_blocks": (False, True),
}


@suite.check("TRA-8.search", cases=searches({"handover": Aim(_CHOICES, "abort while loading")}))
def search_schedules(engine: Subject, case: Search) -> Plan:
    return search(engine, case.aim)
