"""Cuts a history, a request or a schedule down to what a fault needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

_T = TypeVar("_T")
MOST_TRIALS = 64
"""Of a list. Each may cost a restart."""


def _without_a_part(parts: int, items: list[_T]) -> Iterator[list[_T]]:
    if len(items) > parts // 2:  # A shorter list has lost all that it can to larger parts.
        size = -(-len(items) // parts)
        yield from (items[:at] + items[at + size :] for at in range(0, len(items), size))


_EVER_SMALLER_PARTS = [functools.partial(_without_a_part, 2**n) for n in range(1, 8)]


def shortest(
    value: _T,
    fails: Callable[[_T], object],
    ways: Sequence[Callable[[Any], Iterable[Any]]] = _EVER_SMALLER_PARTS,
    trials: int = MOST_TRIALS,
) -> _T:
    """Each of the `ways` gives simpler values, and is followed until none of them fails.

    By default a list loses halves, then quarters, and at last single items, the earliest first.
    """
    for way in ways:
        simpler, place, misses = list(way(value)), 0, 0
        while misses < len(simpler) and trials:
            place, trials = place % len(simpler), trials - 1
            if fails(simpler[place]):
                value, misses = simpler[place], 0
                simpler = list(way(value))
            else:
                place, misses = place + 1, misses + 1
    return value
