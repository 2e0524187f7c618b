"""Take any negative ID in a draft for padding.

`grammar_bitmask` knows only -1. It hands any other to the grammar, and two backends then raise,
which kills the core.
"""

from __future__ import annotations

from typing import Any

from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from ..hooks import Original, wrap


def install() -> None:
    wrap(StructuredOutputManager, "grammar_bitmask", pad_with_minus_one)


def pad_with_minus_one(
    fill: Original,
    manager: StructuredOutputManager,
    requests: dict[str, Request],
    constrained: list[str],
    drafts: dict[str, list[int]],
) -> Any:
    padded = {
        request: [-1 if token < 0 else token for token in drafts[request]]
        for request in constrained
        if request in drafts
    }
    return fill(manager, requests, constrained, padded)
