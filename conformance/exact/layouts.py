"""The `layouts` guard: windows, recurrent state, images, a drafter's cache and a pipeline."""

from __future__ import annotations

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract.stepping import Move
from pytest_vllm_guards.simulation import setups

from ..cases.layouts import (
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
    near_repeats,
    next_turns,
    reaching,
    search,
    searches,
    with_room,
)
from ..cases.stepped import LONG, left_in, met, send, steps, wait, went_through
from ..cases.subject import Subject
from ..cases.suite import Suite
from ..cases.switches import a_switch_changes_no_reply, each_switch

suite = Suite("layouts", oracle="script")

WINDOWS = cases(
    {
        "one-more": {"window": 5},
        "two-more": {"window": 6},
        "unequal-blocks": {"window": 6, "unequal_blocks": True},
        "alone": {"window": 3, "full_attention": False},
        "local-chunks": {"local_chunk": 8},
    }
)
"""The first two are named for how much longer than a block they are."""
HYBRID = cases({"hybrid": {}}, state=True)
STATES = HYBRID | cases({"alone": {"full_attention": False}}, state=True)
MIXED = cases({"window": {"window": 6}}, state=True)
CHECKPOINTS = cases({"checkpoints": {"checkpoints": True}}, state=True)
PARTIAL = cases({"": {}, "checkpoints": {"checkpoints": True}}, state=True, match_unit=2)
IMAGES = cases({"": {}}, encoder_cache=8)
DRAFTERS = cases(
    {
        "": {"draft_length": 3},
        "window": {"window": 6},
        "state": {"state": True},
        "window-drafter": {"drafter_window": 6},
    },
    drafter_cache=True,
    draft_length=2,
)
PIPELINES = cases({"two": {"stages": 2}, "three-with-a-window": {"stages": 3, "window": 6}})


@suite.check("LAY-1.hit", cases=WINDOWS)
@suite.check("LAY-2.hit", cases=STATES | MIXED)
@suite.check("LAY-3.hit", cases=CHECKPOINTS)
@suite.check("LAY-3.hit.inside-a-block", cases=PARTIAL)
@suite.check("LAY-5.hit", cases=DRAFTERS)
def a_hit_has_all_that_each_layer_reads(engine: Subject, case: Layout) -> Scenario:
    plays = [near_repeats(length, (15, 8, 9, 12, 13, 6)) for length in (17, 19)]
    plays.append(next_turns(5, 19, (24, 12, 17, 22)))
    states = ["partial hit" if "match_unit" in case.fields else "cache hit"]
    if _has_a_window(case):
        states.append("hit past a window")
    return reaching(engine, with_room(engine, plays, **case.fields), *states)


@suite.check("LAY-1.preemption", cases=WINDOWS)
@suite.check("LAY-2.preemption", cases=STATES | MIXED)
@suite.check("LAY-3.preemption", cases=CHECKPOINTS)
@suite.check("LAY-5.preemption", cases=DRAFTERS)
def no_block_is_given_away_while_it_is_needed(engine: Subject, case: Layout) -> Scenario:
    """In a full cache a block that is freed too soon goes to another request at once."""
    more = [send(name, name.lower() + OTHER[:6], 12) for name in "DEF"]
    played = in_a_full_cache(engine, [[*crowd(11), *more], crowd(16)], **case.fields)
    states = ["window block reused"] if _has_a_window(case) else []
    return reaching(engine, played, "preemption", *states)


def _has_a_window(case: Layout) -> bool:
    return "window" in case.fields or "local_chunk" in case.fields


@suite.check("LAY-1.eviction", cases=WINDOWS)
@suite.check("LAY-2.eviction", cases=HYBRID | MIXED)
@suite.check("LAY-3.eviction", cases=PARTIAL)
def a_hit_has_only_what_every_layer_still_has(engine: Subject, case: Layout) -> Scenario:
    plays = [
        in_turn(LONG[:23], OTHER[:length], LONG[:23], LONG[:14], max_tokens=2)
        for length in (9, 17, 29)
    ]
    return reaching(engine, in_a_full_cache(engine, plays, **case.fields), "eviction", "cache hit")


