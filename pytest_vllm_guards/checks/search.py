"""Plans that try many examples. They go on after a fault, so that it does not hide another."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import hypothesis
from hypothesis.errors import NoSuchExample

from ..errors import StartError
from .causes import Cause
from .judgement import Judgement, together
from .plans import Attempt
from .scenario import Scenario
from .shrinking import shortest

_MOST_FAULTS = 4
_MOST_RESTARTS = 3
# What Hypothesis may spend on the values of one fault's example, and what a restart counts for.
_SHRINKING_TRIALS, _TRIALS_FOR_A_RESTART = 200, 70


@dataclasses.dataclass(frozen=True)
class Search:
    """Scenarios made from the examples of a Hypothesis strategy."""

    strategy: Any
    scenario: Callable[[Any], Scenario]
    scale: int = 1
    """How many to try for each of --vllm-guards-examples."""
    replayable: bool = False
    """An example is a JSON object, which --vllm-guards-replay may give."""

    def run(self, attempt: Attempt) -> Judgement:
        """It passes only if an example did, and none failed."""

        def play(example: Any) -> Judgement:
            result = attempt(self.scenario(example)).slim()
            if isinstance(example, dict) and result.send and not result.send.is_control:
                result = dataclasses.replace(result, about=dict(sorted(example.items())))
            return dataclasses.replace(result, replay=example if self.replayable else None)

        if self.replayable and attempt.replay is not None:
            return play(attempt.replay)
        return _Hunt(self.strategy, play, attempt.seed, attempt.examples * self.scale).run()


@dataclasses.dataclass(frozen=True)
class RandomSearch:
    """Scenarios that are drawn with dice, and that have their own way to shrink a failure."""

    draw: Callable[[random.Random], Iterator[Scenario]]
    shrunk: Callable[[Judgement, Attempt], Judgement]
    scale: int = 1

    def run(self, attempt: Attempt) -> Judgement:
        """Few judgements are kept, so that memory does not grow with the count."""
        dice, faults, reached = random.Random(attempt.seed), _Faults(), Counter[str]()
        best = Judgement("unsupported")
        try:
            for scenario in itertools.islice(self.draw(dice), attempt.examples * self.scale):
                result = attempt(scenario)
                faults.count(result)
                reached.update(result.reached)
                best = min(result, best, key=_weight)
                if faults.is_new(result) and faults.is_new(small := self.shrunk(result, attempt)):
                    faults.found.append(small)
                if faults.enough:
                    break
        except StartError:  # What was found stands, even if the engine is gone for good.
            if best.status != "failed":
                raise
        return dataclasses.replace(together(faults.found or [best]), reached=reached)


class _Faults:
    def __init__(self) -> None:
        self.found: list[Judgement] = []
        self._restarts = 0

    def is_new(self, result: Judgement) -> bool:
        if result.status != "failed":
            return False
        return not any(Cause.of(each).explains(Cause.of(result)) for each in self.found)

    def count(self, result: Judgement) -> None:
        """A known fault that takes the engine down again costs a restart, and shows nothing."""
        if result.fatal and not self.is_new(result):
            self._restarts += 1

    def would_kill(self, example: Any) -> bool:
        """Whether it has all the fields of an example that took the engine down."""
        fatal = (each.replay for each in self.found if each.fatal)
        return any(isinstance(each, dict) and each.keys() <= example.keys() for each in fatal)

    @property
    def enough(self) -> bool:
        return len(self.found) >= _MOST_FAULTS or self._restarts >= _MOST_RESTARTS


class _Hunt:
    """Asks Hypothesis for a new fault until it has none. Each round draws the same examples."""

    def __init__(
        self, strategy: Any, play: Callable[[Any], Judgement], seed: int, count: int
    ) -> None:
        self._strategy, self._play, self._seed, self._count = strategy, play, seed, count
        self._faults = _Faults()
        self._seen: dict[str, Judgement] = {}
        self._engine_is_gone = False

    def run(self) -> Judgement:
        with contextlib.suppress(NoSuchExample):
            while not self._faults.enough:
                example = self._with_fewest_fields(self._find())
                self._faults.found.append(self._seen[repr(example)])
        return together(self._faults.found or [min(self._seen.values(), key=_weight)])

    def _find(self) -> Any:
        """The limit on shrinking can change which example is shown, and never whether one is."""
        spent, is_shrinking = 0, False

        def fails(example: Any) -> bool:
            nonlocal spent, is_shrinking
            is_known = repr(example) in self._seen
            if spent >= _SHRINKING_TRIALS and not is_known:
                return False
            shows = self._shows_a_new_fault(example)
            if is_shrinking and not is_known and (result := self._seen.get(repr(example))):
                spent += _TRIALS_FOR_A_RESTART if result.fatal else 1
            is_shrinking |= shows
            return shows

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
        dice = random.Random(self._seed)
        return hypothesis.find(self._strategy, fails, settings=settings, random=dice)

    def _with_fewest_fields(self, example: Any) -> Any:
        """A fault that leaves no traceback goes by its fields."""
        if not isinstance(example, dict):
            return example
        fields = shortest(list(example.items()), lambda some: self._shows_a_new_fault(dict(some)))
        return dict(fields)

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
            self._faults.count(self._seen[key])
        return self._faults.is_new(self._seen[key])


def _weight(judgement: Judgement) -> int:
    return ("failed", "error", "not_run", "passed", "unsupported").index(judgement.status)
