"""Cuts a history or a scenario down to what a fault needs. Trials are counted, never timed."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TypeVar

from ..checks.scenario import Scenario
from .judgement import Judgement

_T = TypeVar("_T")
MOST_TRIALS = 64
"""Of a history. Each costs a restart."""
_MOST_SCENARIOS = 400


def shortest(items: list[_T], fails: Callable[[list[_T]], bool]) -> list[_T]:
    """Drops halves, then quarters, and at last single items. The earliest go first."""
    size, trials = len(items), 0
    while size > 1:
        size, start = max(1, min(size, len(items)) // 2), 0
        while start < len(items) and items[1:] and (trials := trials + 1) <= MOST_TRIALS:
            if fails(rest := items[:start] + items[start + size :]):
                items = rest
            else:
                start += size
    return items


def simplest(
    scenario: Scenario, failure: Judgement, play: Callable[[Scenario], Judgement]
) -> Scenario:
    """Takes each simpler scenario that fails in the same way, and goes on from that place."""
    trials, place, gained = 0, 0, False
    while scenario.simpler and trials < _MOST_SCENARIOS:
        for trial in itertools.islice(scenario.simpler(failure.sent[0]), place, None):
            found, trials = play(trial), trials + 1
            if found.status == "failed" and _way(found) == _way(failure):
                scenario, failure, gained = trial, found, True
                break
            if found.answer and found.answer.fatal:  # Another trial might cost a whole deadline.
                return scenario
            place += 1
        else:
            if not gained:
                break
            place, gained = 0, False
    return scenario


def _way(failure: Judgement) -> tuple[object, ...]:
    answer = failure.answer
    assert answer is not None
    return failure.rule, answer.outcome, answer.raised and answer.raised.frames[-1]
