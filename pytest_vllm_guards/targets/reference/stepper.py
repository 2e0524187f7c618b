"""The reference engine, stepped by hand, with the oracle in place of its model and drafter."""

from __future__ import annotations

from collections.abc import Sequence

from ...contract.oracle import OracleModel
from ...contract.stepping import CONTEXT, Ask, Output, Stepper
from .jobs import Job
from .oracle_worker import Completion, OracleWorker
from .scheduler import Scheduler
from .wire import CoreRequest


class ReferenceStepper(Stepper):
    model: OracleModel

    def __init__(self, scheduler: Scheduler, worker: OracleWorker) -> None:
        self.scheduler, self.batcher = scheduler, scheduler.batcher
        scheduler.worker, self.model, self.open = worker, worker.model, worker.open
        self.in_flight: list[Output] = []

    def add(self, ask: Ask) -> None:
        prompt = self.model.encode(ask.prompt)
        request = CoreRequest(
            prompt_token_ids=None if ask.embeddings else prompt,
            prompt_embeddings=[[float(each)] for each in prompt] if ask.embeddings else None,
            images=ask.images,
            name=ask.name,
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
            self.open[job] = Completion(ask, index)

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
        return not self.scheduler.running and not self.in_flight and self.batcher.cache.is_idle()

    def held(self) -> str:
        count = self.batcher.cache.size - len(self.batcher.cache.free)
        return f"{count} blocks" if count else ""

    def preempted(self) -> set[str]:
        return {self.open[job].ask.name for job in self.batcher.preempted}

    def loading(self) -> set[str]:
        return {job.request.name for job in self.scheduler.running if job.load}

    def reset_cache(self, force: bool) -> bool:
        return self.reset(force, False)

    def reset_fully(self, force: bool) -> bool:
        return self.reset(force, True)

    def reset(self, force: bool, fully: bool) -> bool:
        holders = [job for job in self.scheduler.running if job.blocks]
        if holders and not force:
            return False
        for job in holders:
            self.batcher.preempt(job)
        self.batcher.cache.reset(fully)
        return True
