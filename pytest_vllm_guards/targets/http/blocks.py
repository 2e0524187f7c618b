"""Puts the replies and events of `/v1/responses` and `/v1/messages` into the shape of a chat's."""

from __future__ import annotations

import json
from typing import Any

from .failures import failure

_ENDS = {"max_tokens": "length", "incomplete": "length", "tool_use": "tool_calls"}


def whole_as_chat(document: Any, key: str) -> dict[str, Any]:
    """`key` is that of its list of blocks."""
    if document.get("status") == "failed":
        raise _failure(document)
    blocks = document[key]
    if blocks is None and document.get("usage"):
        blocks = []  # So Ollama writes that the model said nothing.
    if isinstance(blocks, str):
        blocks = [{"text": blocks}]
    pieces = [_of_block(each, place) for place, each in enumerate(blocks)]
    return {"choices": [*pieces, _end(document)], "usage": document.get("usage")}


def event_as_chat(event: Any) -> dict[str, Any]:
    kind, delta = str(event.get("type")), event.get("delta")
    if kind == "response.failed" or "code" in event:
        raise _failure(event.get("response") or event)
    place, pieces = event.get("index", event.get("output_index", 0)), []
    if kind in ("response.completed", "response.incomplete"):
        pieces = [_end(event.get("response") or {})]
    elif kind == "message_delta":
        pieces = [_end(delta or {})]
    elif kind in ("content_block_start", "response.output_item.added"):
        block = event.get("content_block") or event.get("item") or {}
        if block.get("name"):  # Its arguments follow in pieces.
            pieces = [_of_block({"name": block["name"]}, place)]
    elif isinstance(delta, dict):
        pieces = [_of_block(delta, place)]
    elif isinstance(delta, str):
        key = "arguments" if "arguments" in kind else "text"
        pieces = [_of_block({"type": kind, key: delta}, place)]
    holder = event.get("response") or event.get("message") or event
    return {"choices": pieces, "usage": holder.get("usage")}


def _failure(holder: Any) -> Exception:
    """A response that has failed has no status. A code such as `invalid_prompt` is a refusal."""
    error = holder.get("error") or holder
    is_refused = isinstance(error, dict) and str(error.get("code")).startswith("invalid_")
    return failure(holder, 400 if is_refused else None)


def _of_block(block: Any, place: int) -> dict[str, Any]:
    if block.get("input") is not None:
        block = {**block, "arguments": json.dumps(block["input"])}
    arguments = block.get("arguments") or block.get("partial_json")
    if arguments or block.get("name"):
        function = {"name": block.get("name"), "arguments": arguments}
        return {"delta": {"tool_calls": [{"index": place, "function": function}]}}
    parts = [block, *(block.get("content") or block.get("summary") or ())]
    text = "".join(it.get("text") or it.get("thinking") or "" for it in parts if type(it) is dict)
    is_reasoning = "thinking" in block or "reasoning" in str(block.get("type"))
    return {"delta": {"reasoning" if is_reasoning else "content": text}}


def _end(holder: Any) -> dict[str, str]:
    return {"finish_reason": _ENDS.get(holder.get("stop_reason") or holder.get("status"), "stop")}
