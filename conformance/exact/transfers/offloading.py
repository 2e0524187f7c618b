"""An engine that offloads its cache to the host, and loads it again."""

from __future__ import annotations

from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract.stepping import PAGE, Move
from pytest_vllm_guards.simulation import setups

from ...cases.layouts import (
    ABORTS,
    FAST,
    OTHER,
    PLAIN,
    Aim,
    Layout,
    Search,
    cases,
    crowd,
    in_a_full_cache,
    in_each_mode,
    in_modes,
    in_turn,
    next_turns,
    reaching,
    search,
    searches,
    with_room,
)
from ...cases.stepped import LONG, left_in, send, steps, wait, went_through
from ...cases.subject import Subject
from ...cases.switches import a_switch_changes_no_reply, each_switch
from .common import FORGOTTEN, SETTLED, suite

HOST = {"offload_bytes": 200 * PAGE, "offload_output": True}
PLAINEST = cases({"full": {}, "window": {"window": 6}, "state": {"state": True}}, **HOST)
CHUNKS = cases({"chunks": {}, "window-chunks": {"window": 4}}, offload_chunk=2, **HOST)
PARTIAL = cases({"partial-hits": {"state": True, "checkpoints": True, "match_unit": 2}}, **HOST)
DRAFTERS = cases(
    {"drafter": {}, "window-drafter": {"drafter_window": 6}},
    drafter_cache=True,
    draft_length=2,
    **HOST,
)
RESETS: list[Any] = ["reset", "force-reset", "full-reset", "force-full-reset"]


def offloaded(prompt: str = LONG[:17]) -> list[Move]:
    """A has ended, and what it computed is only on the host."""
    return [*in_turn(prompt), *FORGOTTEN]


@suite.check("TRA-1.load", cases=PLAINEST | CHUNKS | PARTIAL | DRAFTERS)
def a_load_brings_back_what_was_stored(engine: Subject, case: Layout) -> Scenario:
    """Two at once, and a part; behind a hit on the device; all of a prompt; generated text."""
    first, turns = offloaded(LONG[:25]), next_turns(5, 19, (24, 17))
    plays = [
        [*first, send("B", LONG[:25]), send("C", LONG[:25]), send("D", LONG[:10] + "ffffffff")],
        [*first, send("B", LONG[:5]), wait("B"), send("C", LONG[:27])],
        [*first, send("B", LONG[:24]), send("C", OTHER[:12])],
        [*turns[:2], *FORGOTTEN, *turns[2:]],
    ]
    return reaching(engine, with_room(engine, plays, lag=3, **case.fields), "finished load")


@suite.check("TRA-1.unfinished-store", cases=PLAINEST)
def nothing_is_loaded_before_it_is_stored(engine: Subject, case: Layout) -> Scenario:
    plays = [
        [*in_turn(LONG[:17], max_tokens=1), steps(pause), Move("reset"), send("B", LONG[:17])]
        for pause in (1, 8)
    ]
    played = with_room(engine, plays, lag=6, **case.fields)
    return reaching(engine, played, "arrival with a store in flight", "finished load")


@suite.check(
    "TRA-1.full-host",
    cases=cases({it: {"offload_policy": it} for it in ("lru", "arc")}, offload_bytes=6 * PAGE),
)
def the_host_keeps_what_is_being_loaded(engine: Subject, case: Layout) -> Scenario:
    others = [send("C", OTHER[:25]), steps(2), send("D", "f" + LONG[:20])]
    again = [wait("D"), *FORGOTTEN, send("E", LONG[:17]), send("F", OTHER[:25])]
    plays = [
        [*offloaded(), send("B", LONG[:17]), steps(pause), *others, *again] for pause in (0, 1)
    ]
    # C's chunks are used after B's, so that the host would rather evict B's.
    newer = [send("G", OTHER[:9], 1), SETTLED, send("B", LONG[:17]), send("C", OTHER[:9], 1)]
    plays.append([*offloaded(), *newer, *others[1:], *again])
    played = in_modes(engine, [FAST], plays, lag=8, **case.fields)
    return reaching(engine, played, each=[went_through("B", "finished load")])


