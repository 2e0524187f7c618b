"""Tries the examples of a search, and shrinks one for each fault that it meets."""

from __future__ import annotations

import contextlib
import dataclasses
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis.errors import NoSuchExample

from ..checks.scenario import Scenario, Search
from ..isolation.engine import StartError
from .judgement import Judgement, together

Attempt = Callable[[Scenario, Callable[[Judgement], bool]], Judgement]
"""Plays a scenario. A failure that the function knows is neither confirmed nor shrunk."""

_SHRINK_SECONDS_PER_EXAMPLE = 0.05
_MOST_FAULTS = 4
_MOST_RESTARTS = 3


class Faults:
    """What a search has found so far. It goes on, so that one fault does not hide another."""

    def __init__(self, explains: Callable[[Judgement, Judgement], bool]) -> None:
        self._explains = explains
        self.found: list[Judgement] = []
        self._restarts = 0

    def knows(self, result: Judgement) -> bool:
        return result.status == "failed" and any(self._explains(it, result) for it in self.found)

    def is_new(self, result: Judgement) -> bool:
        return result.status == "failed" and not self.knows(result)

    def count(self, result: Judgement) -> None:
        """A known fault that takes the engine down again costs a restart, and shows nothing."""
        if result.answer and result.answer.fatal and self.knows(result):
            self._restarts += 1

    def would_kill(self, example: Any) -> bool:
        """Whether it has all the fields of an example that took the engine down."""
        fatal = (each.replay for each in self.found if each.answer and each.answer.fatal)
        return any(isinstance(each, dict) and each.keys() <= example.keys() for each in fatal)

    @property
    def enough(self) -> bool:
        return len(self.found) >= _MOST_FAULTS or self._restarts >= _MOST_RESTARTS


def search(
    what: Search, attempt: Attempt, faults: Faults, seed: int, examples: int, replay: Any
) -> Judgement:
    """It passes only if an example did, and none failed."""

    def play(example: Any) -> Judgement:
        result = attempt(what.scenario(example), faults.knows)
        faults.count(result)
        if callable(what.strategy):  # Its scenarios shrink themselves, and say how to replay them.
            return result
        if _has_fields(example) and result.send and not result.send.is_control:
            result = dataclasses.replace(result, about=dict(sorted(example.items())))
        return dataclasses.replace(result, replay=example if what.replayable else None)

    if what.replayable and replay is not None:
        return play(replay)
    if callable(what.strategy):
        return _drawn(what, play, faults, random.Random(seed), examples * what.scale)
    return _Generated(what, play, faults, seed, examples * what.scale).run()


def _drawn(
    what: Search, play: Callable[[Any], Judgement], faults: Faults, dice: random.Random, count: int
) -> Judgement:
    """Few judgements are kept, so that memory does not grow with the count."""
    reached: Counter[str] = Counter()
    best = Judgement("unsupported")
    for _ in range(count):
        try:
            result = play(what.strategy(dice))
        except StartError:  # What was found stands, even if the engine is gone for good.
            if not faults.found:
                raise
            break
        reached.update(result.reached)
        best = min(result, best, key=_weight)
        if faults.is_new(result):
            faults.found.append(result)
        if faults.enough:
            break
    return dataclasses.replace(together(faults.found or [best]), reached=reached)


class _Generated:
    """Asks Hypothesis for a new fault until it has none. Each round draws the same examples.

    Each step of shrinking may cost a restart, so it gets a time limit. The limit can change which
    example is shown, and never whether one is.
    """

    def __init__(
        self, what: Search, play: Callable[[Any], Judgement], faults: Faults, seed: int, count: int
    ) -> None:
        self._what, self._play, self._faults = what, play, faults
        self._seed, self._count = seed, count
        self._seen: dict[str, Judgement] = {}
        self._deadline: float | None = None
        self._engine_is_gone = False

    def run(self) -> Judgement:
        with contextlib.suppress(NoSuchExample):
            while not self._faults.enough:
                example = self._with_fewest_fields(self._find())
                self._faults.found.append(self._seen[repr(example)])
        return together(self._faults.found or [min(self._seen.values(), key=_weight)])

    def _find(self) -> Any:
        def fails(example: Any) -> bool:
            in_time = self._deadline is None or time.monotonic() < self._deadline
            if not (in_time or repr(example) in self._seen) or not self._shows_a_new_fault(example):
                return False
            if self._deadline is None:
                self._deadline = time.monotonic() + _SHRINK_SECONDS_PER_EXAMPLE * self._count
            return True

        # Spelled out, so that no profile of the user's, or Hypothesis's own for CI, applies.
        settings = hypothesis.settings(
            max_examples=self._count,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
            derandomize=False,
            database=None,
            deadline=None,
        )
        self._deadline, dice = None, random.Random(self._seed)
        return hypothesis.find(self._what.strategy, fails, settings=settings, random=dice)

    def _with_fewest_fields(self, example: Any) -> Any:
        """With no time limit, because a fault that leaves no traceback goes by its fields."""
        for name in list(example) if _has_fields(example) else ():
            fewer = {key: value for key, value in example.items() if key != name}
            if fewer and self._shows_a_new_fault(fewer):
                example = fewer
        return example

    def _shows_a_new_fault(self, example: Any) -> bool:
        if (key := repr(example)) not in self._seen:
            if self._engine_is_gone or self._faults.enough or self._faults.would_kill(example):
                return False
            try:
                self._seen[key] = self._play(example)
            except StartError:  # What was found stands, even if the engine is gone for good.
                if not any(each.status == "failed" for each in self._seen.values()):
                    raise
                self._engine_is_gone = True
                return False
        return self._faults.is_new(self._seen[key])


def _has_fields(example: Any) -> bool:
    """Whether the example is the fields of a request, by name."""
    return isinstance(example, dict)


def _weight(judgement: Judgement) -> int:
    return ("failed", "error", "not_run", "passed", "unsupported").index(judgement.status)
