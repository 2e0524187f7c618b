"""Reads what an OpenAI-style server answered, whole or as a stream of events."""

from __future__ import annotations

import base64
import dataclasses
import io
import itertools
import json
from collections.abc import Sequence
from typing import Any

from ...contract import InternalError, Reply
from .client import Arrival, Response
from .failures import failure, parsed, understood
from .sglang_replies import usual_chunks

_ONLY_LOADED = "load"  # To Ollama, a request with no prompt asks only that the model be loaded.


def read_reply(
    response: Response, *, stream: bool, echo: bool = False, row_bytes: int = 0
) -> Reply:
    if response.status != 200:
        raise response.failure()
    with understood(response.text):
        if not (stream and response.is_stream):
            whole = parsed(response.text)
            # SGLang's own route answers with a list where there are several completions.
            listed = enumerate(whole) if isinstance(whole, list) else [(0, whole)]
            chunks = [{"index": index, **chunk_of(each)} for index, each in listed]
            return _joined(usual_chunks(chunks, row_bytes), echo)
        events = chunks_of(response)
        reply = _joined(usual_chunks([chunk for chunk, _ in events], row_bytes), echo)
        if not reply.finish_reason:
            raise InternalError("the stream broke off before its end")
        return dataclasses.replace(reply, span=_span(events))


def read_cancelled(response: Response) -> Reply:
    """A stream that had begun shows that the request was being served."""
    if response.status not in (0, 200):
        raise response.failure()
    begun = '"choices"' in response.text or '"meta_info"' in response.text
    return Reply(cancelled=True, text=response.text[:200] * begun)


def progress(response: Response) -> str:
    """How far an unfinished reply has come: "", "output" or "end"."""
    if response.is_json and response.text.strip():
        return "end"
    choices = [each for chunk, _ in chunks_of(response) for each in chunk.get("choices") or ()]
    if _last(choices, "finish_reason"):
        return "end"
    return "output" * any(_text(each) or _token_ids(each) for each in choices)


def chunks_of(response: Response) -> list[tuple[Any, Arrival]]:
    events = (each for each in response.events if each[0].strip() not in ("", "[DONE]"))
    return [(chunk_of(parsed(data)), arrival) for data, arrival in events]


def chunk_of(chunk: Any) -> Any:
    """The same, unless it tells of an error."""
    if chunk.get("error") or chunk.get("object") == "error":
        raise failure(chunk)
    return chunk


def _span(events: Sequence[tuple[Any, Arrival]]) -> tuple[float, float] | None:
    """The middle half of the output: a time when its start had surely come, and its end had not.

    A server that takes requests in turn may still be writing one's end when it begins the next.
    """
    arrivals = [
        arrival
        for chunk, arrival in events
        if any(_text(each) or _token_ids(each) for each in chunk.get("choices") or ())
    ]
    middle = arrivals[len(arrivals) // 4 : len(arrivals) - len(arrivals) // 4]
    if middle and middle[0].latest < middle[-1].earliest:
        return middle[0].latest, middle[-1].earliest
    return None


def _joined(chunks: Sequence[Any], echo: bool) -> Reply:
    choices = [each for chunk in chunks for each in chunk.get("choices") or ()]
    if failed := {each.get("finish_reason") for each in choices} & {"error", "abort"}:
        raise InternalError(f"the server ended the request with {failed.pop()!r}")
    first = [each for each in choices if not each.get("index")]
    seen = [found for each in first if (found := _token_ids(each)) is not None]
    ids, text = [int(token) for each in seen for token in each], "".join(map(_text, first))
    if not (ids or text or _last(first, "finish_reason")):
        raise ValueError("it has no token, no text and no finish reason")
    usage, completions = _last(chunks, "usage") or {}, len({e.get("index") or 0 for e in choices})
    # The usage counts the tokens of all choices together.
    length = _optional(int, usage.get("completion_tokens")) if completions == 1 else None
    if length is None and seen:
        length = len(ids)
    logprobs = [count for each in first for count in _logprob_counts(each.get("logprobs") or {})]
    echoed = logprobs[: -length or None] if echo and length is not None else []
    of_the_prompt = _last([*chunks, *first], "prompt_logprobs") or ()
    rows = [each["routed_experts"] for each in first if each.get("routed_experts") is not None]
    end = _optional(str, _last(first, "finish_reason"))
    return Reply(
        token_ids=ids if seen else None,
        text=text,
        prompt_length=_optional(int, usage.get("prompt_tokens")),
        output_length=length,
        routing=[row for each in rows for row in _rows(each)] if rows else None,
        finish_reason="stop" if end == _ONLY_LOADED else end,
        completions=completions,
        cached_tokens=_optional(
            int, (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        ),
        logprobs=logprobs[len(echoed) :],
        prompt_logprobs=[len(each or ()) for each in of_the_prompt] or echoed,
        calls=_calls(first),
        reasoning="".join(map(_reasoning, first)) or None,
    )


def _last(parts: Sequence[Any], key: str) -> Any:
    return next((each[key] for each in reversed(parts) if each.get(key)), None)


def _optional(kind: type, value: Any) -> Any:
    return None if value is None else kind(value)


def _logprob_counts(logprobs: Any) -> list[int]:
    """Chat, llama.cpp and token routes give an entry for each token. Completions give columns."""
    if entries := logprobs.get("content"):
        pairs = [(each.get("logprob"), each.get("top_logprobs")) for each in entries]
    else:
        columns = (logprobs.get(each) or () for each in ("token_logprobs", "top_logprobs"))
        pairs = list(itertools.zip_longest(*columns))
    return [len(top) if top else int(own is not None) for own, top in pairs]


def _message(choice: Any) -> Any:
    return choice.get("message") or choice.get("delta") or {}


def _reasoning(choice: Any) -> str:
    """Some servers give it under both names."""
    message = _message(choice)
    return message.get("reasoning") or message.get("reasoning_content") or ""


def _text(choice: Any) -> str:
    parts = [choice.get("text"), _reasoning(choice), _message(choice).get("content")]
    return "".join(filter(None, parts))


def _calls(choices: Sequence[Any]) -> list[tuple[str, str]]:
    """A stream gives each call in pieces, which share an index."""
    calls: dict[int, tuple[str, str]] = {}
    for choice in choices:
        for place, call in enumerate(_message(choice).get("tool_calls") or ()):
            index = call.get("index", place) if "delta" in choice else place
            (name, arguments), piece = calls.get(index, ("", "")), call.get("function") or {}
            more = piece.get("arguments") or ""
            more = more if isinstance(more, str) else json.dumps(more)
            calls[index] = name + (piece.get("name") or ""), arguments + more
    return list(calls.values())


def _token_ids(choice: Any) -> list[int] | None:
    if choice.get("token_ids") is not None:
        return list(choice["token_ids"])
    entries = (choice.get("logprobs") or {}).get("content")
    return [each["id"] for each in entries] if entries and "id" in entries[0] else None


def _rows(routing: Any) -> list[Any]:
    """A list, or a NumPy file in base64, whose rows are then kept as their bytes in hex."""
    if not isinstance(routing, str):
        return list(routing)
    data = base64.b64decode(routing)
    if not data.startswith(b"\x93NUMPY"):
        return []
    import numpy

    return [row.tobytes().hex() for row in numpy.load(io.BytesIO(data), allow_pickle=False)]
