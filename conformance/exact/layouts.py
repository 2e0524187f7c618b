"""The `layouts` guard: windows, recurrent state, images, a drafter's cache and a pipeline."""

from __future__ import annotations

from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract.stepping import Move
from pytest_vllm_guards.simulation import setups

from ..cases.layouts import (
    OTHER,
    Aim,
    Layout,
    Search,
    cases,
    crowd,
    in_each_mode,
    in_turn,
    near_repeats,
    next_turns,
    search,
    searches,
)
from ..cases.stepped import LONG, left_in, send, simulated, steps, wait
from ..cases.subject import Subject
from ..cases.suite import Suite
from ..cases.switches import a_switch_changes_no_reply, each_switch

suite = Suite("layouts", oracle="script")

WINDOWS = cases(
    {
        "inside-a-block": {"window": 3},
        "one-block": {"window": 4},
        "one-more": {"window": 5},
        "two-more": {"window": 6},
        "unequal-blocks": {"window": 6, "unequal_blocks": True},
        "alone": {"window": 6, "full_attention": False},
        "local-chunks": {"local_chunk": 8},
    }
)
STATES = cases({"hybrid": {}, "alone": {"full_attention": False}}, state=True)
MIXED = cases({"window": {"window": 6}}, state=True)
CHECKPOINTS = cases({"checkpoints": {"checkpoints": True}}, state=True)
PARTIAL = cases({"": {}, "checkpoints": {"checkpoints": True}}, state=True, match_unit=2)
IMAGES = cases({"": {}}, encoder_cache=8)
DRAFTERS = cases(
    {"": {}, "window": {"window": 6}, "state": {"state": True}}, drafter_cache=True, draft_length=2
)
PIPELINES = cases({"two": {"stages": 2}, "three-with-a-window": {"stages": 3, "window": 6}})


@suite.check("LAY-1.hit", cases=WINDOWS)
@suite.check("LAY-2.hit", cases=STATES | MIXED)
@suite.check("LAY-3.hit", cases=CHECKPOINTS)
@suite.check("LAY-3.hit.inside-a-block", cases=PARTIAL)
@suite.check("LAY-5.hit", cases=DRAFTERS)
def a_hit_has_all_that_each_layer_reads(engine: Subject, case: Layout) -> Scenario:
    """With only the expected ends of a prompt kept, and with all; in one step, and in chunks."""
    plays = [near_repeats(length, (15, 8, 9, 12, 13, 6)) for length in (17, 19)]
    plays.append(next_turns(5, 20, (24, 12, 17, 22)))
    played = in_each_mode(engine, plays, **case.fields)
    played += in_each_mode(
        engine, plays, retention=None, chunk=5, async_scheduling=True, **case.fields
    )
    state = "partial hit" if "match_unit" in case.fields else "cache hit"
    return simulated(engine, played, somewhere=state)


@suite.check("LAY-1.preemption", cases=WINDOWS)
@suite.check("LAY-2.preemption", cases=STATES | MIXED)
@suite.check("LAY-3.preemption", cases=CHECKPOINTS)
@suite.check("LAY-5.preemption", cases=DRAFTERS)
@suite.check("LAY-6.preemption", cases=PIPELINES)
def no_block_is_given_away_while_it_is_needed(engine: Subject, case: Layout) -> Scenario:
    """In a full cache a block that is freed too soon goes to another request at once."""
    plays = [crowd(11), crowd(16)]
    played = in_each_mode(engine, plays, 2, step_tokens=12, overcommit=True, **case.fields)
    return simulated(engine, played, somewhere="preemption")


@suite.check("LAY-1.eviction", cases=WINDOWS)
@suite.check("LAY-2.eviction", cases=STATES)
def a_hit_is_cut_back_to_what_every_layer_still_has(engine: Subject, case: Layout) -> Scenario:
    plays = [
        in_turn(LONG[:25], OTHER[:length], LONG[:25], LONG[:14]) for length in (5, 9, 13, 17, 25)
    ]
    fields = {"retention": None, "draft_length": 0, "step_tokens": 12, **case.fields}
    return simulated(engine, in_each_mode(engine, plays, 1, **fields), somewhere="eviction")