@suite.check("LAY-2.drafts", cases=STATES)
def accepted_drafts_carry_the_state_over_a_blocks_end(engine: Subject, case: Layout) -> Scenario:
    """The prompts fill no block, so each hit is on a state that decoding left."""
    plays = [next_turns(length, 22, (8, 12, 16, 20, 24)) for length in (2, 3)]
    played = in_each_mode(engine, plays, draft_length=3, retention=None, **case.fields)
    return reaching(engine, played, "drafts accepted over a block's end", "cache hit")


@suite.check("LAY-2.side-by-side", cases=STATES)
@suite.check("LAY-3.side-by-side", cases=CHECKPOINTS)
def a_state_is_not_found_before_it_is_computed(engine: Subject, case: Layout) -> Scenario:
    first, later = send("A", LONG[:18]), [send("B", LONG[:18]), send("C", LONG[:9] + "ff")]
    plays = [[first, steps(pause), *later] for pause in (0, 1, 2)]
    return reaching(engine, with_room(engine, plays, **case.fields), "cache hit", "mixed step")


@suite.check(
    "LAY-3.chunks",
    cases=cases({"": {}, "drafts": {"draft_length": 1}}, state=True, checkpoints=True),
)
def a_checkpoint_leaves_the_running_state_alone(engine: Subject, case: Layout) -> Scenario:
    plays = [near_repeats(length, [length - 1]) for length in (10, 19, 22)]
    modes = [
        {"block_size": 2, "step_tokens": 4, "seats": 3},
        {"step_tokens": 8, "async_scheduling": True, **PLAIN},
    ]
    played = in_modes(engine, modes, plays, **case.fields)
    return reaching(engine, played, "checkpoint", "chunked prefill", "cache hit")


@suite.check("LAY-3.same-step", cases=PARTIAL)
def two_partial_hits_in_one_step_each_get_their_copy(engine: Subject, case: Layout) -> Scenario:
    plays = [
        [
            *in_turn(LONG[:first]),
            send("B", LONG[:shared] + OTHER[:9]),
            send("C", LONG[:shared] + "f" * 9),
        ]
        for first, shared in ((3, 4), (3, 2), (7, 8), (7, 6))
    ]
    played = in_modes(engine, [FAST, PLAIN], plays, **case.fields)
    return reaching(engine, played, "partial hit", each=[met("B", "C")])


@suite.check("LAY-3.fresh-tail", cases=PARTIAL)
def a_part_of_a_block_is_not_copied_before_it_is_there(engine: Subject, case: Layout) -> Scenario:
    """B comes in the step that computes it, and in the one that sets it aside."""
    plays = [[send("A", LONG[:7]), steps(n), send("B", LONG[:6] + "fff")] for n in (0, 1, 2)]
    played = in_modes(engine, [FAST, PLAIN], plays, **case.fields)
    return reaching(engine, played, "partial hit")


@suite.check("LAY-3.after-a-partial-hit", cases=PARTIAL)
def the_state_of_a_partial_hit_is_not_that_of_its_block(engine: Subject, case: Layout) -> Scenario:
    """B starts inside a block and passes its end in the same step. C looks for that end."""
    plays = [in_turn(LONG[:7], LONG[:6] + "f" * more, LONG[:6] + "ffaa") for more in (3, 5, 9)]
    played = in_modes(engine, [FAST, PLAIN], plays, **case.fields)
    return reaching(engine, played, each=[went_through("B", "partial hit")])


