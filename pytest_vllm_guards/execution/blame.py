"""Decides who is to blame for harm that came late, or for a failure that did not repeat."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence

from ..checks.causes import Cause
from ..checks.judgement import Judgement
from ..checks.scenario import Send
from .engine import Engine
from .histories import late_failure, traced
from .lessons import Lessons
from .ownership import owned
from .pool import Pool
from .trials import Trials

_MOST_FRUITLESS_SEARCHES = 3
_LAST_STEPS_SHOWN = 8


@dataclasses.dataclass(frozen=True)
class Blamed:
    judgement: Judgement
    check: str = ""
    """Empty for an incident, which is no check's doing."""
    in_doubt: Sequence[str] = ()
    """The engine did not live to show what these checks had done to it."""


class Blame:
    def __init__(self, pool: Pool, lessons: Lessons) -> None:
        self._pool, self._lessons = pool, lessons
        self._leaks: list[Judgement] = []
        self._fruitless_searches = Counter[tuple[str, str]]()
        """By symptom, so that errors at random do not end the search for a hang."""

    def of(self, failure: Judgement, engine: Engine) -> Blamed | None:
        """The last check of the shortest history that repeats it. None for a leak that is known."""
        assert failure.answer is not None
        played = checks_in(engine.history)
        # Any request of this engine's life may be the cause, and so may any misreading.
        harm = dataclasses.replace(failure.answer, unread=frozenset(engine.link.unread))
        if played and (whose := owned(late_failure(harm), {})).status != "failed":
            return Blamed(whose, played[-1])
        if not (found := self._traced(failure, engine)):
            last_steps = list(engine.history)[-_LAST_STEPS_SHOWN:]
            return Blamed(dataclasses.replace(failure, confirmed=False, history=last_steps))
        if not found.fatal:  # The last step is only the victim.
            return Blamed(found, _last_check_in(found.history[:-1]))
        if len(found.history) == 1:
            return self._late_harm(found, played)
        return self._leak(found)

    def _traced(self, failure: Judgement, engine: Engine) -> Judgement | None:
        symptom = Cause.of(failure).ending, failure.rule
        has_given_up = self._fruitless_searches[symptom] >= _MOST_FRUITLESS_SEARCHES
        if has_given_up or not engine.description.restartable:
            return None
        self._pool.progress("looking for the requests that harmed the engine")
        found = traced(Trials(self._pool, Lessons(), engine.config, ""), engine, failure)
        if found is None:
            self._fruitless_searches[symptom] += 1
        return found

    def _late_harm(self, found: Judgement, played: list[str]) -> Blamed:
        assert found.scenario is not None
        culprit = found.history[0][0]
        # Once the kit waits after such a step, to play the others again shows nothing new.
        is_known = self._lessons.wait_after(culprit.past)
        self._lessons.learn_late_harm(culprit, found.scenario.sends[-1].wait)
        return Blamed(found, culprit.past.check, () if is_known else played)

    def _leak(self, found: Judgement) -> Blamed | None:
        """It takes several steps, or only time. So it comes back on each engine."""
        if found.history:
            self._lessons.learn_leak([step[0] for step in found.history])
        alike = (each for each in self._leaks if len(each.history) == len(found.history))
        if any(Cause.of(each).is_like(Cause.of(found)) for each in alike):
            return None
        self._leaks.append(found)
        return Blamed(found, _last_check_in(found.history))


def checks_in(history: Sequence[tuple[Send, ...]]) -> list[str]:
    """Those whose cases are in it."""
    return list(dict.fromkeys(step[0].past.check for step in history if step[0].past.check))


def _last_check_in(history: Sequence[tuple[Send, ...]]) -> str:
    return next((step[0].past.check for step in reversed(history) if step[0].past.check), "")