@suite.check("LAY-2.drafts", cases=STATES)
def accepted_drafts_carry_the_state_over_a_blocks_end(engine: Subject, case: Layout) -> Scenario:
    plays = [next_turns(length, 22, (8, 12, 16, 20, 24)) for length in (2, 3, 4, 5)]
    played = in_each_mode(engine, plays, draft_length=3, retention=None, **case.fields)
    return simulated(engine, played, somewhere="accepted draft")


@suite.check("LAY-2.side-by-side", cases=STATES)
def a_state_is_not_found_before_it_is_computed(engine: Subject, case: Layout) -> Scenario:
    first, later = send("A", LONG[:18]), [send("B", LONG[:18]), send("C", LONG[:9] + "ff")]
    plays = [[first, steps(pause), *later] for pause in (0, 1, 2)]
    played = in_each_mode(engine, plays, retention=None, **case.fields)
    played += in_each_mode(engine, plays, retention=None, chunk=6, draft_length=0, **case.fields)
    return simulated(engine, played, somewhere="cache hit")


@suite.check(
    "LAY-3.chunks",
    cases=cases(
        {"": {"draft_length": 0}, "drafts": {"draft_length": 1}}, state=True, checkpoints=True
    ),
)
def a_checkpoint_leaves_the_running_state_alone(engine: Subject, case: Layout) -> Scenario:
    plays = [near_repeats(length, [length - 1]) for length in (10, 19, 22)]
    played = []
    for size, budget in ((2, 4), (4, 8), (4, 12)):
        played += in_each_mode(engine, plays, block_size=size, step_tokens=budget, **case.fields)
    return simulated(engine, played, somewhere="checkpoint")


@suite.check("LAY-3.same-step", cases=PARTIAL)
def two_partial_hits_in_one_step_each_get_their_copy(engine: Subject, case: Layout) -> Scenario:
    plays = [
        [
            *in_turn(LONG[:first]),
            send("B", LONG[:shared] + OTHER[:9]),
            send("C", LONG[:shared] + "f" * 9),
        ]
        for first, shared in ((3, 4), (3, 2), (7, 8), (7, 6), (11, 10))
    ]
    return simulated(engine, in_each_mode(engine, plays, **case.fields), somewhere="partial hit")


@suite.check("LAY-4.hit", cases=IMAGES)
def prompts_that_differ_in_an_image_share_no_block(engine: Subject, case: Layout) -> Scenario:
    """Their token IDs are all the same."""
    plays = [
        in_turn(*(f"{LONG[:before]}{image}{LONG[:9]}" for image in ("PPP", "QQQ", "aaa", "PPP")))
        for before in (0, 1, 2, 4)
    ]
    plays.append(in_turn("PPPabcde", "aPPPbcde", "PPPQQQabc", "QQQPPPabc", "PPPRRRabc"))
    plays.append(in_turn("abcRRRRRabcde", "abcSSSSSabcde", "abcRRRRRfbcde", "abcRRRRRabcde"))
    return simulated(engine, in_each_mode(engine, plays, **case.fields), somewhere="cache hit")


@suite.check("LAY-4.shared", cases=IMAGES)
def an_image_stays_while_any_request_needs_it(engine: Subject, case: Layout) -> Scenario:
    """Steps end inside images, and others wait for their room."""
    prompts = ["aRRRRRb", "bcdRRRRRaRRRRRb", "cSSSSSPPPa", "dQQQRRRRRb", "eSSSSSaPPPQQQ"]
    sent = [send(name, prompt, 2) for name, prompt in zip("ABCDE", prompts, strict=True)]
    plays = [sent, sent[::-1], [each for move in sent for each in (move, steps(2))]]
    played = in_each_mode(engine, plays, chunk=2, **case.fields)
    played += in_each_mode(engine, plays, draft_length=0, encoder_cache=5, chunk=4)
    return simulated(engine, played, somewhere="image encoded again")


@suite.check("LAY-4.abort", cases=IMAGES)
def a_request_that_leaves_gives_its_images_back(engine: Subject, case: Layout) -> Scenario:
    before = [send("A", "aRRRRRbPPPc"), send("B", "bRRRRRc"), wait("A", "prefilling")]
    after = [send("C", "cSSSSSQQQ"), send("D", "aRRRRRbPPPc")]
    plays = [[*before, Move(verb, name="A"), *after] for verb in ("abort", "abort-mid-step")]
    played = in_each_mode(engine, plays, chunk=2, **case.fields)
    return simulated(engine, played, left_in("A", "prefilling"), somewhere="image")


