"""Puts what only SGLang answers into the shape of an OpenAI-style reply."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any

from .failures import failure


def usual_chunks(chunks: Sequence[Any], row_bytes: int) -> list[Any]:
    """Any other server's are left as they are. A routing row has `row_bytes`, if that is not 0."""
    chunks = [_of_generate(each) if "meta_info" in each else each for each in chunks]
    extras = {k: v for each in chunks for k, v in (each.get("sglext") or {}).items()}
    first: dict[str, Any] = {}
    if extras.get("output_ids"):
        first["token_ids"] = extras["output_ids"][0]
    if row_bytes:  # An empty slice is left out.
        data = base64.b64decode(extras.get("routed_experts") or "")
        starts = range(0, len(data), row_bytes)
        first["routed_experts"] = [data[each : each + row_bytes].hex() for each in starts]
    return [*chunks, {"choices": [first]}] if first else chunks


def _of_generate(chunk: Any) -> dict[str, Any]:
    """Each event of a stream repeats all output so far, so only the last one counts."""
    meta = chunk["meta_info"]
    if not (end := meta["finish_reason"]):
        return {}
    if end.get("status_code"):
        raise failure({"message": end.get("message"), "code": end["status_code"]})
    choice = {
        "index": chunk.get("index"),
        "text": chunk.get("text"),
        "token_ids": chunk["output_ids"],
        "finish_reason": end["type"],
        "logprobs": {
            "token_logprobs": [each[0] for each in meta.get("output_token_logprobs") or ()],
            "top_logprobs": meta.get("output_top_logprobs"),
        },
    }
    cached = {"cached_tokens": meta.get("cached_tokens")}
    return {
        "choices": [choice],
        "usage": {"prompt_tokens": meta["prompt_tokens"], "prompt_tokens_details": cached},
        "sglext": {"routed_experts": meta.get("routed_experts")},
    }
