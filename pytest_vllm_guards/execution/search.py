"""Tries the examples of a search, and shrinks the first that fails."""

from __future__ import annotations

import dataclasses
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis.errors import NoSuchExample

from ..contract.scenario import Scenario, Search
from ..isolation.engine import StartError
from .judgement import Judgement

_SHRINK_SECONDS_PER_EXAMPLE = 0.05


def search(
    what: Search, attempt: Callable[[Scenario], Judgement], seed: int, examples: int, replay: Any
) -> Judgement:
    """It passes only if an example did, and none failed.

    Each step of shrinking may cost a restart, so it gets a time limit. The limit can change which
    example is shown, and never whether one is.
    """
    if what.replayable and replay is not None:
        return attempt(what.scenario(replay))
    if callable(what.strategy):
        return _drawn(what, attempt, random.Random(seed), examples * what.scale)
    seen: dict[str, Judgement] = {}
    count, deadline = examples * what.scale, float("inf")

    def fails(example: Any) -> bool:
        nonlocal deadline
        key = repr(example)
        if key not in seen and time.monotonic() < deadline:
            try:
                found = attempt(what.scenario(example))
            except StartError:  # What was found stands, even if the engine is gone for good.
                if deadline == float("inf"):
                    raise
                deadline = 0.0
                return False
            seen[key] = dataclasses.replace(found, replay=example if what.replayable else None)
            if found.status == "failed":
                deadline = min(deadline, time.monotonic() + _SHRINK_SECONDS_PER_EXAMPLE * count)
        return key in seen and seen[key].status == "failed"

    # Spelled out, so that no profile of the user's, or Hypothesis's own for CI, applies.
    settings = hypothesis.settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        derandomize=False,
        database=None,
        deadline=None,
    )
    try:
        found = hypothesis.find(what.strategy, fails, settings=settings, random=random.Random(seed))
    except NoSuchExample:
        return min(seen.values(), key=_weight)
    return seen[repr(found)]


def _drawn(
    what: Search, attempt: Callable[[Scenario], Judgement], dice: random.Random, count: int
) -> Judgement:
    """Only the weightiest judgement is kept, so that memory does not grow with the count."""
    reached: Counter[str] = Counter()
    best = Judgement("unsupported")
    for _ in range(count):
        found = attempt(what.scenario(what.strategy(dice)))
        reached.update(found.reached)
        if (best := min(found, best, key=_weight)).status == "failed":
            break
    return dataclasses.replace(best, reached=reached)


def _weight(judgement: Judgement) -> int:
    return ("failed", "error", "not_run", "passed", "unsupported").index(judgement.status)