@suite.check("LAY-4.hit", cases=IMAGES)
def prompts_that_differ_in_an_image_share_no_block(engine: Subject, case: Layout) -> Scenario:
    """Their token IDs are all the same."""
    plays = [
        in_turn(*(f"{LONG[:before]}{image}{LONG[:9]}" for image in ("PPP", "QQQ", "aaa", "PPP")))
        for before in (0, 1, 3, 4)
    ]
    plays.append(in_turn("PPPabcde", "aPPPbcde", "PPPQQQabc", "QQQPPPabc", "PPPRRRabc"))
    plays.append(in_turn("abcRRRRRabcde", "abcSSSSSabcde", "abcRRRRRfbcde", "abcRRRRRabcde"))
    return reaching(engine, with_room(engine, plays, **case.fields), "cache hit", "image")


@suite.check("LAY-4.shared", cases=IMAGES)
def an_image_stays_while_any_request_needs_it(engine: Subject, case: Layout) -> Scenario:
    """Steps end inside images, and others wait for their room."""
    prompts = ["aRRRRRb", "bcdRRRRRaRRRRRb", "cSSSSSPPPa", "dQQQRRRRRb", "eSSSSSaPPPQQQ"]
    sent = [send(name, prompt, 2) for name, prompt in zip("ABCDE", prompts, strict=True)]
    plays = [sent, sent[::-1], [each for move in sent for each in (move, steps(2))]]
    plays.append(in_turn("PPP", "QQQ", "aRRRRRPPP", "bSSSSSRRRRRQQQ", "cQQQaSSSSSQQQ"))
    modes = [FAST | {"chunk": 2}, {"chunk": 4, "encoder_cache": 5}, FAST]
    played = [it for mode in modes for it in in_modes(engine, [case.fields | mode], plays)]
    return reaching(engine, played, "image encoded again", "mixed step")


@suite.check("LAY-4.abort", cases=IMAGES)
def a_request_that_leaves_gives_its_images_back(engine: Subject, case: Layout) -> Scenario:
    before = [send("A", "aRRRRRbPPPc"), send("B", "bRRRRRc"), wait("A", "prefilling")]
    after = [send("C", "cSSSSSQQQ"), send("D", "aRRRRRbPPPc")]
    plays = [[*before, Move(verb, name="A"), *after] for verb in ABORTS]
    played = in_modes(engine, [FAST, {}], plays, chunk=2, **case.fields)
    return reaching(engine, played, each=[left_in("A", "prefilling"), went_through("A", "image")])


@suite.check("LAY-4.preemption", cases=IMAGES)
def a_preempted_request_gets_its_images_again(engine: Subject, case: Layout) -> Scenario:
    prompts = {"A": "abRRRRRcdPPPef", "B": "SSSSSabQQQc", "C": "fQQQaRRRRR"}
    plays = [[send(name, prompt, 16) for name, prompt in prompts.items()]]
    played = in_a_full_cache(engine, plays, chunk=4, **case.fields)
    return reaching(engine, played, "preemption", "image encoded again")


@suite.check("LAY-4.victim", cases=IMAGES)
def an_image_of_a_step_that_is_called_off_is_not_there(engine: Subject, case: Layout) -> Scenario:
    """A has its place in a step, with its image, when B takes its blocks."""
    prompts = [LONG[:before] + "RRRRR" + LONG[: 25 - before] for before in (17, 21)]
    plays = [[send("A", it, 1, priority=1), steps(1), send("B", OTHER[:29], 2)] for it in prompts]
    mode = {"priorities": True, "overcommit": True, "step_tokens": 8, "chunk": 4}
    played = in_modes(engine, [mode], plays, 1, **case.fields)
    return reaching(engine, played, each=[went_through("A", "preemption")])


@suite.check("LAY-5.guesses", cases=DRAFTERS)
def each_guess_has_a_slot_at_any_place_in_a_block(engine: Subject, case: Layout) -> Scenario:
    plays = [[send("A", LONG[:length], 32), send("B", OTHER[:length], 9)] for length in (3, 4, 29)]
    played = with_room(engine, plays, **case.fields)
    return reaching(engine, played, "drafts accepted over a block's end", "rejected draft")


