"""The engine core: it steps a batch, with speculation and grammars. An exception here is fatal."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import msgspec
import numpy as np

from ...contract import Config, GrammarCall
from .grammar import BACKENDS, Grammar, Mask
from .inputs import CONTEXT_LENGTH
from .sampler import Logits, Sampler
from .wire import CoreRequest


@dataclasses.dataclass
class Job:
    request: CoreRequest
    grammar: Grammar | None
    random: np.random.Generator
    output: list[int] = dataclasses.field(default_factory=list)
    draft: list[int] = dataclasses.field(default_factory=list)
    finished: bool = False
    routing: list[int] | None = None
    siblings: list[Job] = dataclasses.field(default_factory=list)
    stopped: bool = False
    drafts_accepted: int = 0
    steps: list[int] = dataclasses.field(default_factory=list)


class Scheduler:
    def __init__(self, sampler: Sampler, config: Config) -> None:
        self.sampler, self.config = sampler, config
        self.tokenizer = sampler.tokenizer
        self.grammar_calls: list[GrammarCall] = []
        self.running: list[Job] = []
        self.clock = 0

    def add(self, request: CoreRequest) -> Job:
        self.sampler.admit(request)
        backend = BACKENDS[self.config.grammar_backend or "strict"]
        grammar = None
        if request.regex is not None:
            grammar = backend(request.regex, self.tokenizer, self.grammar_calls)
        job = Job(request, grammar, np.random.default_rng(request.seed or 0))
        self.running.append(job)
        job.siblings = [
            self.add(msgspec.structs.replace(request, n=1)) for _ in range(request.n - 1)
        ]
        return job

    def step(self) -> None:
        # As on a device, the whole batch shares one table of masks.
        table = [mask for job in self.running for mask in self.masks(job)]
        row, self.clock = 0, self.clock + 1
        for job in self.running:
            rows = len(job.draft) + 1
            self.verify(job, table[row : row + rows])
            row += rows
            job.draft = self.propose(job)
        self.running = [job for job in self.running if not job.finished]

    def unpadded(self, draft: Sequence[int]) -> list[int]:
        padding = next((n for n, token in enumerate(draft) if token < 0), len(draft))
        return list(draft[:padding])

    def propose(self, job: Job) -> list[int]:
        rows = job.request.drafts
        if job.finished or not rows:
            return []
        draft = rows[len(job.output) % len(rows)][: self.config.draft_length]
        # An async step is scheduled before its draft exists, so it is taken as it comes.
        if job.grammar is None or self.config.async_scheduling:
            return draft
        return job.grammar.validate_tokens(self.unpadded(draft))

    def masks(self, job: Job) -> list[Mask | None]:
        """One for each drafted position, and one for the token after. None allows everything."""
        masks: list[Mask | None] = []
        if job.grammar is not None:
            masks.append(job.grammar.mask())
            for token in self.unpadded(job.draft):
                if not job.grammar.accept_tokens([token]):
                    break
                masks.append(job.grammar.mask())
            job.grammar.rollback(len(masks) - 1)
        return masks + [None] * (len(job.draft) + 1 - len(masks))

    def verify(self, job: Job, masks: Sequence[Mask | None]) -> None:
        """Sample each position for as long as the draft guessed the one before."""
        for mask, guess in zip(masks, [*job.draft, None], strict=False):
            logits = self.model(job) if mask is None else np.where(mask, self.model(job), -np.inf)
            logits = self.sampler.shape(logits, job.request, len(job.output))
            token = self.sampler.sample(logits, job.request, job.random)
            self.append(job, token)
            job.drafts_accepted += token == guess
            if job.finished or token != guess:
                break

    def model(self, job: Job) -> Logits:
        logits = np.zeros(self.tokenizer.rows)
        logits[list(job.request.logits)] = list(job.request.logits.values())
        return logits

    def append(self, job: Job, token: int) -> None:
        job.output.append(token)
        job.steps.append(self.clock)
        if job.grammar is not None:
            job.grammar.accept_tokens([token])
        room = min(job.request.max_tokens, CONTEXT_LENGTH - job.request.prompt_length)
        stops = token == self.tokenizer.end or token in job.request.stop_token_ids
        said = any(each in self.tokenizer.decode(job.output) for each in job.request.stop)
        job.stopped = stops or said
        job.finished = job.stopped or len(job.output) >= room
        if job.finished and self.config.routing:
            job.routing = self.routing(job)

    def routing(self, job: Job) -> list[int] | None:
        """Each row is its own position. The last token never passes through the model."""
        rows = list(range(job.request.prompt_length + len(job.output) - 1))
        return rows[job.request.routed_experts_prompt_start :]
