"""Stands in for the hardware that copies cached state, as slowly and badly as a schedule says."""

from __future__ import annotations

import array
import collections
import zlib
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from .oracle import IN_TRANSFER, Impossible, OracleModel
from .stepping import Setup

__all__ = ["Copier"]

Kind = Literal["store", "load", "sync load"]
Pair = tuple[memoryview, memoryview]
"""A source and its target, each of 64-bit integers."""


@dataclass
class _Copy:
    job: Hashable
    name: str
    pairs: Sequence[Pair]
    sources: list[list[int]]
    """As they were at its start."""
    due: int
    fails: bool


class Copier:
    """Copies of one kind end in their order, as on a device's stream.

    A copy may read and write at any moment between its start and its end. So its target is of no
    use for all that time, and a slot whose source has changed meanwhile arrives spoilt.
    A sync load never fails, as no engine could take back the step that read it.
    """

    def __init__(self, setup: Setup, model: OracleModel) -> None:
        self._setup, self._model = setup, model
        self._queues: dict[Kind, collections.deque[_Copy]] = {}
        self._clock = self._count = 0
        self._ended: list[tuple[Hashable, bool]] = []

    @property
    def is_idle(self) -> bool:
        return not self._ended and not any(self._queues.values())

    def start(self, kind: Kind, job: Hashable, pairs: Sequence[Pair], name: str = "") -> None:
        """`name` is the request that it is for."""
        self._count += 1
        chance, lag, failing = zlib.crc32(b"%d" % self._count), self._setup.lag, self._setup.failing
        fails = failing == f"{kind}s" or (failing == "some" and chance % 3 == 0)
        due = self._clock + lag - chance // 3 % (lag // 2 + 1)
        sources = [source.tolist() for source, _ in pairs]
        for _, target in pairs:
            _fill(target, [IN_TRANSFER] * len(target))
        copy = _Copy(job, name, pairs, sources, due, fails and kind != "sync load")
        self._queues.setdefault(kind, collections.deque()).append(copy)
        self._model.note(kind, name, f"{_of(kind, name)} starts")

    def tick(self) -> None:
        """A step's time passes."""
        self._clock += 1

    def wait(self, jobs: Collection[Hashable]) -> None:
        for kind, queue in self._queues.items():
            while any(each.job in jobs for each in queue):
                self._model.note(f"awaited {kind}", queue[0].name)
                self._end(kind, queue.popleft())

    def take_ended(self) -> list[tuple[Hashable, bool]]:
        """The jobs that have ended since the last call, each with whether it succeeded."""
        for kind, queue in self._queues.items():
            while queue and queue[0].due <= self._clock:
                self._end(kind, queue.popleft())
        ended, self._ended = self._ended, []
        return ended

    def _end(self, kind: Kind, copy: _Copy) -> None:
        what, is_torn = _of(kind, copy.name), False
        for (source, target), before in zip(copy.pairs, copy.sources, strict=True):
            if set(target) != {IN_TRANSFER}:
                raise Impossible(f"the target of {what} is written while that is in flight")
            if copy.fails:
                continue
            if (now := source.tolist()) != before:
                is_torn = True
                now = [a if a == b else IN_TRANSFER for a, b in zip(now, before, strict=True)]
            _fill(target, now)
        if copy.fails:
            self._model.note(f"failed {kind}", copy.name, f"{what} fails")
        else:
            remark = ", and its source was overwritten meanwhile" if is_torn else ""
            self._model.note(f"finished {kind}", copy.name, f"{what} ends{remark}")
        self._ended.append((copy.job, not copy.fails))


def _fill(target: memoryview, values: Sequence[int]) -> None:
    target[:] = array.array("q", values)


def _of(kind: Kind, name: str) -> str:
    return f"a {kind} for {name}" if name else f"a {kind}"
