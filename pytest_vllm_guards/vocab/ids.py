"""Checks token IDs before anything is allocated by their value."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import GuardsError, explaining

Ids = NDArray[np.int64]

MAX_SIZE = 2**24


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def checked_size(value: Any, name: str) -> int:
    if not is_integer(value) or not 0 < value <= MAX_SIZE:
        raise GuardsError(f"{name} must be an integer from 1 to {MAX_SIZE}, not {value!r}")
    return int(value)


def checked_ids(values: Iterable[int] | NDArray[Any]) -> Ids:
    if isinstance(values, range) and values:
        checked_ids([values[0], values[-1]])
    items = values if isinstance(values, np.ndarray) else list(values)
    ids = integer_array(items)
    if ids.size and ids.min() < 0:
        raise GuardsError(f"ID {ids.min()} is negative")
    if ids.size and ids.max() >= MAX_SIZE:
        raise GuardsError(f"ID {ids.max()} is too large: the highest allowed is {MAX_SIZE - 1}")
    return ids.astype(np.int64, copy=False).ravel()


def integer_array(values: Any) -> NDArray[Any]:
    """Of any shape. Integers that fit no machine type stay Python objects."""
    with explaining("IDs must form a rectangular array; pass one list at a time", ValueError):
        array = np.asarray(values)
    if array.dtype.kind in "iu":
        return array
    array = np.asarray(values, dtype=object)
    for each in array.flat:
        if not is_integer(each):
            raise GuardsError(f"an ID must be an integer, not {each!r}")
    return array


def first_repeat(ids: Ids) -> int | None:
    """The position of the first ID that has come before."""
    _, firsts = np.unique(ids, return_index=True)
    return min(np.delete(np.arange(len(ids)), firsts).tolist(), default=None)


def runs(ids: Ids) -> list[tuple[int, int]]:
    """Sorted, distinct IDs as (first, last) pairs."""
    if not ids.size:
        return []
    steps = np.diff(ids) > 1
    firsts, lasts = ids[np.append(True, steps)], ids[np.append(steps, True)]
    return list(zip(firsts.tolist(), lasts.tolist(), strict=True))
