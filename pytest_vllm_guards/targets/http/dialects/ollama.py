"""Ollama's OpenAI-style routes."""

from __future__ import annotations

import dataclasses
from typing import Any

from .base import Dialect
from .openai import FIELDS, OPENAI


def _read_ollama(chunk: Any, dialect: Dialect) -> Any:
    for choice in chunk.get("choices") or ():
        # A request with no prompt asks only that the model be loaded.
        if choice.get("finish_reason") == "load":
            choice["finish_reason"] = "stop"
    return chunk


OLLAMA = dataclasses.replace(
    OPENAI,
    fields={k: v for k, v in FIELDS.items() if k not in ("n", "echo", "logit_bias")},
    chat_only=["json_schema", "logprobs"],
    about=["/api/version"],
    running="/api/ps",
    model_card="/api/show",
    truncates=True,
    also_legal={"prompts": [2]},  # It takes only one prompt, by design.
    read=_read_ollama,
)
