"""The engine core: it steps a batch, with speculation and grammars. An exception here is fatal."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import msgspec
import numpy as np

from ...contract import Config, GrammarCall, Scored
from ...contract.stepping import Setup
from .batcher import Batcher
from .cache import PagedCache
from .detokenizer import text_of
from .encoder import Encoder
from .grammar import BACKENDS, Mask
from .inputs import context_length
from .jobs import Job as Job
from .layouts import Layout
from .sampler import Logits, Sampler
from .wire import CoreRequest
from .worker import SteeredWorker, Worker, steered_logits

_ROOMY = Setup(block_size=8, cache_tokens=2**15, seats=2**10, step_tokens=2**15)
_CROWDED = Setup(block_size=8, cache_tokens=256, seats=8, step_tokens=64)


class Scheduler:
    def __init__(self, sampler: Sampler, config: Config, batcher: Batcher | None = None) -> None:
        self.sampler, self.config = sampler, config
        self.tokenizer = sampler.tokenizer
        self.grammar_calls: list[GrammarCall] = []
        self.running: list[Job] = []
        """All that are unfinished, in the order of their arrival."""
        self.clock = 0
        self._spare_seeds = itertools.count()
        setup = _CROWDED if config.crowded else _ROOMY
        self.batcher = batcher or Batcher(setup, PagedCache(setup, [Layout(setup)]), Encoder(0))
        self.worker: Worker = SteeredWorker(self.tokenizer.rows)

    def add(self, request: CoreRequest) -> Job:
        self.sampler.admit(request)
        backend = BACKENDS[self.config.grammar_backend or "strict"]
        grammar = None
        if request.regex is not None:
            grammar = backend(request.regex, self.tokenizer, self.grammar_calls)
        job = Job(request, grammar, self.random(request))
        if request.prompt_logprobs:
            job.prompt_scored = self.score_prompt(job, request.prompt_alternatives)
        elif request.logprobs is not None:  # For an echo.
            job.prompt_scored = self.score_prompt(job, request.logprobs)
        self.running.append(job)
        job.siblings = [
            self.add(msgspec.structs.replace(request, n=1, index=index))
            for index in range(1, request.n)
        ]
        return job

    def random(self, request: CoreRequest) -> np.random.Generator:
        """Each completion has its own, so that neither its siblings nor its batch matter to it."""
        if request.seed is None:
            return np.random.default_rng([2**63, next(self._spare_seeds)])
        return np.random.default_rng([request.seed, request.index])

    def score_prompt(self, job: Job, count: int) -> list[Scored]:
        """Nothing comes before the first token, so it has no log-probability."""
        first, *others = job.tokens
        width, scored = max(self.tokenizer.size, self.tokenizer.rows), [Scored(first, None)]
        for generated, token in enumerate(others, -len(others)):
            logits = steered_logits(job.request, generated, width)
            scored.append(
                self.sampler.scored(self.sampler.scores(logits, self.config), token, count)
            )
        return scored

    def abort(self, job: Job) -> None:
        if job in self.running:
            self.running.remove(job)
            self.batcher.release(job)

    def step(self) -> None:
        self.worker.compute(self.batcher.plan(self.running))
        batch = self.batcher.land()
        ready = [job for job in batch if job.computed + job.scheduled == len(job.tokens)]
        # As on a device, the whole batch shares one table of masks.
        table = [mask for job in ready for mask in self.masks(job)]
        row, self.clock = 0, self.clock + 1
        for job in ready:
            rows = len(job.draft) + 1
            self.verify(job, table[row : row + rows])
            row += rows
            job.scheduled = len(job.tokens) - 1 - job.computed
            job.draft = self.propose(job)
        self.worker.run_drafter(batch)
        for job in batch:
            self.batcher.advance(job)
        for job in self.running:
            if job.finished:
                self.batcher.release(job)
        self.running = [job for job in self.running if not job.finished]

    def unpadded(self, draft: Sequence[int]) -> list[int]:
        padding = next((n for n, token in enumerate(draft) if token < 0), len(draft))
        return list(draft[:padding])

    def propose(self, job: Job) -> list[int]:
        if job.finished or not (draft := self.worker.draft(job)[: self.config.draft_length]):
            return []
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
            logits = self.sampler.penalize(logits, job.request, job.output)
            logits = self.sampler.ban(logits, job.request, job.output)
            token = self.sampler.sample(logits, job.request, job.random)
            if job.request.logprobs is not None or job.request.logprob_token_ids:
                job.scored.append(self.score(job, logits, token))
            self.append(job, token)
            job.drafts_accepted += token == guess
            if job.finished or token != guess:
                break

    def score(self, job: Job, shaped: Logits, token: int) -> Scored:
        request, logits = job.request, self.model(job)
        if self.config.logprobs_mode.startswith("processed"):
            logits = self.sampler.truncate(shaped, request) / (request.temperature or 1)
        scores = self.sampler.scores(logits, self.config)
        return self.sampler.scored(
            scores, token, request.logprob_token_ids or request.logprobs or 0
        )

    def model(self, job: Job) -> Logits:
        return self.worker.logits(job)

    def append(self, job: Job, token: int) -> None:
        job.output.append(token)
        job.steps.append(self.clock)
        if job.grammar is not None:
            job.grammar.accept_tokens([token])
        room = min(job.request.max_tokens, context_length(self.config) - job.request.prompt_length)
        ends = token == self.tokenizer.end and not job.request.ignore_eos
        stops = ends or token in job.request.stop_token_ids
        said = any(each in text_of(self.tokenizer, job) for each in job.request.stop)
        job.stopped = stops or said
        job.finished = job.stopped or len(job.output) >= room
        if job.finished and self.config.routing:
            job.routing = self.routing(job)

    def routing(self, job: Job) -> list[int] | None:
        """Each row is its own position. The last token never passes through the model."""
        rows = list(range(job.request.prompt_length + len(job.output) - 1))
        return rows[job.request.routed_experts_prompt_start :]
