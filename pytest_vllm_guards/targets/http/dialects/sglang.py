"""SGLang's server, with its own route `/generate`."""

from __future__ import annotations

import base64
from typing import Any

from ....contract import Capability
from ....contract.routes import kinds
from ..failures import failure
from .base import BASICS, OFFSET, ON_ANY_ROUTE, Dialect, TokenRoute, rows_in
from .openai import COMPANIONS, FIELDS, NAMES, OPENAI

_NAMES = {**NAMES, OFFSET: "routed_experts_start_len", "grammar": "ebnf", "request_id": "rid"}
_COMPANIONS = {**COMPANIONS, OFFSET: {"return_routed_experts": True}}


def _read_sglang(chunk: Any, dialect: Dialect) -> Any:
    """It keeps the first choice's IDs and routing beside the choices."""
    if "meta_info" in chunk:
        chunk = _of_generate(chunk)
    extras, first = chunk.get("sglext") or {}, {}
    if extras.get("output_ids"):
        first["token_ids"] = extras["output_ids"][0]
    if dialect.row_bytes:  # It leaves out an empty slice.
        data = base64.b64decode(extras.get("routed_experts") or "")
        first["routed_experts"] = rows_in(data, dialect.row_bytes)
    if first:
        chunk["choices"] = [*(chunk.get("choices") or ()), first]
    return chunk


def _of_generate(chunk: Any) -> dict[str, Any]:
    """Each event of a stream repeats all output so far, so only the last one counts."""
    meta = chunk["meta_info"]
    if not (end := meta["finish_reason"]):
        return {}
    if end.get("status_code"):
        raise failure({"message": end.get("message"), "code": end["status_code"]})
    sampled = meta.get("output_token_logprobs") or ()
    choice = {
        "index": chunk.get("index"),
        "text": chunk.get("text"),
        "token_ids": chunk["output_ids"],
        "finish_reason": end["type"],
        "logprobs": {
            "tokens": [each[1] for each in sampled],
            "token_logprobs": [each[0] for each in sampled],
            "top_logprobs": [
                {token: logprob for logprob, token, *_ in row or ()}
                for row in meta.get("output_top_logprobs") or ()
            ],
        },
    }
    cached = {"cached_tokens": meta.get("cached_tokens")}
    return {
        "choices": [choice],
        "usage": {"prompt_tokens": meta["prompt_tokens"], "prompt_tokens_details": cached},
        "sglext": {} if chunk.get("index") else {"routed_experts": meta.get("routed_experts")},
    }


SGLANG = Dialect(
    features=BASICS | {Capability.OFFSETS},
    fields=FIELDS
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
    names=_NAMES,
    companions=_COMPANIONS,
    routed={"structural_tag": "generate"},
    on_chat={
        "names": {**OPENAI.names, **_NAMES},
        "companions": {**OPENAI.companions, **_COMPANIONS},
        "embedded": OPENAI.embedded,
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
                *ON_ANY_ROUTE,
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
    read=_read_sglang,
)
