"""An engine that offloads its cache to the host, and loads it again."""

from __future__ import annotations

from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract.stepping import PAGE, Move
from pytest_vllm_guards.simulation import setups

from ...cases.layouts import (
    OTHER,
    Aim,
    Layout,
    Search,
    cases,
    crowd,
    in_each_mode,
    in_turn,
    next_turns,
    search,
    searches,
)
from ...cases.stepped import LONG, left_in, send, simulated, steps, wait, went_through
from ...cases.subject import Subject
from ...cases.switches import a_switch_changes_no_reply, each_switch
from .common import SETTLED, suite

MODELS: dict[str, dict[str, Any]] = {
    "full": {},
    "chunks": {"offload_chunk": 2},
    "window": {"window": 6},
    "window-chunks": {"window": 4, "offload_chunk": 2},
    "state": {"state": True},
}
HOST = {"offload_bytes": 200 * PAGE, "offload_output": True}
OFFLOADING = cases(MODELS, **HOST)
PLAINEST = cases({label: MODELS[label] for label in ("full", "window", "state")}, **HOST)


def offloaded(prompt: str = LONG[:17]) -> list[Move]:
    """A has ended, and what it computed is only on the host."""
    return [*in_turn(prompt), SETTLED, Move("reset")]


@suite.check(
    "TRA-1.load",
    cases=OFFLOADING | cases({"drafter": {"drafter_cache": True, "draft_length": 2}}, **HOST),
)
def a_load_brings_back_what_was_stored(engine: Subject, case: Layout) -> Scenario:
    """All of a prompt and a part of it; behind a hit on the device; two at once; generated text."""
    first, turns = offloaded(LONG[:25]), next_turns(5, 20, (24, 17))
    plays = [
        [*first, send("B", LONG[:25]), send("C", LONG[:25]), send("D", LONG[:10] + "ffffffff")],
        [*first, send("B", LONG[:5]), wait("B"), send("C", LONG[:27])],
        [*first, send("B", LONG[:24]), send("C", OTHER[:12])],
        [*turns[:2], SETTLED, Move("reset"), *turns[2:]],
    ]
    played = [it for lag in (0, 5) for it in in_each_mode(engine, plays, lag=lag, **case.fields)]
    return simulated(engine, played, somewhere="finished load")


@suite.check("TRA-1.unfinished-store", cases=PLAINEST)
def nothing_is_loaded_before_it_is_stored(engine: Subject, case: Layout) -> Scenario:
    plays = [
        [*in_turn(LONG[:17], max_tokens=1), steps(pause), Move("reset"), send("B", LONG[:17])]
        for pause in (0, 1, 2, 4, 8)
    ]
    played = in_each_mode(engine, plays, lag=6, draft_length=0, **case.fields)
    return simulated(engine, played, somewhere="finished load")


@suite.check(
    "TRA-1.full-host",
    cases=cases({it: {"offload_policy": it} for it in ("lru", "arc")}, offload_bytes=6 * PAGE),
)
def the_host_keeps_what_is_being_loaded(engine: Subject, case: Layout) -> Scenario:
    others = [send("C", OTHER[:25]), steps(2), send("D", "f" + LONG[:20])]
    again = [wait("D"), SETTLED, Move("reset"), send("E", LONG[:17]), send("F", OTHER[:25])]
    plays = [
        [*offloaded(), send("B", LONG[:17]), steps(pause), *others, *again] for pause in (0, 1)
    ]
    played = in_each_mode(engine, plays, lag=8, **case.fields)
    return simulated(engine, played, went_through("B", "finished load"))


@suite.check("TRA-1.sync", cases=PLAINEST)
def a_load_within_a_step_comes_before_all_that_reads_it(engine: Subject, case: Layout) -> Scenario:
    plays = [[*offloaded(LONG[:length]), send("B", LONG[:length])] for length in (5, 17)]
    plays.append([*offloaded(), send("B", LONG[:17]), send("C", LONG[:22])])
    played = in_each_mode(engine, plays, sync_loads=True, lag=2, **case.fields)
    return simulated(engine, played, somewhere="sync load")


@suite.check("TRA-1.sync.full-cache", cases=PLAINEST)
def its_blocks_are_counted_before_it_is_admitted(engine: Subject, case: Layout) -> Scenario:
    plays = [
        [*offloaded(), send("B", OTHER[:length], 8), steps(2), send("C", LONG[:19], 1)]
        for length in range(2, 28, 3)
    ]
    fields = {"sync_loads": True, "draft_length": 0, **case.fields}
    return simulated(engine, in_each_mode(engine, plays, 1, **fields), somewhere="sync load")


@suite.check("TRA-2.reuse", cases=OFFLOADING)
def a_freed_block_is_stored_before_it_is_reused(engine: Subject, case: Layout) -> Scenario:
    """B takes A's blocks while they are being stored, and C then loads them."""
    plays = [
        [*in_turn(LONG[:25], OTHER[:29], max_tokens=length), SETTLED, send("C", LONG[:25])]
        for length in (1, 2)
    ]
    played = in_each_mode(engine, plays, 1, lag=8, **case.fields)
    return simulated(engine, played, somewhere="awaited store")


@suite.check("TRA-2.preemption", cases=OFFLOADING)
def so_is_that_of_a_preempted_request(engine: Subject, case: Layout) -> Scenario:
    fields = {"lag": 8, "step_tokens": 12, "overcommit": True, **case.fields}
    played = in_each_mode(engine, [crowd(11), crowd(16)], 2, **fields)
    return simulated(engine, played, somewhere="preemption")


@suite.check("TRA-3.load.error", cases=PLAINEST)
def a_failed_load_ends_only_its_own_request(engine: Subject, case: Layout) -> Scenario:
    return _with_failing_loads(engine, **case.fields)


