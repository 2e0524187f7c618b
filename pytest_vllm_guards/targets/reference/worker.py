"""What runs below the scheduler: a model and a drafter that say what each request tells them to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .jobs import Job
from .sampler import Logits

_CERTAIN = 1e4


class Worker(Protocol):
    def compute(self, batch: Sequence[Job]) -> None: ...

    def logits(self, job: Job) -> Logits: ...

    def draft(self, job: Job) -> list[int]: ...


class SteeredWorker:
    def __init__(self, rows: int) -> None:
        self._rows = rows

    def compute(self, batch: Sequence[Job]) -> None:
        pass

    def logits(self, job: Job) -> Logits:
        logits = np.zeros(self._rows)
        logits[list(job.request.logits)] = list(job.request.logits.values())
        if said := job.request.says[len(job.output) : len(job.output) + 1]:
            logits[said] = _CERTAIN
        return logits

    def draft(self, job: Job) -> list[int]:
        rows = job.request.drafts or [[]]
        return rows[len(job.output) % len(rows)]
