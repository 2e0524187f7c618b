"""vLLM's server."""

from __future__ import annotations

import ast
import base64
import math
from typing import Any

from ....contract import Capability
from ....contract.routes import kinds
from .base import BASICS, OFFSET, ON_ANY_ROUTE, Dialect, TokenRoute, rows_in
from .openai import COMPANIONS, FIELDS, NAMES

_STRUCTURED = ("regex", "grammar", "choice", "json_object", "structural_tag")


def _read_vllm(chunk: Any, dialect: Dialect) -> Any:
    for choice in chunk.get("choices") or ():
        if isinstance(choice.get("routed_experts"), str):
            choice["routed_experts"] = _numpy_rows(base64.b64decode(choice["routed_experts"]))
    return chunk


def _numpy_rows(file: bytes) -> list[str]:
    """Without NumPy, which a finding's script may not have. The header is one line of Python."""
    if not file.startswith(b"\x93NUMPY"):
        return []
    header, _, data = file[10:].partition(b"\n")
    layout = ast.literal_eval(header.decode())
    count, *row = layout["shape"]
    size = math.prod(row) * int(layout["descr"][2:])  # Such as "<i4".
    if len(data) != count * size:
        raise ValueError("its routing rows are cut short")
    return rows_in(data, size)


VLLM = Dialect(
    features=BASICS | {Capability.TRUNCATION, Capability.OFFSETS},
    fields=FIELDS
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
        **NAMES,
        **{each: f"structured_outputs.{each}" for each in _STRUCTURED},
        "json_schema": "structured_outputs.json",
    },
    companions={**COMPANIONS, "logprob_token_ids": {"logprobs": 1}},
    extras={"return_token_ids": True},
    about=["/version"],
    token_routes={
        "generate": TokenRoute(
            path="/inference/v1/generate",
            token_ids="token_ids",
            beside=(*ON_ANY_ROUTE, "request_id"),
        )
    },
    read=_read_vllm,
)
