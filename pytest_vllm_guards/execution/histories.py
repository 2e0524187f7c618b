"""Finds the earlier requests behind harm that came late, or a failure that did not repeat."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence

from ..checks.calls import as_request
from ..checks.causes import Cause
from ..checks.judgement import Judgement
from ..checks.scenario import Answer, Scenario, Send, Step, members
from ..checks.shrinking import HALVES, shortest
from ..contract import Request
from ..errors import StartError
from .engine import Engine
from .trials import Trial, Trials

History = list[tuple[Send, ...]]

_LONGEST_WAIT_SECONDS = 10.0
_TRIALS_ALONE = 5
_LAST_STEPS_TRIED_FIRST = (16, 256)


def late_failure(harm: Answer) -> Judgement:
    expected, got = "the engine goes on serving", f"{harm.outcome}: {harm.message}"
    return Judgement("failed", answer=harm, expected=expected, got=got)


def traced(trials: Trials, engine: Engine, failure: Judgement) -> Judgement | None:
    """The failure with the shortest history that repeats it. None if it comes at random."""
    trials.pool.keep_only(())
    try:
        with contextlib.suppress(StartError):
            return _Search(trials, engine, failure).run()
        return None
    finally:
        trials.pool.discard()


class _Search:
    """Each trial sends a fresh engine a part of the history, and then what showed the failure."""

    def __init__(self, trials: Trials, engine: Engine, failure: Judgement) -> None:
        self._trials, self._engine, self._failure = trials, engine, failure
        self._cause = Cause.of(failure)
        self._wait = min(engine.asked - engine.began, _LONGEST_WAIT_SECONDS) + 0.5
        # The full deadline has passed once. Here a hang need only be told from an answer.
        self._deadline = min(engine.deadline, max(1.0, 10 * engine.slowest))

    def run(self) -> Judgement | None:
        whole = list(self._engine.history)
        tails = [whole[-count:] for count in _LAST_STEPS_TRIED_FIRST if count < len(whole)]
        history = next(filter(self._repeats, [*tails, whole]), None)
        if history is None:
            return None
        history = shortest(history, self._repeats, HALVES)
        # Before the dear part. Harm that takes time may come some steps sooner or later.
        if history[1:] and not self._steady(history, slack=len(history) // 5):
            return None
        history = shortest(history, self._repeats)
        if len(history) == 1 and self._repeats([]):
            history = []
        seen = self._steady(history, slack=0)
        # A victim fails at its own step even by chance, so it must be seen not to fail alone.
        has_a_victim = history and not self._failure.fatal
        if seen and has_a_victim and any(self._repeats([]) for _ in range(_TRIALS_ALONE)):
            return None
        return seen and self._blamed(history, seen)

    def _steady(self, history: History, slack: int) -> Judgement | None:
        """Harm at random also comes in a long history, but not at the same step each time."""
        if (one := self._repeats(history)) and (other := self._repeats(history)):
            apart = abs(len(one.judgement.answers) - len(other.judgement.answers))
            return one.judgement if apart <= slack else None
        return None

    def _repeats(self, history: History) -> Trial | None:
        trial = self._trials.afresh(self._scenario(history), self._deadline)
        if not trial.shows(self._cause):
            return None
        if trial.engine:  # The harm cannot have taken longer than the whole trial.
            self._wait = min(self._wait, 1.2 * (trial.engine.asked - trial.engine.began) + 0.3)
        return trial

    def _scenario(self, history: History) -> Scenario:
        failure = self._failure
        if failure.scenario and not failure.fatal:
            # Its controls come first, as they show what the engine did before it was spoilt.
            steps = failure.scenario.steps
            count = len([*itertools.takewhile(_is_a_control, steps[:-1])])
            return Scenario([*steps[:count], *history, *steps[count:]])
        return Scenario(
            [*history, Send(self._canary(), "valid", canary=self._canary(), wait=self._wait)]
        )

    def _canary(self) -> Request:
        """The one that showed the harm."""
        assert self._failure.answer is not None
        if self._failure.send:
            return self._engine.history[-1][0].canary or self._engine.canaries.plain
        request = as_request(self._failure.answer.request)
        return request if request.params else self._engine.canaries.plain

    def _blamed(self, history: History, seen: Judgement) -> Judgement:
        assert seen.answer is not None
        scenario = self._scenario(history)
        if self._failure.fatal:
            seen = late_failure(_as_it_came_late(seen.answer))
            shown = history
        else:
            shown = [*history, self._engine.history[-1]]
        culprit: Sequence[Send] = history[-1] if history else ()
        return dataclasses.replace(
            seen,
            confirmed=True,
            scenario=scenario,
            history=shown,
            sent=[each.call for each in culprit],
            about=next((each.about for each in culprit if each.about), {}),
            controls=[culprit[0].canary or self._engine.canaries.plain] if culprit else [],
        )


def _as_it_came_late(harm: Answer) -> Answer:
    """Without the words on the request that was sent only to wait for it."""
    message = harm.message.replace("accepted; then ", "after the reply, ", 1)
    return dataclasses.replace(harm, message=message, afterwards=True)


def _is_a_control(step: Step) -> bool:
    return members(step)[0].is_control
