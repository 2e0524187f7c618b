"""Plays scenarios and judges them, on the engine at hand or on a fresh one."""

from __future__ import annotations

import dataclasses

from ..checks.causes import Cause
from ..checks.judgement import Judgement, judge
from ..checks.scenario import Scenario
from ..contract import Config
from .engine import Engine
from .executor import Play
from .lessons import Lessons
from .ownership import owned
from .pool import Pool

_RACES, _RACING_SECONDS = 8, 5.0


@dataclasses.dataclass(frozen=True)
class Trial:
    judgement: Judgement
    engine: Engine | None
    """The one on which it failed, unless its step was known to be fatal and was not sent."""

    def shows(self, cause: Cause) -> bool:
        return self.judgement.status == "failed" and cause.is_like(Cause.of(self.judgement))


@dataclasses.dataclass(frozen=True)
class Trials:
    """For one check, in one configuration."""

    pool: Pool
    lessons: Lessons
    config: Config
    check: str

    def play(self, scenario: Scenario) -> Trial:
        """A race with a quick engine is run again, so that chance does not decide the status."""
        until = self.pool.clock.monotonic() + _RACING_SECONDS
        for _ in range(_RACES):
            play = Play(self.pool, self.lessons, self.config, self.check)
            trace = play.run(scenario)
            found = owned(judge(scenario, trace), trace.answers)
            if not found.missed or self.pool.clock.monotonic() >= until:
                break
        return Trial(found, play.engines.get(found.send) if found.send else None)

    def afresh(self, scenario: Scenario, deadline: float | None = None) -> Trial:
        """On an engine that is started for it. Retire the one at hand first, or it is not watched.

        A server that the kit cannot restart is the same as before.
        """
        self.pool.discard()
        if deadline:
            self.pool.get(self.config).deadline = deadline
        return self.play(scenario)

    def replace_a_worn_engine(self) -> None:
        """Before a known leak can show again, and be taken for a fault of the next check."""
        engine = self.pool.current(self.config)
        if engine and self.lessons.is_worn_out(engine.history):
            self.pool.retire(self.config)
