"""One completion, as the engine core keeps it."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ...contract import Scored
from .grammar import Grammar
from .layouts import Page
from .wire import CoreRequest


@dataclasses.dataclass(eq=False)
class Job:
    request: CoreRequest
    grammar: Grammar | None
    random: np.random.Generator
    output: list[int] = dataclasses.field(default_factory=list)
    scored: list[Scored] = dataclasses.field(default_factory=list)
    prompt_scored: list[Scored] = dataclasses.field(default_factory=list)
    draft: list[int] = dataclasses.field(default_factory=list)
    finished: bool = False
    routing: list[int] | None = None
    siblings: list[Job] = dataclasses.field(default_factory=list)
    stopped: bool = False
    drafts_accepted: int = 0
    steps: list[int] = dataclasses.field(default_factory=list)
    blocks: dict[Page, int] = dataclasses.field(default_factory=dict)
    load: object = None
    """The transfer into its blocks that it waits for."""
    computed: int = 0
    """How many of its tokens are in its blocks."""
    scheduled: int = 0
    """How many more this step computes. Drafts count once they are accepted."""

    @property
    def evidence(self) -> dict[str, Any]:
        """The fields of a reply that show how it ran, and that no API has."""
        span = (self.steps[0], self.steps[-1]) if self.steps else None
        return {"span": span, "drafts_accepted": self.drafts_accepted}

    @property
    def tokens(self) -> list[int]:
        embedded = [int(row[0]) for row in self.request.prompt_embeddings or ()]
        return [*(self.request.prompt_token_ids or embedded), *self.output]
