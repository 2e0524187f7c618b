"""How a request's logits and drafts reach the engine's core: as one of its extra arguments."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from ....contract import Request

_KEY = "vllm_guards"


class Steering(NamedTuple):
    logits: dict[int, float]
    drafts: list[list[int]]
    ticket: int
    """The number under which the core notes the request's steps, or 0."""
    says: Sequence[int] = ()
    """The model's tokens, one a step. The last is repeated."""


def extra_arguments(request: Request, ticket: int, says: Sequence[int] = ()) -> dict[str, str]:
    if not request.logits and not ticket and not says:
        return {}
    return {_KEY: json.dumps([list(request.logits.items()), request.drafts, ticket, says])}


def steering_of(sampling_params: Any) -> Steering:
    extra = getattr(sampling_params, "extra_args", None) or {}
    logits, *rest = json.loads(extra.get(_KEY, "[[], [], 0]"))
    return Steering(dict(logits), *rest)
