"""Cuts a sequence down to the items that a fault needs, where each trial costs a restart."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")
MOST_TRIALS = 64


def shortest(items: list[_T], fails: Callable[[list[_T]], bool]) -> list[_T]:
    """Drops halves, then quarters, and at last single items. The earliest go first."""
    size, trials = len(items), 0
    while size > 1:
        size, start = max(1, min(size, len(items)) // 2), 0
        while start < len(items) and items[1:] and (trials := trials + 1) <= MOST_TRIALS:
            if fails(rest := items[:start] + items[start + size :]):
                items = rest
            else:
                start += size
    return items
