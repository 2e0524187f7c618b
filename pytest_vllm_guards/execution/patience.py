"""Decides what to do about a step that the engine turns away as busy."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence

from ..checks.calls import Call, is_small

_BATCH_TRIES = 3
_PASSED_OVER = 8  # So many times in a row is no chance, even if half of all requests are shed.
_LEAST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0


class Next(enum.Enum):
    RETRY = enum.auto()
    NEVER_ADMITTED = enum.auto()
    """The engine serves others, and has no room for this. No wait helps, and nobody is at fault."""
    BROKEN = enum.auto()
    """The answer was doubtful, and load does not explain it."""
    STILL_BUSY = enum.auto()


class Patience:
    """For one step, over all its tries."""

    def __init__(self, calls: Sequence[Call], serves_others: Callable[[], bool]) -> None:
        """`serves_others` sends a plain request, once."""
        self._calls, self._serves_others = calls, serves_others
        self._tries = self._passed_over = 0
        self.pause = 0.0
        """How long to wait before the next try."""

    def after(self, turned_away: int, asked: float | None, doubtful: bool, left: float) -> Next:
        """So many of the calls were turned away, with this wait `asked`, and `left` to spend."""
        self._tries += 1
        if turned_away < len(self._calls) and not doubtful and self._tries >= _BATCH_TRIES:
            return Next.NEVER_ADMITTED
        # At once, before a rate limit has room again, which the plain request would then take.
        if asked is None and self._tries > 1 and self._serves_others():
            self._passed_over += 1
        else:
            self._passed_over = 0
        if self._passed_over == _PASSED_OVER:
            if doubtful and len(self._calls) == 1 and is_small(self._calls[0]):
                return Next.BROKEN
            return Next.NEVER_ADMITTED
        growing = min(_LEAST_PAUSE_SECONDS * 2 ** min(self._tries, 10), _LONGEST_PAUSE_SECONDS)
        self.pause = max(_LEAST_PAUSE_SECONDS, 0 if self._passed_over else asked or growing)
        if self.pause > left and not self._passed_over:
            return Next.BROKEN if doubtful else Next.STILL_BUSY
        return Next.RETRY
