"""How each kind of server spells a request. A dialect is data."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...contract import Capability
from ...contract.routes import kinds

OFFSET = "routed_experts_prompt_start"
_BASICS = frozenset({Capability.TEXT, Capability.CHAT, Capability.STREAMING, Capability.BATCH})
_BASICS |= {Capability.HANG_UP, Capability.ROUTES}


@dataclasses.dataclass(frozen=True)
class Dialect:
    features: frozenset[Capability] = _BASICS
    """Token prompts, steering and routing rows are found by trying them."""
    fields: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By kind. A server's OpenAPI document adds to them."""
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The server's name for a parameter, where it differs. A dot nests, and a 0 makes a list."""
    companions: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    """Fields without which the server does not read a parameter."""
    embedded: Collection[str] = ("tool_schema",)
    """Parameters whose text is JSON, and goes into the body as it stands."""
    chat_only: Collection[str] = ()
    also_legal: Mapping[str, Sequence[int]] = dataclasses.field(default_factory=dict)
    extras: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Sent with every request, to make the sampled IDs visible."""
    ascii_only: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Fields that keep the output to ASCII without a `logit_bias`."""
    about: Sequence[str] = ()
    """Routes that tell the server's version and context length."""
    token_routes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By name, routes that take `token_ids` and `sampling_params`."""


_OPENAI = kinds(
    length="max_tokens",
    count="n logprobs",
    integer="seed",
    float="temperature top_p presence_penalty frequency_penalty",
    boolean="echo",
    texts="stop prompts",
    token_map="logit_bias",
    constraint="json_schema tool_schema",
)
_NAMES = {"prompts": "prompt", "tool_schema": "tools.0.function.parameters"}
_TOOL = {"type": "function", "function": {"name": "f"}}
_COMPANIONS: dict[str, dict[str, Any]] = {"tool_schema": {"tools": [_TOOL], "tool_choice": _TOOL}}
_STRUCTURED = ("regex", "grammar", "choice", "json_object", "structural_tag")

DIALECTS = {
    "vllm": Dialect(
        features=_BASICS | {Capability.TRUNCATION, Capability.OFFSETS},
        fields=_OPENAI
        | kinds(
            length=f"min_tokens truncate_prompt_tokens {OFFSET}",
            count="top_k prompt_logprobs",
            integer="priority",
            float="min_p repetition_penalty",
            boolean="ignore_eos",
            text="cache_salt request_id",
            texts="bad_words",
            token_ids="allowed_token_ids stop_token_ids",
            constraint=" ".join(_STRUCTURED),
        ),
        names={
            **_NAMES,
            **{each: f"structured_outputs.{each}" for each in _STRUCTURED},
            "json_schema": "structured_outputs.json",
        },
        companions={**_COMPANIONS, "logprob_token_ids": {"logprobs": 1}},
        extras={"return_token_ids": True},
        about=["/version"],
        token_routes={"generate": "/inference/v1/generate"},
    ),
    "openai": Dialect(
        fields=_OPENAI,
        names={**_NAMES, "json_schema": "response_format.json_schema.schema"},
        companions={
            **_COMPANIONS,
            "json_schema": {
                "response_format": {"type": "json_schema", "json_schema": {"name": "answer"}}
            },
        },
        embedded=("json_schema", "tool_schema"),
        chat_only=["json_schema"],
    ),
    "sglang": Dialect(
        features=_BASICS | {Capability.OFFSETS},
        fields=_OPENAI
        | kinds(
            length="min_tokens",
            count="top_k",
            float="min_p repetition_penalty",
            token_ids="stop_token_ids",
            constraint="regex grammar",
        ),
        names={**_NAMES, OFFSET: "routed_experts_start_len", "grammar": "ebnf"},
        companions={**_COMPANIONS, OFFSET: {"return_routed_experts": True}},
        also_legal={OFFSET: [-1]},
        about=["/get_server_info"],
    ),
    "llamacpp": Dialect(
        fields=_OPENAI
        | kinds(
            length="n_keep n_discard repeat_last_n dry_penalty_last_n",
            count="top_k min_keep",
            integer="id_slot mirostat",
            float="min_p repetition_penalty typical_p dry_multiplier dynatemp_range",
            boolean="ignore_eos cache_prompt",
            constraint="grammar",
        ),
        names={**_NAMES, "repetition_penalty": "repeat_penalty", "logprobs": "n_probs"},
        companions={"tool_schema": {"tools": [_TOOL], "tool_choice": "required"}},
        embedded=("json_schema", "tool_schema"),
        extras={"n_probs": 1},
        ascii_only={"grammar": "root ::= [ -~]*"},
        about=["/props"],
    ),
}
