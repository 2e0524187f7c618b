"""The reference engine, stepped by hand, with the oracle in place of its model and drafter."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from ...contract.oracle import END, LETTERS, OracleModel, Work
from ...contract.stepping import CONTEXT, Ask, Output, Stepper
from .jobs import Job
from .sampler import Logits
from .scheduler import Scheduler
from .wire import CoreRequest


@dataclasses.dataclass
class _Completion:
    ask: Ask
    index: int
    states: dict[int, int] = dataclasses.field(default_factory=dict)
    """By position."""
    sent: int = 0


class ReferenceStepper(Stepper):
    model: OracleModel

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, self.batcher = scheduler, scheduler.batcher
        tokenizer = scheduler.tokenizer
        letters = {each: tokenizer.encode(each)[0] for each in LETTERS}
        self.model = OracleModel({**letters, END: tokenizer.end})
        scheduler.worker = self
        self.open: dict[Job, _Completion] = {}
        self.in_flight: list[Output] = []

    def add(self, ask: Ask) -> None:
        prompt = self.model.encode(ask.prompt)
        request = CoreRequest(
            prompt_token_ids=None if ask.embeddings else prompt,
            prompt_embeddings=[[float(each)] for each in prompt] if ask.embeddings else None,
            max_tokens=min(ask.max_tokens, CONTEXT - len(prompt)),
            n=ask.n,
            temperature=0,
            regex=ask.regex or None,
            stop=[ask.stop] if ask.stop else [],
            stop_token_ids=self.model.encode(ask.stop_token),
            salt=ask.salt,
            adapter=ask.adapter,
            priority=ask.priority,
            prompt_logprobs=ask.prompt_logprobs,
        )
        first = self.scheduler.add(request)
        for index, job in enumerate([first, *first.siblings]):
            self.open[job] = _Completion(ask, index)

    def abort(self, ask: Ask) -> None:
        for job in self.jobs_of(ask):
            self.scheduler.abort(job)
        self.in_flight = [each for each in self.in_flight if each.name != ask.name]

    def jobs_of(self, ask: Ask) -> list[Job]:
        return [job for job, each in self.open.items() if each.ask is ask]

    def step(self) -> Sequence[Output]:
        self.scheduler.step()
        outputs = [each for job in self.open if (each := self.output(job))]
        if self.batcher.setup.async_scheduling:  # The client hears of a step during the next.
            outputs, self.in_flight = self.in_flight, outputs
        return outputs

    def output(self, job: Job) -> Output | None:
        completion = self.open[job]
        ask, sent, split = completion.ask, completion.sent, len(completion.ask.prompt) - 1
        # A stop string may begin in what is sent, so such a request is told only at its end.
        if len(job.output) == sent or not (job.finished or (ask.stream and not ask.stop)):
            return None
        completion.sent = len(job.output)
        wanted = range(split + sent, split + completion.sent) if ask.logprobs else ()
        scores = {at: self.model.logprob(each) for at, each in completion.states.items()}
        text = self.scheduler.tokenizer.decode(job.output[sent:])
        return Output(
            name=ask.name,
            index=completion.index,
            token_ids=job.output[sent:],
            text=text.removesuffix(ask.stop) if job.stopped else text,
            logprobs=[scores[each] for each in wanted],
            prompt_logprobs=[scores[at] for at in range(split)] if ask.prompt_logprobs else None,
            finish_reason=("stop" if job.stopped else "length") if job.finished else None,
        )

    def is_idle(self) -> bool:
        return not self.scheduler.running and not self.in_flight

    def held(self) -> str:
        count = self.batcher.cache.size - len(self.batcher.cache.free)
        return f"{count} blocks" if count else ""

    def preempted(self) -> set[str]:
        return {self.open[job].ask.name for job in self.batcher.preempted}

    def reset_cache(self, force: bool) -> bool:
        for job in self.scheduler.running if force else ():
            if job.blocks:
                self.batcher.preempt(job)
        if not (busy := bool(self.held())):
            self.batcher.cache.reset()
        return not busy

    # The scheduler calls the rest, as its worker.

    def compute(self, batch: Sequence[Job]) -> None:
        size = self.batcher.cache.block_size
        works = [
            Work(
                ask=self.open[job].ask,
                index=self.open[job].index,
                token_ids=job.tokens[: job.computed + job.scheduled] + job.draft,
                start=job.computed,
                slots=[block * size + place for block in job.blocks for place in range(size)],
                adapter=job.request.adapter,
                drafted=len(job.draft),
            )
            for job in batch
        ]
        for job, states in zip(batch, self.model.forward(works), strict=True):
            self.open[job].states.update(enumerate(states, job.computed))

    def logits(self, job: Job) -> Logits:
        completion = self.open[job]
        ranking = self.model.ranking(completion.states[len(job.tokens) - 1], completion.index)
        logits = np.zeros(self.scheduler.tokenizer.rows)
        logits[ranking] = range(len(ranking), 0, -1)
        return logits

    def draft(self, job: Job) -> list[int]:
        completion, length = self.open[job], self.batcher.setup.draft_length
        return self.model.draft(completion.ask, completion.index, job.tokens, length)
