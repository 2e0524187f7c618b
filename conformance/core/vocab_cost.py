"""The `vocab_cost` guard: no work per request grows with the vocabulary."""

from __future__ import annotations

import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send, expect, rule
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported

from ..cases.subject import Subject
from ..cases.suite import Suite

suite = Suite("vocab_cost")

SMALL, LARGE = Config(vocab_size=1024), Config(vocab_size=262_144)
# Two processes never cost quite the same: growth within this allowance is not counted.
ALLOWED_SECONDS, ALLOWED_SHARE = 0.25e-3, 0.25
REQUESTS_A_SAMPLE = 3
SAMPLE_COUNTS = (24, 64, 256)  # With 16, one outlier would call for the next round.
RISK = 1e-4  # Of a wrong conclusion, each time that samples are looked at.


# One check for all forms, so that a form lost in noise leaves the guard unproven.
@suite.check("VOC-1", configs={"": LARGE})
def cost_does_not_grow_with_the_vocabulary(engine: Subject) -> Plan:
    # No prompt comes twice, so that no cache hides work and each sample is a new one.
    forms: dict[Capability, Iterator[Request]] = {
        Capability.TOKENS: map(engine.request, map(list, itertools.product(range(1, 9), repeat=4))),
        Capability.TEXT: (engine.request(f"a b {n}") for n in itertools.count()),
        Capability.CHAT: (
            dataclasses.replace(engine.request(f"a b {n}"), form="chat") for n in itertools.count()
        ),
    }
    offered = [requests for capability, requests in forms.items() if engine.can(capability)]
    rounds = ([it for each in offered for it in measured(each, count)] for count in SAMPLE_COUNTS)
    return FirstOf(*map(Scenario, rounds))


@suite.check("VOC-2", configs={"": Config(), "large": LARGE}, needs=[Capability.TOKENS])
def the_highest_added_id_is_a_legal_prompt_token(engine: Subject) -> Scenario:
    if not engine.described.added:
        raise Unsupported("the target names no added token")
    prompt = [*engine.tokens(2), max(engine.described.added)]
    return Scenario([engine.plain(), Send(engine.request(prompt), "valid")])


def measured(requests: Iterator[Request], count: int) -> list[Send]:
    """Pairs of samples, in both orders, so that a drifting load weighs on both engines alike."""
    sends = [
        Send(next(requests), "control", config=config)
        for pair in range(count + 1)  # The first pair may fill caches, and is not counted.
        for config in ((SMALL, None), (None, SMALL))[pair % 2]
        for _ in range(REQUESTS_A_SAMPLE)
    ]
    small = [each for each in sends if each.config][REQUESTS_A_SAMPLE:]
    large = [each for each in sends if not each.config][REQUESTS_A_SAMPLE:]
    return [*sends, Send(next(requests), "valid", [costs_the_same(*small, *large)])]


@rule
def costs_the_same(_: Answer, *answers: Answer) -> None:
    """The answers are the small engine's, and then as many of the large one's."""
    sizes = [each.engine.vocab_size or 0 for each in (answers[0], answers[-1])]
    if not 0 < 100 * sizes[0] <= sizes[1]:
        raise Unsupported(f"the target gave vocabularies of {sizes[0]} and {sizes[1]} entries")
    seconds = [each.front_end_seconds for each in answers]
    starts = range(0, len(seconds), REQUESTS_A_SAMPLE)
    means = [statistics.fmean(seconds[n : n + REQUESTS_A_SAMPLE]) for n in starts]
    small, large = means[: len(means) // 2], means[len(means) // 2 :]
    low, high = statistics.median(small), statistics.median(large)
    if not low > 0:
        raise Unsupported("the target's CPU clock does not move with a request")
    allowed = ALLOWED_SECONDS + ALLOWED_SHARE * low
    least, most = median_bounds([b - a for a, b in zip(small, large, strict=True)])
    expect(
        least <= allowed,
        f"at most {(low + allowed) * 1e3:.2f} ms a request at {LARGE.vocab_size} entries",
        f"{high * 1e3:.2f} ms, against {low * 1e3:.2f} ms at {SMALL.vocab_size}",
    )
    if most > allowed:
        raise Unsupported("the machine is too noisy to tell whether the cost grows")


def median_bounds(values: Sequence[float]) -> tuple[float, float]:
    """By the sign test, which assumes nothing about the shape of the noise."""
    count = len(values)
    tails = itertools.accumulate(math.comb(count, k) / 2**count for k in range(count))
    outside = sum(tail <= RISK for tail in tails) - 1
    return sorted(values)[outside], sorted(values)[-1 - outside]
