"""The vocabulary as a set of IDs."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import GuardsError, explaining
from .ids import Ids, checked_ids, checked_size, integer_array, is_integer, runs


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Vocabulary:
    """Which IDs below `size` stand for a token. Special IDs count as assigned.

    `rows` is the width of the model's logits, which may be more or less than the tokenizer
    needs. `size` covers both. The arrays are sorted and cannot be written to.
    """

    size: int
    rows: int
    assigned: Ids
    special: Ids
    unassigned: Ids
    _table: NDArray[np.bool_]

    def __init__(
        self, assigned: Iterable[int], special: Iterable[int] = (), *, rows: int | None = None
    ) -> None:
        specials = np.unique(checked_ids(special))
        ids = np.concatenate([checked_ids(assigned), specials])
        if not ids.size:
            raise GuardsError("the vocabulary has no tokens")
        needed = int(ids.max()) + 1
        rows = needed if rows is None else checked_size(rows, "rows")
        table = np.zeros(max(needed, rows), dtype=np.bool_)
        table[ids] = True
        vars(self).update(
            size=len(table),
            rows=rows,
            assigned=_frozen(np.flatnonzero(table)),
            special=_frozen(specials),
            unassigned=_frozen(np.flatnonzero(~table)),
            _table=_frozen(table),
        )

    @property
    def unassigned_ranges(self) -> list[tuple[int, int]]:
        """The first and last ID of each hole."""
        return runs(self.unassigned)

    def is_assigned(self, ids: ArrayLike) -> NDArray[np.bool_]:
        """In the shape of `ids`. A negative ID, or one from `size` up, gives False."""
        array = integer_array(ids)
        inside = np.asarray((array >= 0) & (array < self.size), dtype=np.bool_)
        result = np.zeros(array.shape, dtype=np.bool_)
        result[inside] = self._table[array[inside].astype(np.intp, copy=False)]
        return result

    def sample(
        self, shape: int | tuple[int, ...], seed: int | np.random.Generator | None = None
    ) -> Ids:
        """Assigned IDs, each equally likely, with replacement."""
        with explaining(f"cannot sample {shape!r} IDs with seed {seed!r}", TypeError, ValueError):
            picks = np.random.default_rng(seed).integers(len(self.assigned), size=shape)
        return self.assigned.take(picks)

    def logits_mask(self, rows: int | None = None) -> NDArray[np.float32]:
        """To add to logits: 0 for an assigned ID, minus infinity for any other."""
        width = self.rows if rows is None else checked_size(rows, "rows")
        mask = np.full(width, -np.inf, dtype=np.float32)
        mask[: self.size][self._table[:width]] = 0
        return mask

    def __contains__(self, token: Any) -> bool:
        return is_integer(token) and 0 <= token < self.size and bool(self._table[token])

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Vocabulary) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        counts = f"{len(self.special)} special, {len(self.unassigned)} unassigned"
        return f"<Vocabulary of {self.size} IDs, {counts}, {self.rows} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Vocabulary, rows=self.rows), (self.assigned, self.special)

    def _key(self) -> tuple[int, bytes, bytes]:
        return self.rows, self._table.tobytes(), self.special.tobytes()


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Backed by bytes, so that not even `setflags` makes it writable."""
    return np.frombuffer(array.tobytes(), dtype=array.dtype)
