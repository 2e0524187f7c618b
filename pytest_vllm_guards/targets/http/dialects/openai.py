"""OpenAI's own API, on which the other dialects build."""

from __future__ import annotations

import dataclasses
from typing import Any

from ....contract.routes import kinds
from .base import Dialect

FIELDS = kinds(
    length="max_tokens",
    count="n logprobs",
    integer="seed",
    float="temperature top_p presence_penalty frequency_penalty",
    boolean="echo",
    texts="stop prompts",
    token_map="logit_bias",
    constraint="json_schema tool_schema",
)
NAMES = {"prompts": "prompt", "tool_schema": "tools.0.function.parameters"}
TOOL = {"type": "function", "function": {"name": "f"}}
COMPANIONS: dict[str, dict[str, Any]] = {"tool_schema": {"tools": [TOOL], "tool_choice": TOOL}}
_FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "answer"}}}

OPENAI = Dialect(
    fields=FIELDS,
    names={**NAMES, "json_schema": "response_format.json_schema.schema"},
    companions={**COMPANIONS, "json_schema": _FORMAT},
    embedded=("json_schema", "tool_schema"),
    chat_only=["json_schema"],
    about=["/version"],
)
# TensorRT-LLM spells everything as OpenAI does.
TENSORRT = dataclasses.replace(OPENAI, catch_alls=("BadRequestError", "internal_error"))
