"""How a request's logits and drafts reach the engine's core: as one of its extra arguments."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from ....contract import Request

_KEY = "vllm_guards"


class Steering(NamedTuple):
    logits: dict[int, float]
    drafts: list[list[int]]
    ticket: int
    """The number under which the core notes the request's steps, or 0."""


def extra_arguments(request: Request, ticket: int) -> dict[str, str]:
    if not request.logits and not ticket:
        return {}
    return {_KEY: json.dumps([list(request.logits.items()), request.drafts, ticket])}


def steering_of(sampling_params: Any) -> Steering:
    extra = getattr(sampling_params, "extra_args", None) or {}
    logits, *rest = json.loads(extra.get(_KEY, "[[], [], 0]"))
    return Steering(dict(logits), *rest)