@suite.check("TRA-1.full-cache", cases=PLAINEST)
def loads_leave_room_to_go_on(engine: Subject, case: Layout) -> Scenario:
    """Both loads fit in the cache, and then neither prompt's rest would. Or a request that runs
    leaves a load just too few blocks, or just enough."""
    stored = [*in_turn(LONG[:21], OTHER[:21], max_tokens=1), *FORGOTTEN]
    plays = [[*stored, send("C", LONG[:30], 1), send("D", OTHER[:30], 1)]]
    plays += [
        [*stored, send("C", "f" + LONG[:length], 8), steps(3), send("D", OTHER[:21], 1)]
        for length in (20, 24)
    ]
    played = in_a_full_cache(engine, plays, lag=2, **case.fields)
    return reaching(engine, played, each=[went_through("D", "finished load")])


@suite.check("TRA-1.sync", cases=PLAINEST)
def a_load_within_a_step_comes_before_all_that_reads_it(engine: Subject, case: Layout) -> Scenario:
    plays = [[*offloaded(LONG[:5]), send("B", LONG[:5])]]
    plays.append([*offloaded(), send("B", LONG[:17]), send("C", LONG[:22])])
    played = in_modes(engine, [FAST, {}], plays, sync_loads=True, lag=2, **case.fields)
    return reaching(engine, played, _sync_load(case), each=[went_through("B", "cache hit")])


def _sync_load(case: Layout) -> str:
    """An engine may load a recurrent state between steps in spite of the setting."""
    return "cache hit" if "state" in case.fields else "sync load"


@suite.check("TRA-1.sync.full-cache", cases=PLAINEST)
def its_blocks_are_counted_before_it_is_admitted(engine: Subject, case: Layout) -> Scenario:
    plays = [
        [*offloaded(), send("B", OTHER[:length], 8), steps(2), send("C", LONG[:19], 1)]
        for length in range(2, 28, 4)
    ]
    played = in_modes(engine, [{}], plays, 1, sync_loads=True, **case.fields)
    return reaching(engine, played, _sync_load(case), "mixed step")


@suite.check("TRA-2.reuse", cases=PLAINEST | CHUNKS | PARTIAL)
def a_freed_block_is_stored_before_it_is_reused(engine: Subject, case: Layout) -> Scenario:
    """B takes A's blocks while they are being stored, and C then loads them. B comes after A's
    end, or has been waiting for it."""
    plays = [
        [*in_turn(LONG[:25], OTHER[:29], max_tokens=length), SETTLED, send("C", LONG[:25])]
        for length in (1, 2)
    ]
    first, _, again, _ = next_turns(21, 8, [28])
    plays.append([first, send("C", OTHER[:29], 1), wait("C"), *FORGOTTEN, again])
    played = in_modes(engine, [FAST, PLAIN], plays, 1, lag=8, **case.fields)
    return reaching(engine, played, "arrival with a store in flight", "eviction", "finished load")


@suite.check("TRA-2.load", cases=PLAINEST)
def so_is_one_that_a_load_goes_into(engine: Subject, case: Layout) -> Scenario:
    crossing = [send("B", OTHER[:25], 2), wait("B"), send("C", LONG[:25], 1), wait("C")]
    plays = [[*offloaded(LONG[:25]), *crossing, *FORGOTTEN, send("D", OTHER[:25])]]
    played = in_modes(engine, [FAST, PLAIN], plays, 1, lag=8, **case.fields)
    loads = [went_through(each, "finished load") for each in "CD"]
    return reaching(engine, played, "arrival with a store in flight", each=loads)


@suite.check("TRA-2.checkpoint", cases=cases({"": {"state": True, "checkpoints": True}}, **HOST))
def or_a_checkpoint(engine: Subject, case: Layout) -> Scenario:
    """Of B's blocks, only that one is being stored."""
    plays = [[send("A", LONG[:17], 1), send("B", OTHER[:22], 1), send("C", LONG[:17])]]
    played = in_modes(engine, [{"draft_length": 3}], plays, 0, **case.fields)
    return reaching(engine, played, each=[went_through("C", "finished load")])


@suite.check("TRA-2.copy", cases=cases({"": {"state": True, "match_unit": 2}}, **HOST))
def or_the_copy_of_a_part_of_a_block(engine: Subject, case: Layout) -> Scenario:
    plays = [[send("A", LONG[:8], 1), send("B", OTHER[:19], 2), send("C", LONG[:9])]]
    played = in_modes(engine, [{"block_size": 8}], plays, 1, lag=6, **case.fields)
    return reaching(engine, played, each=[went_through("C", "cache hit")])


