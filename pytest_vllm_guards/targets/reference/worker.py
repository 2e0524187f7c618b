"""What runs below the scheduler: a model and a drafter that say what each request tells them to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .jobs import Job
from .sampler import Logits
from .wire import CoreRequest

_CERTAIN = 1e4


def steered_logits(request: CoreRequest, generated: int, width: int) -> Logits:
    """After so many output tokens. Inside the prompt that count is negative."""
    row, rows = request.logits, request.logit_rows
    if rows:
        row = rows[generated % len(rows) if generated < 0 else min(generated, len(rows) - 1)]
    logits = np.zeros(width)
    logits[list(row)] = list(row.values())
    return logits


class Worker(Protocol):
    def compute(self, batch: Sequence[Job]) -> None: ...

    def logits(self, job: Job) -> Logits: ...

    def run_drafter(self, batch: Sequence[Job]) -> None: ...

    def draft(self, job: Job) -> list[int]: ...


class SteeredWorker:
    def __init__(self, rows: int) -> None:
        self._rows = rows

    def compute(self, batch: Sequence[Job]) -> None:
        pass

    def logits(self, job: Job) -> Logits:
        logits = steered_logits(job.request, len(job.output), self._rows)
        if said := job.request.says[len(job.output) : len(job.output) + 1]:
            logits[said] = _CERTAIN
        return logits

    def run_drafter(self, batch: Sequence[Job]) -> None:
        pass

    def draft(self, job: Job) -> list[int]:
        rows = job.request.drafts or [[]]
        return rows[len(job.output) % len(rows)]
