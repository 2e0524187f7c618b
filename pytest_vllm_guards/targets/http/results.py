"""Reads the answer to a whole body, by the shape of its route."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from ...contract import InternalError, Reply, Request
from ...contract.routes import ROUTES, Route
from .client import Response
from .failures import failure, parsed, understood
from .replies import chunk_of, chunks_of, read_reply

_COUNTED_APART = ("cache_read_input_tokens", "cache_creation_input_tokens")
_AS_JSON, _BYTES = (None, "float", "base64"), "application/octet-stream"


def read_result(response: Response, request: Request) -> Reply:
    if response.status != 200:
        raise response.failure()
    if request.params.get("encoding_format") not in _AS_JSON and response.media_type == _BYTES:
        return Reply(output_length=1, finish_reason="stop")
    with understood(response.text):
        route = ROUTES[request.route]
        return _streamed(response, route) if response.is_stream else _whole(response, route)


def _whole(response: Response, route: Route) -> Reply:
    answer = parsed(response.text)
    if isinstance(answer, list):  # One result, or one whole reply, for each input.
        return Reply(output_length=len(list(map(chunk_of, answer))), finish_reason="stop")
    result = chunk_of(answer)[next(each for each in route.results if each in answer)]
    if result and "choices" in route.results:
        return read_reply(response, stream=False)
    if answer.get("status") == "failed":
        raise failure(answer)
    if result is None and route.length and answer.get("usage"):
        result = []  # So Ollama writes that the model said nothing.
    text = result if isinstance(result, str) else "".join(_texts(result))
    reply = Reply(text=text, output_length=len(result), finish_reason="stop")
    return _counted(reply, answer.get("usage"), route)


def _streamed(response: Response, route: Route) -> Reply:
    if not route.last_events:
        return read_reply(response, stream=True)
    chunks = [chunk for chunk, _ in chunks_of(response)]
    if failed := [it for it in chunks if it.get("type") == "response.failed" or "code" in it]:
        raise failure(failed[0].get("response") or failed[0])
    if not any(each.get("type") in route.last_events for each in chunks):
        raise InternalError("the stream broke off before its end")
    deltas = [each.get("delta") for each in chunks]
    text = "".join(each if isinstance(each, str) else "".join(_texts([each])) for each in deltas)
    reply = Reply(text=text, finish_reason="stop")
    for each in chunks:
        holder = each.get("response") or each.get("message") or each
        reply = _counted(reply, holder.get("usage"), route)
    return reply


def _counted(reply: Reply, usage: Any, route: Route) -> Reply:
    usage = usage or {}
    prompt = usage.get("input_tokens") or usage.get("prompt_tokens") or 0
    prompt = int(prompt) + sum(int(usage.get(each) or 0) for each in _COUNTED_APART)
    output = int(usage.get("output_tokens") or 0) if route.length else 0
    return dataclasses.replace(
        reply,
        prompt_length=prompt or reply.prompt_length,
        output_length=output or reply.output_length,
    )


def _texts(items: Any) -> Iterator[str]:
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict):
            yield from (it for it in map(item.get, ("text", "thinking")) if isinstance(it, str))
            yield from _texts(item.get("content"))