@suite.check("TRA-3.load.recompute", cases=PLAINEST)
def or_its_prompt_is_computed_anew(engine: Subject, case: Layout) -> Scenario:
    return _with_failing_loads(engine, recompute=True, **case.fields)


def _with_failing_loads(engine: Subject, **fields: Any) -> Scenario:
    later = [send("C", OTHER[:9]), send("D", LONG[:17]), wait("B"), send("E", LONG[:19])]
    plays = [[*offloaded(), send("B", LONG[:17]), steps(pause), *later] for pause in (0, 2)]
    played = in_each_mode(engine, plays, failing="loads", lag=3, **fields)
    return simulated(engine, played, went_through("B", "failed load"))


@suite.check("TRA-3.store", cases=PLAINEST)
def what_failed_to_be_stored_is_not_offered(engine: Subject, case: Layout) -> Scenario:
    plays = [[*offloaded(), send("B", LONG[:17]), wait("B"), SETTLED, send("C", LONG[:21])]]
    played = in_each_mode(engine, plays, failing="stores", lag=2, **case.fields)
    return simulated(engine, played, somewhere="failed store")


@suite.check("TRA-4.load", cases=PLAINEST)
def an_aborted_load_keeps_its_blocks_until_it_ends(engine: Subject, case: Layout) -> Scenario:
    """C would take them at once. D then looks for what the load may or may not have brought."""
    leaving: list[Any] = ["abort", "abort-mid-step"]
    before = [*offloaded(LONG[:25]), send("B", LONG[:25]), wait("B", "loading")]
    plays = [
        [*before, Move(verb, name="B"), send("C", prompt), wait("C"), send("D", LONG[:25])]
        for verb in leaving
        for prompt in (OTHER[:29], LONG[:25])
    ]
    played = in_each_mode(engine, plays, 1, lag=8, **case.fields)
    played += in_each_mode(engine, plays, 1, lag=8, failing="loads", draft_length=0, **case.fields)
    return simulated(engine, played, left_in("B", "loading"))


@suite.check("TRA-4.store", cases=PLAINEST)
def an_aborted_request_stores_only_what_it_computed(engine: Subject, case: Layout) -> Scenario:
    after = [send("B", OTHER[:29]), wait("B"), SETTLED, send("C", LONG[:25])]
    plays = [
        [send("A", LONG[:25], 6), steps(n), Move("abort", name="A"), *after] for n in (1, 2, 3, 5)
    ]
    played = in_each_mode(engine, plays, 1, lag=6, chunk=8, **case.fields)
    return simulated(engine, played, somewhere="finished load")


@suite.check("TRA-5.idle", cases=PLAINEST)
def nothing_outlives_a_full_reset(engine: Subject, case: Layout) -> Scenario:
    """Not even what was being stored meanwhile. As after new weights, it would be wrong."""
    after = [Move("full-reset"), send("B", OTHER[:17], 1), wait("B"), SETTLED, Move("reset")]
    after += [send("C", LONG[:17]), send("D", OTHER[:17])]
    plays = [[*in_turn(LONG[:17], max_tokens=1), steps(pause), *after] for pause in (1, 2, 12)]
    return simulated(
        engine, in_each_mode(engine, plays, lag=6, **case.fields), somewhere="full reset"
    )


@suite.check("TRA-5.running", cases=OFFLOADING)
def a_request_runs_on_through_a_reset(engine: Subject, case: Layout) -> Scenario:
    verbs: list[Any] = ["full-reset", "force-full-reset"]
    later = [send("B", LONG[:16] + "fffff"), send("C", LONG[:9]), wait("A"), SETTLED]
    later += [Move("reset"), send("D", LONG[:9]), send("E", LONG[:17])]
    plays = [[send("A", LONG[:16], 12), steps(n), Move(it), *later] for it in verbs for n in (2, 7)]
    played = in_each_mode(engine, plays, 2, lag=2, step_tokens=22, **case.fields)
    return simulated(engine, played, somewhere="full reset beside a request")


@suite.check("TRA-5.loading", cases=PLAINEST)
def so_does_one_that_is_loading(engine: Subject, case: Layout) -> Scenario:
    verbs: list[Any] = ["reset", "force-reset", "full-reset", "force-full-reset"]
    before = [*offloaded(), send("B", LONG[:17]), wait("B", "loading")]
    plays = [[*before, Move(verb), send("C", OTHER[:17]), send("D", LONG[:17])] for verb in verbs]
    played = in_each_mode(engine, plays, lag=6, **case.fields)
    return simulated(engine, played, went_through("B", "load"))


@suite.check(
    "TRA-8.search",
    cases=searches(
        {
            "full": Aim(setups.OFFLOADING | {"priorities": (False, True)}, "abort while loading"),
            "window": Aim(setups.OFFLOADING | setups.WINDOW, "finished load"),
            "state": Aim(setups.OFFLOADING | setups.STATE, "finished load"),
            "drafter": Aim(setups.OFFLOADING | setups.DRAFTER, "finished load"),
            "sync": Aim(
                setups.OFFLOADING
                | {"sync_loads": [True], "window": (0, 5), "state": (False, True)},
                "sync load",
            ),
            "resets": Aim(
                setups.OFFLOADING | {"window": (0, 3, 5)},
                "full reset beside a request",
                ("reset", "full-reset", "full-reset", "force-full-reset"),
            ),
        }
    ),
)
def search_schedules(engine: Subject, case: Search) -> Plan:
    return search(engine, case.aim)


suite.check("TRA-1.switch", cases=each_switch(window=6, lag=3, offload_bytes=20 * PAGE))(
    a_switch_changes_no_reply
)