@suite.check("TRA-2.late-store", cases=cases({"": {"offload_bytes": 4 * PAGE}}))
def a_block_that_was_reused_is_not_stored_later(engine: Subject, case: Layout) -> Scenario:
    """The host is busy with A until that has grown into B's blocks."""
    first = [send("A", LONG[:17], 15), send("B", OTHER[:9], 1), wait("A"), SETTLED]
    plays = [[*first, *FORGOTTEN, send("C", OTHER[:9], 1)]]
    played = in_modes(engine, [{}], plays, 0, lag=20, **case.fields)
    return reaching(engine, played, "eviction", "finished store")


@suite.check("TRA-2.preemption", cases=PLAINEST)
def so_is_that_of_a_preempted_request(engine: Subject, case: Layout) -> Scenario:
    played = in_a_full_cache(engine, [crowd(11), crowd(16)], lag=8, **case.fields)
    return reaching(engine, played, "preemption with a store in flight", "finished load")


@suite.check("TRA-2.window", cases={"": PLAINEST["window"]})
def so_is_one_that_has_left_the_window(engine: Subject, case: Layout) -> Scenario:
    first, ended, *later = next_turns(3, 26, (8, 12, 16, 20, 24))
    plays = [[first, send("G", OTHER[:9], 12), ended, *FORGOTTEN, *later]]
    played = in_a_full_cache(engine, plays, lag=8, **case.fields)
    return reaching(engine, played, "window block reused", "finished load")


@suite.check("TRA-3.load.error", cases=PLAINEST)
def a_failed_load_ends_only_its_own_request(engine: Subject, case: Layout) -> Scenario:
    return _with_failing_loads(engine, **case.fields)


@suite.check("TRA-3.load.recompute", cases=PLAINEST)
def or_its_prompt_is_computed_anew(engine: Subject, case: Layout) -> Scenario:
    return _with_failing_loads(engine, recompute=True, **case.fields)


def _with_failing_loads(engine: Subject, **fields: Any) -> Scenario:
    later = [send("C", OTHER[:9]), send("D", LONG[:17]), wait("B"), send("E", LONG[:19])]
    plays = [[*offloaded(), send("B", LONG[:17]), steps(pause), *later] for pause in (0, 2)]
    played = with_room(engine, plays, failing="loads", lag=3, **fields)
    return reaching(engine, played, each=[went_through("B", "failed load")])


@suite.check("TRA-3.store", cases=PLAINEST)
def what_failed_to_be_stored_is_not_offered(engine: Subject, case: Layout) -> Scenario:
    plays = [[*offloaded(), send("B", LONG[:17]), wait("B"), SETTLED, send("C", LONG[:21])]]
    played = with_room(engine, plays, failing="stores", lag=2, **case.fields)
    return reaching(engine, played, "failed store", "cache reset")


@suite.check("TRA-4.load", cases=PLAINEST)
def an_aborted_load_keeps_its_blocks_until_it_ends(engine: Subject, case: Layout) -> Scenario:
    """C would take them at once. D then looks for what the load may or may not have brought."""
    before = [*offloaded(LONG[:25]), send("B", LONG[:25]), wait("B", "loading")]
    plays = [
        [*before, Move(verb, name="B"), send("C", prompt), wait("C"), send("D", LONG[:25])]
        for verb, prompt in zip(ABORTS, (OTHER[:29], LONG[:25]), strict=True)
    ]
    modes = [FAST, PLAIN, PLAIN | {"failing": "loads"}]
    played = in_modes(engine, modes, plays, 1, lag=8, **case.fields)
    return reaching(engine, played, each=[left_in("B", "loading"), went_through("B", "load")])


@suite.check("TRA-4.any-step", cases=cases({"": {}, "one-at-a-time": {"loads_at_once": 1}}, **HOST))
def an_aborted_load_does_not_hold_up_the_next(engine: Subject, case: Layout) -> Scenario:
    """Before its start, in flight, and when it has just ended."""
    before, after = [*offloaded(), send("B", LONG[:30])], [SETTLED, send("C", LONG[:30], 1)]
    plays = [[*before, steps(n), Move("abort", name="B"), *after] for n in range(5)]
    played = in_modes(engine, [FAST, PLAIN], plays, 1, lag=2, **case.fields)
    return reaching(engine, played, "abort while loading", "finished load")


@suite.check("TRA-4.store", cases=PLAINEST)
def an_aborted_request_stores_only_what_it_computed(engine: Subject, case: Layout) -> Scenario:
    after = [Move("abort", name="A"), *FORGOTTEN, send("B", LONG[:25])]
    plays = [[send("A", LONG[:25], 6), steps(n), *after] for n in (1, 3)]
    played = with_room(engine, plays, lag=6, **case.fields)
    states = "abort while prefilling", "abort with a store in flight", "finished load"
    return reaching(engine, played, *states)


