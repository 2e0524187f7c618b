"""The connector that the user has named. It may store and load again, or hand over.

The kit cannot slow it or make it fail, so these checks ask only that it loads, and loads rightly.
"""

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
    in_turn,
    next_turns,
    search,
    searches,
)
from ...cases.stepped import LONG, send, simulated, steps, wait, went_through
from ...cases.subject import Subject
from .common import FORGOTTEN, SETTLED, suite

OWN = {"own_connector": True, "lag": 3}
MODELS = cases({"full": {}, "window": {"window": 6}, "state": {"state": True}}, **OWN)
FULL = {"full": MODELS["full"]}


def _judged(engine: Subject, plays: list[list[Move]], *spare: int, **fields: Any) -> Scenario:
    played = in_each_mode(engine, plays, *spare, **fields)
    return simulated(engine, played, somewhere="finished load")


@suite.check("TRA-7.load", cases=MODELS)
def a_prompt_comes_back_whole(engine: Subject, case: Layout) -> Scenario:
    """It ends before, at and after a block's end. Then two come at once, and a next turn."""
    plays = [[*in_turn(LONG[:n]), *FORGOTTEN, send("B", LONG[:n])] for n in (15, 16, 17)]
    both = [*in_turn(LONG[:26], OTHER[:14]), *FORGOTTEN, send("C", OTHER[:14])]
    turns = next_turns(9, 16, (24, 17))
    plays += [[*both, send("D", LONG[:26])], [*turns[:2], *FORGOTTEN, *turns[2:]]]
    return _judged(engine, plays, **case.fields)


@suite.check("TRA-7.near-repeat", cases=FULL)
def another_prompt_gets_none_of_it(engine: Subject, case: Layout) -> Scenario:
    """Each differs from the first in one token, in its salt, or in its first blocks."""
    first = LONG[:18]
    others = [send("B", first[:at] + "e" + first[at + 1 :]) for at in (0, 7, 15)]
    others.append(send("B", first, salt="x"))
    after = [wait("B"), *FORGOTTEN, send("C", first)]
    plays = [[*in_turn(first), *FORGOTTEN, each, *after] for each in others]
    plays.append([*in_turn(first, OTHER[:18]), *FORGOTTEN, send("C", OTHER[:8] + first[8:])])
    return _judged(engine, plays, draft_length=0, **case.fields)


@suite.check("TRA-7.chunks", cases=FULL)
def so_does_one_that_was_computed_in_chunks(engine: Subject, case: Layout) -> Scenario:
    """In the second, B asks for it when only a part is there."""
    first, again = send("A", LONG[:26]), [wait("A"), *FORGOTTEN, send("C", LONG[:26])]
    plays = [[first, *again], [first, steps(1), send("B", LONG[:26]), wait("B"), *again]]
    played = in_each_mode(engine, plays, step_tokens=6, draft_length=0, **case.fields)
    return simulated(
        engine, played, went_through("A", "chunked prefill"), somewhere="finished load"
    )


@suite.check("TRA-7.local-hit", cases=FULL)
def a_load_goes_behind_what_the_engine_has(engine: Subject, case: Layout) -> Scenario:
    later = [send("B", LONG[:9]), wait("B"), send("C", LONG[:26])]
    played = in_each_mode(engine, [[*in_turn(LONG[:26]), *FORGOTTEN, *later]], **case.fields)
    return simulated(engine, played, somewhere="load behind a hit")


@suite.check("TRA-7.full-cache", cases=FULL)
def a_block_is_read_before_it_is_reused(engine: Subject, case: Layout) -> Scenario:
    first = [send("A", LONG[:26], 1), send("B", OTHER[:30], 1), wait("A"), wait("B"), SETTLED]
    plays = [[*first, send("C", LONG[:26]), send("D", OTHER[:30], 1)]]
    return _judged(engine, plays, 1, draft_length=0, **case.fields)


@suite.check("TRA-7.preemption", cases=FULL)
def a_preempted_request_goes_on_rightly(engine: Subject, case: Layout) -> Scenario:
    after = [wait("A"), wait("B"), wait("C"), *FORGOTTEN, send("D", LONG[:14])]
    fields = {"step_tokens": 24, "overcommit": True, **case.fields}
    played = in_each_mode(engine, [[*crowd(12), *after]], 2, **fields)
    return simulated(engine, played, went_through("D", "finished load"), somewhere="preemption")


@suite.check("TRA-7.abort", cases=FULL)
def an_aborted_request_leaves_nothing_wrong_behind(engine: Subject, case: Layout) -> Scenario:
    """A is aborted while its prompt may be leaving, and C while it may be coming back."""
    plays = [
        [
            *(send("A", LONG[:26], 6), steps(n), Move(ABORTS[n % 2], name="A")),
            *(send("B", LONG[:26], 1), wait("B"), *FORGOTTEN),
            *(send("C", LONG[:26], 6), steps(n), Move(ABORTS[n % 2], name="C")),
            *(send("D", OTHER[:30], 1), send("E", LONG[:26], 1)),
        ]
        for n in range(5)
    ]
    return _judged(engine, plays, 1, draft_length=0, **case.fields)


_CHOICES: setups.Choices = {"own_connector": [True], "lag": setups.SLOW["lag"]}


@suite.check("TRA-8.search", cases=searches({"own": Aim(_CHOICES, "finished load")}))
def search_schedules(engine: Subject, case: Search) -> Plan:
    return search(engine, case.aim)
