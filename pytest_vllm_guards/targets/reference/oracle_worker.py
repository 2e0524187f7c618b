"""The stepped engine's worker. The oracle is its model, its encoder and its drafter."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from ...contract.oracle import OracleModel, Work
from ...contract.stepping import Ask
from .batcher import Batcher
from .encoder import images_in
from .jobs import Job
from .layouts import guesses
from .sampler import Logits


@dataclasses.dataclass
class Completion:
    ask: Ask
    index: int
    states: dict[int, int] = dataclasses.field(default_factory=dict)
    """By position."""
    sent: int = 0


class OracleWorker:
    def __init__(self, model: OracleModel, batcher: Batcher, rows: int) -> None:
        self.model, self.batcher, self.rows = model, batcher, rows
        self.memory = batcher.cache.views()
        model.block_sizes = {name: it.size for it in batcher.cache.layouts for name in it.layers}
        self.open: dict[Job, Completion] = {}
        self.embeddings: dict[str, list[int]] = {}
        self.seen: set[str] = set()

    def compute(self, batch: Sequence[Job]) -> None:
        if not batch:
            return
        self.model.memory = self.memory  # Two engines may share the model.
        if sum(map(bool, self.batcher.in_flight)) > 1:
            self.model.note("steps in flight")
        kept = self.batcher.encoder.kept
        self.embeddings = {each: self.embeddings.get(each) or self.encode(each) for each in kept}
        works = [self.work(job, self.inputs(job) + job.draft, len(job.draft)) for job in batch]
        for job, work, states in zip(batch, works, self.model.forward(works), strict=True):
            self.open[job].states.update(enumerate(states, job.computed))
            inside = work.layer_slots.get("state", [])[job.computed :][: job.scheduled - 1]
            if any(slot is not None for slot in inside):
                self.model.note("checkpoint", work.ask.name)

    def encode(self, image: str) -> list[int]:
        if image in self.seen:
            self.model.note("image encoded again", words=f"the image {image} is encoded again")
        self.seen.add(image)
        return self.model.embed(image)

    def inputs(self, job: Job) -> list[int]:
        tokens, stop = job.tokens, job.computed + job.scheduled
        for start, image in images_in(job, stop):
            self.model.note("image", job.request.name)
            tokens[start : start + len(image)] = self.embeddings[image]
        return tokens[:stop]

    def work(self, job: Job, token_ids: Sequence[int], drafted: int) -> Work:
        slots: dict[str, list[int | None]] = {}
        for page, block in job.blocks.items():
            size = page.layout.size
            for layer in page.layout.layers:
                row = slots.setdefault(layer, [])
                row += [None] * (page.stop - len(row))
                row[page.start : page.stop] = range(block * size, (block + 1) * size)
        return Work(
            ask=self.open[job].ask,
            index=self.open[job].index,
            token_ids=token_ids,
            start=job.computed,
            slots=slots.pop("full", ()),
            layer_slots=slots,
            adapter=job.request.adapter,
            drafted=drafted,
        )

    def logits(self, job: Job) -> Logits:
        completion = self.open[job]
        ranking = self.model.ranking(completion.states[len(job.tokens) - 1], completion.index)
        logits = np.zeros(self.rows)
        logits[ranking] = range(len(ranking), 0, -1)
        return logits

    def run_drafter(self, batch: Sequence[Job]) -> None:
        setup, works = self.batcher.setup, []
        if setup.drafter_cache:
            self.model.memory = self.memory
            for job in batch:
                stop = job.computed + job.scheduled
                works.append(self.work(job, job.tokens[: stop + 1], guesses(setup, stop)))
            self.model.forward_drafter(works)

    def draft(self, job: Job) -> list[int]:
        completion, length = self.open[job], self.batcher.setup.draft_length
        return self.model.draft(completion.ask, completion.index, job.tokens, length)
