"""Plays a scenario, and pins a failure on it only if that repeats on a fresh engine."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from typing import TypeVar

from ..checks.scenario import Answer, Scenario
from ..contract import Config
from ..execution.executor import Executor, Trace
from ..execution.judgement import Judgement, judge
from ..execution.shrinking import simplest
from ..isolation.engine import Engine, StartError
from ..isolation.pool import Pool
from .blame import Blame, unconfirmed
from .causes import Cause, cause_of, owned

_T = TypeVar("_T")
Knows = Callable[[Judgement], bool]
_TRIES = 3
_DEAR_SECONDS = 5.0
_RACES, _RACING_SECONDS = 8, 5.0
_NOISE = "a reply differed, but not with each of several other prompts, so that may be noise"


class Confirmer:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._executor = pool, Executor(pool.get, pool.retire)
        self.blame = Blame(pool, self._executor)
        self._causes: set[Cause] = set()

    def forget(self) -> None:
        self._causes.clear()
        self._executor.fatal.clear()

    def attempt(
        self, scenario: Scenario, config: Config, check: str, knows: Knows | None = None
    ) -> Judgement:
        """A failure that the caller `knows` already comes back as it was first seen."""
        return _raced(lambda: self._attempt(scenario, config, check, knows), lambda it: it.missed)

    def _attempt(
        self, scenario: Scenario, config: Config, check: str, knows: Knows | None
    ) -> Judgement:
        """A failure is confirmed, and then shrunk where the scenario knows how."""
        found = self._confirmed(scenario, config, check, knows)
        if knows and knows(found):
            return found
        if found.status == "unsupported" and scenario.larger and not found.lacking:
            return self._attempt(scenario.larger, config, check, knows)
        if not (scenario.simpler and found.answer and found.sent) or found.answer.fatal:
            return found
        small = simplest(scenario, found, lambda each: self._play(each, config, check)[0])
        shrunk = self._confirmed(small, config, check)
        return dataclasses.replace(shrunk if shrunk.sent else found, reached=found.reached)

    def _play(self, scenario: Scenario, config: Config, check: str) -> tuple[Judgement, Trace]:
        self._pool.keep_only({config, *(each.config or config for each in scenario.sends)})
        trace = self._executor.play(scenario, config, check)
        return owned(judge(scenario, trace), trace.answers), trace

    def _replay(self, scenario: Scenario, config: Config, check: str) -> tuple[Judgement, Trace]:
        """A play that missed its moment does not speak against a failure."""
        return _raced(lambda: self._play(scenario, config, check), lambda it: it[0].missed)

    def _confirmed(
        self, scenario: Scenario, config: Config, check: str, knows: Knows | None = None
    ) -> Judgement:
        def play() -> tuple[Judgement, Trace]:
            return self._replay(scenario, config, check)

        def fails_again() -> Answer | None:
            again = play()[0]
            return again.answer if _same(again, first) else None

        again, trace = self._play(scenario, config, check)
        if knows and knows(again):
            return again
        for variant in scenario.variants if again.rule else ():
            other = self._replay(variant, config, check)[0]
            if other.answer and other.answer.harmful:
                return self._confirmed(variant, config, check)
            if len(other.steps) != len(again.steps):  # It passed, or failed at another step.
                return Judgement("unsupported", _NOISE)
        for _ in range(_TRIES):
            first = again
            if first.send is None or first.answer is None:
                return first
            answer, engine = first.answer, trace.engines.get(first.send)
            if engine is None:
                return dataclasses.replace(first, confirmed=answer.engine.restartable)
            cause, fatal_step = cause_of(first), trace.last_step
            known = cause in self._causes and not (answer.afterwards and _has_others(engine, check))
            if answer.early and not known:
                self._pool.hold_to_deadline(engine)
            try:
                for number in range(_replays(answer, known, engine.history[-1].seconds)):
                    if not known and not number and engine.description.restartable:
                        self._pool.retire(engine.config)
                    again, trace = play()
                    if not _same(again, first):
                        break
                    engine = trace.engines.get(first.send, engine)
                else:
                    self._causes.add(cause)
                    if answer.fatal:
                        self._executor.fatal.update(fatal_step)
                    return dataclasses.replace(first, confirmed=engine.description.restartable)
            except StartError:
                if not first.send.is_control:
                    return unconfirmed(first, engine)
                self.blame.record(engine, first)
                raise
            if answer.early:
                self._pool.tend(wait=True)
            if self._pool.hasty or not answer.early:
                self.blame.assign(engine, answer, first, None if answer.fatal else fails_again)
                if again.status == "failed":  # Its engine has gone meanwhile.
                    self._pool.keep_only(())
                    again, trace = play()
        if again.status == "failed":
            return Judgement("not_run", "the engine fails in another way at each try")
        return again


def _raced(run: Callable[[], _T], missed: Callable[[_T], bool]) -> _T:
    """A race with a quick engine is run again, so that chance does not decide the status."""
    deadline = time.monotonic() + _RACING_SECONDS
    for _ in range(_RACES):
        result = run()
        if not missed(result) or time.monotonic() >= deadline:
            break
    return result


def _replays(answer: Answer, known: bool, seconds: float) -> int:
    """What an engine does at random, it seldom does three times at the same request."""
    if known:
        return int(answer.outcome == "errored" and not answer.fatal and not answer.raised)
    dear = answer.outcome == "hung" or seconds > _DEAR_SECONDS
    return 1 if dear or (answer.raised and answer.engine.cpu_only) else 2


def _same(again: Judgement, first: Judgement) -> bool:
    return again.send is first.send and again.rule == first.rule


def _has_others(engine: Engine, check: str) -> bool:
    """Then harm that shows after a reply may be an earlier request's."""
    return any(each.check != check and not each.is_control for each in engine.history)