@suite.check("LAY-6.preemption", cases=PIPELINES)
def a_preempted_request_keeps_what_was_in_flight(engine: Subject, case: Layout) -> Scenario:
    """C may also end with that."""
    plays = [[*crowd(16)[:2], send("C", "f" + LONG[:10], length)] for length in (1, 2, 4, 16)]
    played = in_a_full_cache(engine, [crowd(11), *plays], **case.fields)
    return reaching(engine, played, "preemption with steps in flight")


@suite.check("LAY-6.in-flight", cases=PIPELINES)
def requests_come_and_go_while_steps_are_in_flight(engine: Subject, case: Layout) -> Scenario:
    first = [send("A", LONG[:14], 12), send("B", OTHER[:9], 12, stop_token="?")]
    later = [send("C", LONG[:14], 6), send("D", OTHER[:20], 6)]
    plays = [[*first, steps(n), Move(ABORTS[n % 2], name="A"), *later] for n in (1, 2, 5)]
    plays += [[*first, steps(n), Move("force-reset"), *later] for n in (2, 5)]
    played = in_a_full_cache(engine, plays, **case.fields)
    return reaching(engine, played, "abort with steps in flight", "arrival with steps in flight")


@suite.check(
    "LAY-7",
    cases=cases(
        {
            "window": {"window": 6},
            "local-chunks": {"local_chunk": 8},
            "state": {"state": True},
            "checkpoints": {"state": True, "checkpoints": True},
            "partial-hits": {"state": True, "checkpoints": True, "match_unit": 2, "block_size": 8},
            "drafter": {"drafter_cache": True, "draft_length": 2},
        }
    ),
)
def the_least_cache_serves_the_longest_request(engine: Subject, case: Layout) -> Scenario:
    """Alone, after a hit, and beside its like. Steps are short, so that windows must be freed."""
    plays = [
        in_turn(LONG[:first], LONG[:then], max_tokens=15) for first, then in ((3, 17), (19, 31))
    ]
    plays.append([send("A", LONG[:3], 1), send("B", LONG[:17], 15), send("C", OTHER[:30])])
    modes = [FAST | {"step_tokens": 12}, {"step_tokens": 6}]
    return reaching(engine, in_modes(engine, modes, plays, 0, **case.fields), "finished request")


@suite.check("LAY-7.steps-in-flight", cases=cases({"": {"state": True, "async_depth": 3}}))
def it_has_room_for_the_states_of_all_steps_in_flight(engine: Subject, case: Layout) -> Scenario:
    plays = [[send("A", LONG[:24], 3), send("B", LONG[:4] + OTHER[:21], 1)]]
    mode = {"async_scheduling": True, "step_tokens": 12}
    return reaching(engine, in_modes(engine, [mode], plays, 0, **case.fields), "steps in flight")


@suite.check(
    "LAY-7.hit",
    cases={"window": WINDOWS["two-more"], "state": HYBRID["hybrid"]}
    | {"inside-a-block": PARTIAL["checkpoints"]},
)
def all_that_a_hit_takes_is_counted(engine: Subject, case: Layout) -> Scenario:
    """B leaves C ever fewer blocks: for its hit, its copies and its checkpoint."""
    plays = [
        [*in_turn(LONG[:7]), send("B", OTHER[:length], 6), steps(3), send("C", LONG[:13], 1)]
        for length in range(3, 28, 4)
    ]
    played = in_a_full_cache(engine, plays, **case.fields)
    return reaching(engine, played, "cache hit", "eviction")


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
            "window-drafter": Aim(setups.WINDOW_DRAFTER, "accepted draft"),
            "pipeline": Aim(setups.PIPELINE, "steps in flight"),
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


suite.check("LAY-1.switch", cases=each_switch(window=6, unequal_blocks=True, encoder_cache=8))(
    a_switch_changes_no_reply
)
suite.check("LAY-2.switch", cases=each_switch(state=True, checkpoints=True, match_unit=2))(
    a_switch_changes_no_reply
)
suite.check("LAY-1.switch.equal-blocks", cases=each_switch(window=6, encoder_cache=8))(
    a_switch_changes_no_reply
)
