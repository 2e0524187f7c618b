"""The states at the cache's edges that a schedule reaches, as any engine's work shows them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from ..contract.layers import LocalChunks, Window
from ..contract.oracle import OracleModel, Work


class Edges:
    def __init__(self, model: OracleModel, block_size: int, reached: Counter[str]) -> None:
        self._model, self._block_size, self._reached = model, block_size, reached
        self._windows = [it for it in model.layers if isinstance(it, Window | LocalChunks)]
        self._writers: dict[tuple[str, int | None], tuple[str, int]] = {}
        """By a window block's first slot, the request that last wrote it, and the position."""
        self._preempted: set[str] = set()
        self._in_flight: list[str] = []
        self._steps_in_flight = 0

    def of_work(self, work: Work, last: Work | None, batch: Collection[str]) -> Iterator[str]:
        """`last` is the same request's work before it, and `batch` has the names in its step."""
        start, stop, size = work.start, len(work.token_ids), self._block_size
        if last and last.drafted and last.start // size < (start - 1) // size:
            yield "drafts accepted over a block's end"
        for layer in self._windows:
            if last is None and layer.reads(start, stop).start >= size:
                yield "hit past a window"
            slots = work.slots_in(layer)
            for position in range(start + -start % size, stop, size):
                key, writer = (layer.name, slots[position]), (work.ask.name, position)
                before, self._writers[key] = self._writers.get(key, writer), writer
                if before != writer and before[0] in batch and before[0] not in self._preempted:
                    yield "window block reused"

    def befalls(self, what: str, name: str = "") -> None:
        """A preemption, an abort, an arrival or a reset meets what the last step left in flight."""
        if what == "preemption":
            self._preempted.add(name)
        self._reached.update(f"{what} with {each} in flight" for each in self._in_flight)

    def end_step(self) -> None:
        count = self._reached
        self._in_flight = []
        if count["store"] > count["finished store"] + count["failed store"]:
            self._in_flight.append("a store")
        if count["steps in flight"] > self._steps_in_flight:
            self._in_flight.append("steps")
        self._steps_in_flight = count["steps in flight"]