@suite.check("LAY-4.preemption", cases=IMAGES)
def a_preempted_request_gets_its_images_again(engine: Subject, case: Layout) -> Scenario:
    prompts = {"A": "abRRRRRcdPPPef", "B": "SSSSSabQQQc", "C": "fQQQaRRRRR"}
    plays = [[send(name, prompt, 16) for name, prompt in prompts.items()]]
    played = in_each_mode(engine, plays, 0, overcommit=True, chunk=4, **case.fields)
    return simulated(engine, played, somewhere="preemption")


@suite.check("LAY-5.guesses", cases=DRAFTERS)
def each_guess_has_a_slot_at_any_place_in_a_block(engine: Subject, case: Layout) -> Scenario:
    plays = [
        [send("A", LONG[:length], 32), send("B", OTHER[:length], 9)] for length in (3, 4, 8, 29)
    ]
    played = in_each_mode(engine, plays, **case.fields | {"draft_length": 3})
    return simulated(engine, played, somewhere="accepted draft")


@suite.check("LAY-6.in-flight", cases=PIPELINES)
def requests_come_and_go_while_steps_are_in_flight(engine: Subject, case: Layout) -> Scenario:
    leaving: list[Any] = ["abort", "abort-mid-step"]
    first = [send("A", LONG[:14], 12), send("B", OTHER[:9], 12, stop_token="?")]
    later = [send("C", LONG[:14], 6), send("D", OTHER[:20], 6)]
    plays = [
        [*first, steps(pause), Move(leaving[pause % 2], name="A"), *later] for pause in range(1, 7)
    ]
    played = in_each_mode(engine, plays, 2, chunk=5, **case.fields)
    return simulated(engine, played, somewhere="steps in flight")


@suite.check(
    "LAY-7",
    cases=cases(
        {
            "window": {"window": 6},
            "local-chunks": {"local_chunk": 8},
            "state": {"state": True},
            "checkpoints": {"state": True, "checkpoints": True},
            "partial-hits": {"state": True, "checkpoints": True, "match_unit": 2},
            "drafter": {"drafter_cache": True, "draft_length": 2},
        }
    ),
)
def the_least_cache_serves_the_longest_request(engine: Subject, case: Layout) -> Scenario:
    """Alone, after a hit, and beside its like."""
    plays = [
        in_turn(LONG[:first], LONG[:then], max_tokens=15) for first, then in ((3, 17), (19, 31))
    ]
    plays.append([send("A", LONG[:3], 1), send("B", LONG[:17], 15), send("C", OTHER[:30])])
    played = in_each_mode(engine, plays, 0, block_size=8, step_tokens=12, **case.fields)
    return simulated(engine, played, somewhere="finished request")


@suite.check(
    "LAY-8.search",
    cases=searches(
        {
            "window": Aim(setups.WINDOW, "cache hit"),
            "local-chunks": Aim(setups.LOCAL, "cache hit"),
            "state": Aim(setups.STATE, "cache hit"),
            "checkpoints": Aim(setups.STATE | setups.CHECKPOINTS, "checkpoint"),
            "partial-hits": Aim(setups.STATE | setups.PARTIAL_HITS, "partial hit"),
            "images": Aim(setups.IMAGES, "image encoded again"),
            "drafter": Aim(setups.DRAFTER, "accepted draft"),
            "pipeline": Aim(setups.PIPELINE | {"priorities": (False, True)}, "steps in flight"),
            "mixed": Aim(
                setups.WINDOW
                | setups.IMAGES
                | {"state": (False, True), "drafter_cache": (False, True), "stages": (1, 1, 2)},
                "cache hit",
            ),
        }
    ),
)
def search_schedules(engine: Subject, case: Search) -> Plan:
    return search(engine, case.aim)


suite.check("LAY-1.switch", cases=each_switch(window=6, encoder_cache=8))(a_switch_changes_no_reply)
suite.check("LAY-2.switch", cases=each_switch(state=True, checkpoints=True, match_unit=2))(
    a_switch_changes_no_reply
)
