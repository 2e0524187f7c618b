"""llama.cpp's `llama-server`."""

from __future__ import annotations

from typing import Any

from ....contract.routes import kinds
from .base import Dialect
from .openai import FIELDS, NAMES, TOOL


def _read_llamacpp(chunk: Any, dialect: Dialect) -> Any:
    """It shows the sampled IDs only among the log-probabilities."""
    for choice in chunk.get("choices") or ():
        entries = (choice.get("logprobs") or {}).get("content")
        if entries and "id" in entries[0]:
            choice["token_ids"] = [each["id"] for each in entries]
    cached = (chunk.get("timings") or {}).get("cache_n")
    if chunk.get("usage") and cached is not None:  # Older builds tell it nowhere else.
        chunk["usage"].setdefault("prompt_tokens_details", {"cached_tokens": cached})
    return chunk


LLAMACPP = Dialect(
    fields=FIELDS
    | kinds(
        length="n_keep n_discard repeat_last_n dry_penalty_last_n",
        count="top_k min_keep",
        integer="id_slot mirostat",
        float="min_p repetition_penalty typical_p dry_multiplier dynatemp_range",
        boolean="ignore_eos cache_prompt",
        constraint="grammar",
    ),
    names={**NAMES, "repetition_penalty": "repeat_penalty", "logprobs": "n_probs"},
    companions={"tool_schema": {"tools": [TOOL], "tool_choice": "required"}},
    embedded=("json_schema", "tool_schema"),
    also_legal={"logit_bias": [1.5]},  # A key that is no whole number is a text.
    extras={"n_probs": 1},
    ascii_only={"grammar": "root ::= [ -~]*"},
    about=["/props"],
    read=_read_llamacpp,
)
