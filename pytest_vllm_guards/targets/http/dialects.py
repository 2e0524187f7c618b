"""How each kind of server spells a request, and what it does by design."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...contract import Capability
from ...contract.routes import kinds

OFFSET = "routed_experts_prompt_start"
_BASICS = frozenset({Capability.TEXT, Capability.CHAT, Capability.STREAMING, Capability.BATCH})
_BASICS |= {Capability.HANG_UP, Capability.ROUTES}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TokenRoute:
    """A route with validation of its own, which takes a prompt and `sampling_params`."""

    path: str
    token_ids: str
    text: str = ""
    """With `token_ids`, the fields for the two forms of prompt."""
    beside: Sequence[str]
    """The fields that stand outside `sampling_params`."""
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Its name for a field of the completions route, where that differs."""
    with_logprobs: Mapping[str, Any] = dataclasses.field(default_factory=dict)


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
    routed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Parameters that only one of `token_routes` takes as the kit writes them."""
    on_chat: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The attributes of this dialect that are different on chat."""
    also_legal: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    row_bytes: int = 0
    """Not 0 if routing rows come as bare bytes. How many a row has is measured on the server."""
    extras: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Sent with every request, to make the sampled IDs visible."""
    ascii_only: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Fields that keep the output to ASCII without a `logit_bias`."""
    about: Sequence[str] = ()
    """Routes that tell the server's version and context length."""
    running: str = ""
    """A route that lists the loaded models, each with the context length that it was given."""
    model_card: str = ""
    """A route that lists a model's `capabilities`, on a server that passes over other media."""
    token_routes: Mapping[str, TokenRoute] = dataclasses.field(default_factory=dict)
    truncates: bool = False
    """It cuts a prompt that is too long, by design."""
    catch_alls: Collection[str] = ()
    """The types of 4xx error with which it answers any exception, its own faults too."""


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
_AS_RESPONSE_FORMAT = {"json_schema": "response_format.json_schema.schema"}
_RESPONSE_FORMAT = {
    "json_schema": {"response_format": {"type": "json_schema", "json_schema": {"name": "answer"}}}
}
_ON_ANY_ROUTE = ("model", "priority", "cache_salt", "stream", "stream_options")
_SGLANG_NAMES = {
    **_NAMES,
    OFFSET: "routed_experts_start_len",
    "grammar": "ebnf",
    "request_id": "rid",
}
_SGLANG_COMPANIONS = {**_COMPANIONS, OFFSET: {"return_routed_experts": True}}
_PLAIN = Dialect(
    fields=_OPENAI,
    names=_NAMES | _AS_RESPONSE_FORMAT,
    companions=_COMPANIONS | _RESPONSE_FORMAT,
    embedded=("json_schema", "tool_schema"),
    chat_only=["json_schema"],
    about=["/version"],
)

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
        token_routes={
            "generate": TokenRoute(
                path="/inference/v1/generate",
                token_ids="token_ids",
                beside=(*_ON_ANY_ROUTE, "request_id"),
            )
        },
    ),
    "openai": _PLAIN,
    "ollama": dataclasses.replace(
        _PLAIN,
        fields={k: v for k, v in _OPENAI.items() if k not in ("n", "echo", "logit_bias")},
        chat_only=["json_schema", "logprobs"],
        about=["/api/version"],
        running="/api/ps",
        model_card="/api/show",
        truncates=True,
    ),
    "tensorrt": dataclasses.replace(_PLAIN, catch_alls=("BadRequestError", "internal_error")),
    "sglang": Dialect(
        features=_BASICS | {Capability.OFFSETS},
        fields=_OPENAI
        | kinds(
            length=f"min_tokens {OFFSET}",
            count="top_k",
            integer="priority",
            float="min_p repetition_penalty",
            boolean="ignore_eos",
            text="cache_salt request_id",
            texts="stop_regex",
            token_ids="stop_token_ids",
            constraint="regex grammar structural_tag",
        ),
        names=_SGLANG_NAMES,
        companions=_SGLANG_COMPANIONS,
        routed={"structural_tag": "generate"},
        on_chat={
            "names": _SGLANG_NAMES | _AS_RESPONSE_FORMAT,
            "companions": _SGLANG_COMPANIONS | _RESPONSE_FORMAT,
            "embedded": ("json_schema", "tool_schema"),
            "extras": {"return_output_ids_in_sglext": True},  # A stream refuses the other.
        },
        also_legal={OFFSET: [-1]},
        row_bytes=1,
        extras={"return_token_ids": True},
        about=["/server_info"],
        token_routes={
            "generate": TokenRoute(
                path="/generate",
                token_ids="input_ids",
                text="text",
                beside=(
                    *_ON_ANY_ROUTE,
                    *("rid", "input_embeds", "return_logprob", "top_logprobs_num"),
                    *("return_routed_experts", "routed_experts_start_len"),
                ),
                names={
                    "max_tokens": "max_new_tokens",
                    "min_tokens": "min_new_tokens",
                    "seed": "sampling_seed",
                    "logprobs": "top_logprobs_num",
                },
                with_logprobs={"return_logprob": True},
            )
        },
    ),
    "tgi": Dialect(
        fields=kinds(
            length="max_tokens",
            integer="seed",
            float="temperature top_p frequency_penalty repetition_penalty",
            texts="stop prompts",
            constraint="tool_schema",
        ),
        names=_NAMES,
        companions=_COMPANIONS,
        also_legal={"top_p": [1]},  # It takes only what lies between 0 and 1.
        about=["/info"],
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
        also_legal={"logit_bias": [1.5]},  # A key that is no whole number is a text.
        extras={"n_probs": 1},
        ascii_only={"grammar": "root ::= [ -~]*"},
        about=["/props"],
    ),
}