@suite.check("TRA-5.idle", cases=PLAINEST)
def nothing_outlives_a_full_reset(engine: Subject, case: Layout) -> Scenario:
    """Not even what was being stored meanwhile. As after new weights, it would be wrong."""
    after = [Move("full-reset"), send("B", OTHER[:17], 1), wait("B"), *FORGOTTEN]
    after += [send("C", LONG[:17]), send("D", OTHER[:17])]
    plays = [[*in_turn(LONG[:17], max_tokens=1), steps(pause), *after] for pause in (1, 12)]
    played = with_room(engine, plays, lag=6, **case.fields)
    return reaching(engine, played, "full reset", each=[went_through("D", "finished load")])


@suite.check("TRA-5.failed-store", cases=cases({"": {"offload_bytes": 6 * PAGE}}))
def the_room_of_a_failed_store_is_free_only_once(engine: Subject, case: Layout) -> Scenario:
    later = [send("B", OTHER[:25], 1), send("C", LONG[:17], 1)]
    plays = [[*in_turn(LONG[:17]), SETTLED, Move("full-reset"), *later]]
    played = in_modes(engine, [FAST], plays, failing="stores", lag=4, **case.fields)
    return reaching(engine, played, "failed store", "full reset")


@suite.check("TRA-5.freed-window", cases={"": CHUNKS["window-chunks"]})
def what_has_left_a_window_is_not_stored_anew(engine: Subject, case: Layout) -> Scenario:
    """After the reset nothing of A is on the host, and its first blocks have become B's."""
    later = [send("B", LONG[:16] + "fffff"), send("C", LONG[:9]), wait("A"), *FORGOTTEN]
    later += [send("D", LONG[:9]), send("E", LONG[:17])]
    plays = [[send("A", LONG[:16], 12), steps(n), Move("full-reset"), *later] for n in (2, 7)]
    played = in_each_mode(engine, plays, 2, lag=2, step_tokens=22, **case.fields)
    return reaching(engine, played, "full reset beside a request", "window block reused")


@suite.check("TRA-5.running", cases=PLAINEST)
def a_request_runs_on_through_a_reset(engine: Subject, case: Layout) -> Scenario:
    later = [send("B", LONG[:16] + "fffff"), send("C", LONG[:9]), wait("A"), *FORGOTTEN]
    later += [send("D", LONG[:9]), send("E", LONG[:17])]
    plays = [[send("A", LONG[:16], 12), steps(3), Move(verb), *later] for verb in RESETS[2:]]
    played = with_room(engine, plays, lag=2, **case.fields)
    return reaching(engine, played, "full reset beside a request", "finished load")


@suite.check("TRA-5.loading", cases=PLAINEST)
def so_does_one_that_is_loading(engine: Subject, case: Layout) -> Scenario:
    before = [*offloaded(), send("B", LONG[:17]), wait("B", "loading")]
    later = [send("C", OTHER[:17]), send("D", LONG[:17]), wait("D"), *FORGOTTEN]
    plays = [[*before, Move(verb), *later, send("E", LONG[:17])] for verb in RESETS]
    played = in_modes(engine, [FAST], plays, lag=6, **case.fields)
    return reaching(engine, played, each=[went_through("B", "load")])


@suite.check(
    "TRA-8.search",
    cases=searches(
        {
            "full": Aim(setups.OFFLOADING | {"stages": (1, 1, 2)}, "abort while loading"),
            "priorities": Aim(setups.OFFLOADING | {"priorities": [True]}, "finished load"),
            "window": Aim(setups.OFFLOADING | setups.WINDOW, "finished load"),
            "state": Aim(setups.OFFLOADING | setups.STATE, "finished load"),
            "drafter": Aim(setups.OFFLOADING | setups.DRAFTER, "finished load"),
            "sync": Aim(setups.OFFLOADING | {"sync_loads": [True], "window": (0, 5)}, "sync load"),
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


@suite.check("TRA-1.two-loads", cases=cases({"window": {"window": 3}}, offload_bytes=200 * PAGE))
def loads_leave_room_for_one_of_their_requests_to_go_on(engine: Subject, case: Layout) -> Scenario:
    prompts = LONG[:21], OTHER[:21]
    moves = [*in_turn(*prompts, max_tokens=1), steps(4), Move("reset")]
    moves += [send("C", prompts[0], 1), send("D", prompts[1], 1)]
    played = in_modes(engine, [{"step_tokens": 12}], [moves], 0, **case.fields)
    return reaching(engine, played, "finished load")
