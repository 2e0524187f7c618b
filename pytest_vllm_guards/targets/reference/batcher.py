"""Chooses who runs in each step, and gives out the cache's blocks. It preempts to make room."""

from __future__ import annotations

from collections.abc import Sequence

from ...contract.stepping import Setup
from .cache import PagedCache
from .jobs import Job


class Batcher:
    def __init__(self, setup: Setup, cache: PagedCache) -> None:
        self.setup, self.cache = setup, cache
        self.preempted: set[Job] = set()

    def plan(self, jobs: Sequence[Job]) -> list[Job]:
        """Only a job that is ahead preempts, so the first always gets on."""
        order = sorted(jobs, key=self.rank)
        batch, budget = [], self.setup.step_tokens
        for place, job in enumerate(order[: self.setup.seats]):
            if not job.blocks:
                self.admit(job)
            left = len(job.tokens) - job.computed
            job.scheduled = min(left, budget, self.setup.chunk or left)
            job.draft = job.draft[: budget - left] if job.scheduled == left else []
            if not self.make_room(job, order[place + 1 :]):
                break
            batch.append(job)
            self.preempted.discard(job)
            if not (budget := budget - job.scheduled - len(job.draft)):
                break
        return batch

    def rank(self, job: Job) -> int:
        return job.request.priority if self.setup.priorities else 0

    def admit(self, job: Job) -> None:
        """The last token is always computed, because its logits are needed."""
        if not job.request.prompt_logprobs:
            job.blocks = self.cache.reuse(job.request, job.tokens[:-1])
        job.computed = len(job.blocks) * self.cache.block_size

    def make_room(self, job: Job, behind: Sequence[Job]) -> bool:
        victims = [each for each in behind if each.blocks]
        while len(job.blocks) * self.cache.block_size < (
            job.computed + job.scheduled + len(job.draft)
        ):
            if self.cache.free:
                job.blocks.append(self.cache.allocate())
            elif job.draft:
                job.draft = job.draft[:-1]
            elif victims:
                self.preempt(victims.pop())
            else:
                return False
        return True

    def preempt(self, job: Job) -> None:
        self.release(job)
        self.preempted.add(job)
        job.draft = []

    def advance(self, job: Job, computed: int) -> None:
        job.computed = computed
        self.cache.publish(job.request, job.tokens[:computed], job.blocks)

    def release(self, job: Job) -> None:
        self.cache.release(job.blocks)
        self.preempted.discard(job)
        job.blocks, job.computed = [], 0
