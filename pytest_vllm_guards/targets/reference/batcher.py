"""Chooses who runs in each step, and gives out the cache's blocks. It preempts to make room."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from ...contract import Unsupported
from ...contract.stepping import Setup
from .cache import PagedCache
from .encoder import Encoder
from .jobs import Job
from .layouts import Page


class Batcher:
    def __init__(self, setup: Setup, cache: PagedCache, encoder: Encoder) -> None:
        self.setup, self.cache, self.encoder = setup, cache, encoder
        self.preempted: set[Job] = set()
        self.in_flight: collections.deque[list[Job]] = collections.deque()
        """The batches in the pipeline's stages, the oldest first."""

    def plan(self, jobs: Sequence[Job]) -> list[Job]:
        """Only a job that is ahead preempts, so the first always gets on."""
        self.cache.tick()
        self.encoder.tick()
        order = sorted(jobs, key=self.rank)
        batch, budget = [], self.setup.step_tokens
        for place, job in enumerate(order[: self.setup.seats]):
            is_new = not job.blocks and not job.computed
            if is_new and not self.admit(job) and place:  # The first goes on without its hit.
                break
            if self.is_busy(job) or not self.measure(job, budget):
                continue
            if not self.make_room(job, order[place + 1 :]):
                break
            batch.append(job)
            self.preempted.discard(job)
            budget -= job.scheduled + len(job.draft)
            if not budget or len(batch) * self.setup.stages >= len(
                jobs
            ):  # Each stage gets a share.
                break
        self.in_flight.append(batch)
        return batch

    def land(self) -> list[Job]:
        """The batch that leaves the last stage in this step."""
        return self.in_flight.popleft() if len(self.in_flight) == self.setup.stages else []

    def rank(self, job: Job) -> int:
        return job.request.priority if self.setup.priorities else 0

    def admit(self, job: Job) -> bool:
        return job.request.prompt_logprobs or self.cache.reuse(job)

    def is_busy(self, job: Job) -> bool:
        return job.load is not None or any(job in batch for batch in self.in_flight)

    def measure(self, job: Job, budget: int) -> bool:
        """Set how much the job computes in this step, and say whether that is anything."""
        left = len(job.tokens) - job.computed
        stop = job.computed + min(left, budget, self.setup.chunk or left)
        for layout in self.cache.layouts:
            stop = layout.cut(job.computed, stop)
        job.scheduled = self.encoder.cut(job, stop) - job.computed
        job.draft = job.draft[: budget - left] if job.scheduled == left else []
        return job.scheduled > 0

    def make_room(self, job: Job, behind: Sequence[Job]) -> bool:
        victims = [each for each in behind if each.blocks]
        while len(missing := self.missing(job)) > len(self.cache.free):
            if job.draft:
                job.draft = job.draft[:-1]
            elif victims:
                self.preempt(victims.pop())
            elif len(job.blocks) + len(missing) > self.cache.size:
                raise Unsupported("the cache is too small for one request of this model")
            else:
                return False
        job.blocks |= {page: self.cache.allocate() for page in missing}
        return True

    def missing(self, job: Job) -> list[Page]:
        return [
            page
            for layout in self.cache.layouts
            for page in layout.written(job.computed, job.computed + job.scheduled, len(job.draft))
            if page not in job.blocks
        ]

    def preempt(self, job: Job) -> None:
        self.release(job)
        self.preempted.add(job)
        job.draft = []

    def advance(self, job: Job) -> None:
        """Its step is done. What no later step reads goes back, and stays cached."""
        start, job.computed = job.computed, job.computed + job.scheduled
        self.cache.publish(job, start)
        spent = [page for page in job.blocks if page.layout.is_spent(page, job.computed)]
        self.cache.release(map(job.blocks.pop, spent))

    def release(self, job: Job) -> None:
        """The result of a step that it has in flight is thrown away."""
        self.cache.drop(job)
        self.preempted.discard(job)
        for batch in self.in_flight:
            if job in batch:
                batch.remove(job)
