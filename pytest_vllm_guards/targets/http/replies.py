"""Reads a server's answer on any route into one `Reply`, or raises what it means instead."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from ...contract import InternalError, Rejected, Reply, Request
from ...contract.routes import ROUTES
from ...support.abridging import abridged
from .blocks import event_as_chat, whole_as_chat
from .choices import Output
from .client import Arrival, Response
from .dialects.base import OFFSET, Dialect
from .failures import checked, parsed, understood
from .results import read_results

_AS_JSON, _BYTES = (None, "float", "base64"), "application/octet-stream"


def read_reply(response: Response, request: Request, dialect: Dialect) -> Reply:
    try:
        reply = _read(response, request, dialect)
    except Rejected as refusal:
        refusal.status, refusal.body = response.status, response.text
        raise
    return dataclasses.replace(reply, status=response.status, media_type=response.media_type)


def _read(response: Response, request: Request, dialect: Dialect) -> Reply:
    if response.status != 200:
        raise response.failure()
    if request.params.get("encoding_format") not in _AS_JSON and response.media_type == _BYTES:
        return Reply(output_length=min(response.size, 1), finish_reason="stop")
    raw = abridged(Reply(body=response.text))  # Now, so that a large text is not held meanwhile.
    with understood(raw.body or ""):
        if (request.stream or request.is_body) and response.is_stream:
            reply = _streamed(response, request, dialect)
        else:
            reply = _whole(parsed(response.text), request, dialect)
        names = [*reply.abridged, *raw.abridged]
        return abridged(dataclasses.replace(reply, body=raw.body, abridged=names))


def read_cancelled(response: Response) -> Reply:
    """A stream that had begun shows that the request was being served."""
    if response.status not in (0, 200):
        raise response.failure()
    text = response.text
    begun = '"choices"' in text or '"meta_info"' in text
    return Reply(cancelled=True, text=text[:200] if begun else "")


def progress(response: Response, request: Request, dialect: Dialect) -> str:
    """How far an unfinished reply has come: "", "output" or "end"."""
    if response.is_json and response.text.strip():
        return "end"
    output = Output()
    with understood(response.text):
        for event, arrival in _events(response):
            output.add(_as_chunk(event, request, dialect), arrival)
    if output.has_ended:
        return "end"
    return "output" if output.arrivals else ""


def _whole(document: Any, request: Request, dialect: Dialect) -> Reply:
    output, route = Output(), ROUTES[request.route if request.is_body else "completions"]
    if not route.length:
        return read_results(document, request)
    if route.last_events:
        output.add(whole_as_chat(checked(document), route.results[0]))
    elif isinstance(document, list):  # A reply of its own for each prompt or completion.
        for index, each in enumerate(document):
            chunk = _as_chunk({"index": index, **checked(each)}, request, dialect)
            for choice in chunk.get("choices", ())[:1]:
                choice["index"] = index
            output.add(chunk)
    else:
        output.add(_as_chunk(checked(document), request, dialect))
    reply = output.reply(echo="echo" in request.params)
    if reply.token_ids or reply.text or reply.finish_reason:
        return reply
    if request.is_body and (document == [] or document["choices"] == []):
        return dataclasses.replace(reply, finish_reason="stop")  # It is for the checks to judge.
    raise ValueError("it has no token, no text and no finish reason")


def _streamed(response: Response, request: Request, dialect: Dialect) -> Reply:
    output, types = Output(), set()
    for event, arrival in _events(response):
        types.add(event.get("type"))
        output.add(_as_chunk(event, request, dialect), arrival)
    last_events = ROUTES[request.route].last_events if request.is_body else ()
    reply = output.reply(echo="echo" in request.params)
    if not (types.intersection(last_events) if last_events else reply.finish_reason):
        raise InternalError("the stream broke off before its end")
    events = [data for data, _ in response.events()]
    return dataclasses.replace(reply, events=events, finish_reason=reply.finish_reason or "stop")


def _events(response: Response) -> Iterator[tuple[Any, Arrival]]:
    for data, arrival in response.events():
        if data.strip() not in ("", "[DONE]"):
            yield checked(parsed(data)), arrival


def _as_chunk(part: Any, request: Request, dialect: Dialect) -> Any:
    """In the shape that completions and chat have."""
    if request.is_body and ROUTES[request.route].last_events:
        return event_as_chat(part)
    if dialect.row_bytes and (request.is_body or OFFSET not in request.params):
        dialect = dataclasses.replace(dialect, row_bytes=0)
    return dialect.read(part, dialect) if dialect.read else part
