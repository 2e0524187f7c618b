"""Finds the shortest history that repeats a harm, when the request at hand alone does not."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Callable

from ..checks.scenario import Answer
from ..contract import Unsupported
from ..execution.executor import Exchange
from ..execution.shrinking import shortest
from ..isolation.engine import Engine
from ..isolation.pool import Pool

_LONGEST_DELAY = 10.0
_REPEATS = 2


@dataclasses.dataclass(frozen=True)
class History:
    steps: list[Exchange]
    harm: Answer
    seconds: float
    """By then the harm is sure to have shown."""


class Replayer:
    """Each trial sends some of an engine's history to a fresh one.

    `victim` plays a scenario after it, and gives the answer if that fails. Without one, the harm is
    that the engine stops serving.
    """

    def __init__(
        self, pool: Pool, engine: Engine, victim: Callable[[], Answer | None] | None = None
    ) -> None:
        self._pool, self._engine, self._victim = pool, engine, victim
        self._patience = min(engine.asked - engine.began, _LONGEST_DELAY) + 0.5
        self._best: History

    def find(self, steps: list[Exchange]) -> History | None:
        """None if the harm comes at random."""
        since = self._engine.used - self._pool.limits.settle_seconds
        recent = [each for each in steps if each.ended >= since]
        unserved = [each for each in steps if not each.served or each is steps[-1]]
        candidates = {tuple(map(id, each)): each for each in (unserved, recent, steps)}
        if not any(map(self._repeats, sorted(candidates.values(), key=len))):
            return None
        while (steps := self._best.steps)[1:]:
            middle = len(steps) // 2
            if not (self._repeats(steps[middle:]) or self._repeats(steps[:middle])):
                break
        # Harm at random also comes in a long history, but not at the same place each time.
        if not all(self._repeats(steps) and self._best.steps == steps for _ in range(_REPEATS)):
            return None
        if steps[1:]:
            shortest(steps, self._repeats)
        elif steps and self._victim is None:
            self._repeats([])
        return self._best

    def is_more_of(self, leak: History, steps: list[Exchange]) -> bool:
        """A leak comes back on each fresh engine, at whichever request is the last straw.

        One straw less prevents it. Another fault, which must not hide behind it, stays.
        """
        if not leak.steps:  # The engine fails when it is left alone for so long.
            return self._engine.asked - self._engine.began >= leak.seconds / 2
        needed, sent = (Counter(each.served for each in some) for some in (leak.steps, steps))
        if not needed <= sent:
            return False
        alike = (
            step
            for width in (1, 2)
            for step in steps
            if any(step.kinds[width] == each.kinds[width] for each in leak.steps)
        )
        straw = next(alike)
        return not self._repeats([each for each in steps if each is not straw])

    def _repeats(self, steps: list[Exchange]) -> bool:
        config = self._engine.config
        self._pool.keep_only(())
        engine = self._pool.get(config)
        # The full deadline has passed once. Here a hang need only be told from an answer.
        slowest = max((each.seconds for each in steps if not each.harmful), default=0)
        engine.timeout = min(engine.timeout, max(1.0, 10 * slowest, 10 * engine.slowest_canary))
        began, harm = time.monotonic(), None
        try:
            for count, step in enumerate(steps, 1):
                if harm := next((each for each in engine.send(step.calls) if each.fatal), None):
                    steps, harm = steps[:count], None if self._victim else harm
                    break
            else:
                until = time.monotonic() + self._patience
                harm = self._victim() if self._victim else engine.wait(until)
        except Unsupported:
            pass
        finally:
            self._pool.discard(config)
        if harm is not None:
            self._patience = min(self._patience, 1.2 * (engine.asked - began) + 0.3)
            self._best = History(steps, harm, self._patience)
        return harm is not None
