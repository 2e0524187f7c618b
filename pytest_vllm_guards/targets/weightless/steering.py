"""How a request's logits and drafts reach the engine's core: as one of its extra arguments."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...contract import Request

_KEY = "vllm_guards"


class Steering(NamedTuple):
    logits: dict[int, float]
    drafts: list[list[int]]
    ticket: int
    """The number under which the core notes the request's steps, or 0."""
    says: Sequence[int] = ()
    """The model's tokens, one a step. The last is repeated."""

    def wanted(self, generated: int, opening: Sequence[int] = ()) -> Mapping[int, float]:
        """The logits after so many output tokens. Empty where the model is free."""
        if self.says:
            return {self.says[min(generated, len(self.says) - 1)]: 100.0}
        if not self.logits and generated < len(opening):
            return {opening[generated]: 100.0}
        return self.logits

    def draft(self, generated: int) -> Sequence[int]:
        return self.drafts[generated % len(self.drafts)] if self.drafts else ()


def extra_arguments(request: Request, ticket: int, says: Sequence[int] = ()) -> dict[str, str]:
    if not request.logits and not ticket and not says:
        return {}
    return {_KEY: json.dumps([list(request.logits.items()), request.drafts, ticket, says])}


def steering_in(extra: Any) -> Steering:
    """A check may have put anything in the place of the extra arguments."""
    given = extra.get(_KEY) if isinstance(extra, Mapping) else None
    logits, *rest = json.loads(given or "[[], [], 0]")
    return Steering(dict(logits), *rest)
