"""Cuts a history, a request or a schedule down to what a fault needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

_T = TypeVar("_T")
MOST_TRIALS = 64
"""Of a list. Each may cost a restart."""


def _without_a_part(parts: int, items: list[_T]) -> Iterator[list[_T]]:
    if len(items) > 1:
        size = -(-len(items) // parts)
        yield from (items[:at] + items[at + size :] for at in range(0, len(items), size))


_EVER_SMALLER_PARTS = [functools.partial(_without_a_part, 2**n) for n in range(1, 8)]
HALVES = _EVER_SMALLER_PARTS[:1]


def shortest(
    value: _T,
    fails: Callable[[_T], object],
    ways: Sequence[Callable[[Any], Iterable[Any]]] = _EVER_SMALLER_PARTS,
    trials: int = MOST_TRIALS,
) -> _T:
    """Each of the `ways` gives simpler values, and is followed until none of them fails.

    By default a list loses halves, then quarters, and at last single items, the earliest first.
    """
    harmless: list[_T] = []
    for way in ways:
        simpler, place = list(way(value)), 0
        while trials and (untried := [n for n, it in enumerate(simpler) if it not in harmless]):
            # To go on from the same place spares the changes that have just been of no use.
            place, trials = next((n for n in untried if n >= place), untried[0]), trials - 1
            if fails(simpler[place]):
                value = simpler[place]
                simpler = list(way(value))
            else:
                harmless.append(simpler[place])
    return value
