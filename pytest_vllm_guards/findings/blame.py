"""Pins harm that came late, or from several requests, on one check, or else on none."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence

from ..checks.scenario import Answer
from ..execution.executor import Exchange, Executor
from ..execution.judgement import Judgement
from ..isolation.engine import Engine, StartError
from ..isolation.pool import Pool
from .causes import owned
from .histories import History, Replayer

_MOST_FRUITLESS_SEARCHES = 3
_LAST_STEPS_SHOWN = 8
_CULPRITS_FOR_A_KIND = (1, 2, 4)  # For each of `Exchange.kinds`.


class Blame:
    def __init__(self, pool: Pool, executor: Executor) -> None:
        self._pool, self._executor = pool, executor
        self.checks: dict[str, Judgement] = {}
        self.incidents: list[tuple[str, Judgement]] = []
        """Harm that is no check's doing, each with the last check that was played."""
        self.in_doubt: set[str] = set()
        """Checks to play again, because another's late harm may have hidden their own."""
        self._leaks: list[History] = []
        self._culprits: Counter[object] = Counter()
        self._fruitless = 0

    def assign(
        self,
        engine: Engine,
        harm: Answer,
        failure: Judgement | None = None,
        victim: Callable[[], Answer | None] | None = None,
    ) -> None:
        steps: list[Exchange] = list(engine.history)
        # Any request of this engine's life may be the cause, and so may any misreading.
        doubted = dataclasses.replace(harm, unread=frozenset(engine.unread))
        if (whose := owned(_failure(doubted, (), ()), {})).status != "failed":
            self.checks.setdefault(steps[-1].check, whose)
            return
        replayer, before = Replayer(self._pool, engine, victim), steps[: -1 if victim else None]
        found, leaks = None, [each for each in self._leaks if _is_like(each.harm, harm)]
        with contextlib.suppress(StartError):
            if any(replayer.is_more_of(each, before) for each in leaks):
                return
            if engine.description.restartable and self._fruitless < _MOST_FRUITLESS_SEARCHES:
                self._pool.progress("looking for the requests that harmed the engine")
                found = replayer.find(before)
        if found is None:
            self._fruitless += 1
            return self.record(engine, failure or _failure(harm, (), ()))
        if any(len(each.steps) == len(found.steps) for each in leaks):
            return
        # A victim's own failure says more than its answer does.
        blamed = dataclasses.replace(
            failure if failure and victim else _failure(found.harm, found.steps, steps),
            confirmed=True,
            history=[*found.steps, *steps[-1:] * bool(victim)],
        )
        if suspects := [each for each in found.steps if not each.is_control]:
            self.checks.setdefault(suspects[-1].check, blamed)
        else:
            self.incidents.append((steps[-1].check, blamed))
        if len(found.steps) != 1 or victim:
            self._leaks += [found] * (len(found.steps) != 1)
        elif self._wait_after_its_kind(found):
            self.in_doubt.update(each.check for each in steps)

    def record(self, engine: Engine, failure: Judgement) -> None:
        self.incidents.append((engine.history[-1].check, unconfirmed(failure, engine)))

    def _wait_after_its_kind(self, found: History) -> bool:
        """A search is dear. The more culprits of a kind, the likelier that the next is one too."""
        kinds = found.steps[0].kinds
        self._culprits.update(kinds)
        for kind, least in zip(kinds, _CULPRITS_FOR_A_KIND, strict=True):
            if self._culprits[kind] >= least:
                self._executor.patience[kind] = found.seconds
        return self._culprits[kinds[0]] == 1


def unconfirmed(failure: Judgement, engine: Engine) -> Judgement:
    last = list(engine.history)[-_LAST_STEPS_SHOWN:]
    return dataclasses.replace(failure, confirmed=False, history=last)


def _failure(harm: Answer, steps: Sequence[Exchange], history: Sequence[Exchange]) -> Judgement:
    return Judgement(
        "failed",
        answer=harm,
        sent=steps[-1].calls if steps else (),
        controls=[each.calls[0] for each in history if each.is_control],
        expected="the engine goes on serving",
        got=f"{harm.outcome}: {harm.message}",
    )


def _is_like(harm: Answer, other: Answer) -> bool:
    here, there = (each.raised and each.raised.frames[-1] for each in (harm, other))
    return (harm.outcome, here) == (other.outcome, there)
