"""The official `openai` and `anthropic` packages as judges of a recorded reply.

They get the reply from a transport that opens no connection. They are imported when first needed,
as that takes seconds.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pytest_vllm_guards.checks.scenario import Answer, Misfit, Unmet, expect, rule
from pytest_vllm_guards.contract import Request, Unsupported

from .agreement import parsed

PACKAGES = {
    **dict.fromkeys(("completions", "chat", "responses", "embeddings"), "openai"),
    "messages": "anthropic",
}
"""By route, the package that is its official client."""

_USED = {
    *("id", "object", "created", "model", "type", "index", "role", "status", "data", "embedding"),
    *("choices", "message", "delta", "content", "text", "finish_reason", "stop_reason"),
    *("tool_calls", "function", "name", "arguments", "call_id", "input", "partial_json"),
    *("usage", "prompt_tokens", "completion_tokens", "total_tokens"),
    *("input_tokens", "output_tokens", "logprobs", "top_logprobs", "token", "logprob"),
    *("response", "output", "item", "part", "item_id", "output_index", "content_index"),
    *("content_block", "thinking", "stop_sequence"),
}
"""The fields that programs read. The types have many more, which most servers leave out."""
_MAY_BE_LEFT_OUT = {"logprobs", "top_logprobs", "status"}
_NOT_YET_WHOLE = ("response.created", "response.queued", "response.in_progress")


class _Reading(NamedTuple):
    parts: list[Any]
    """The client's object for the whole reply, or one for each event."""
    result: Any


def as_the_client_sees(answer: Answer) -> dict[str, Any]:
    """The client's object as JSON values. A stream comes in the shape of its route's whole reply.

    The client has no helper for a stream of completions, which comes as `{"chunks": [...]}`.
    """
    parts, result = _reading(answer)
    return {"chunks": list(map(_plain, parts))} if result is None else _plain(result)


@rule
def client_can_read(answer: Answer) -> None:
    _reading(answer)


@rule
def has_the_clients_types(answer: Answer) -> None:
    """The client checks no type itself, so a wrong one raises later, in the program."""
    is_a_stream = answer.reply.events is not None
    for part in _reading(answer).parts:
        kind = getattr(part, "type", None)
        if is_a_stream and kind and (kind in _NOT_YET_WHOLE or not _has_its_type(part, "type")):
            continue  # Clients pass over an event that they do not know.
        for place, value in _mistyped(part, f"{kind}: " if is_a_stream and kind else ""):
            # A chunk of completions has the type of a whole reply, which must have ended.
            if not (is_a_stream and value is None and place.endswith("finish_reason")):
                got = f"{place} is {'missing or null' if value is None else repr(value)[:80]}"
                raise Unmet("fields of the types that the official client declares", got)


@rule
def client_gets_what_was_sent(answer: Answer) -> None:
    """Of a stream on chat or messages. Its helper joins whatever a server repeats, IDs too."""
    seen, choices = as_the_client_sees(answer), answer.reply.choices or ()
    expected = "a stream that the official client puts together without loss"
    if "choices" in seen:
        messages = [each.get("message") or {} for each in seen["choices"]]
        texts = [each.get("content") or "" for each in messages]
        calls = [it for each in messages for it in each.get("tool_calls") or ()]
        names = [(each.get("function") or {}).get("name") for each in calls]
    else:
        blocks = seen.get("content") or ()
        texts = ["".join(each.get("text") or each.get("thinking") or "" for each in blocks)]
        calls = [each for each in blocks if each.get("type") == "tool_use"]
        names = [each.get("name") for each in calls]
    for text, choice in zip(texts, choices, strict=False):
        # The client of chat knows no field for reasoning.
        reasoning = choice.reasoning or "" if "choices" in seen else ""
        holds = sorted(reasoning + text) == sorted(choice.text)
        expect(holds, expected, f"it makes {text!r} of {choice.text!r}")
    sent = [name for each in choices for name, _ in each.calls]
    expect(names == sent, expected, f"it makes calls of {names}, and {sent} were sent")
    for call in calls:
        holds = f'"{call.get("id")}"' in (answer.reply.body or "")
        expect(holds, expected, f"it makes a call with the ID {call.get('id')}")


@rule
def client_gets_one_role(answer: Answer) -> None:
    """A program sends that message back in its next request."""
    for choice in as_the_client_sees(answer)["choices"]:
        role = (choice.get("message") or {}).get("role")
        expected = "a stream of which the official client makes an assistant's message"
        expect(role == "assistant", expected, f"one with the role {role!r:.60}")


@rule
def client_raises(answer: Answer) -> None:
    """Of a refusal. One with the status 200 is an error event, which the client must know."""
    if answer.reply.status != 200 or answer.reply.body is None:
        return
    try:
        _reading(answer)
    except Unmet as unmet:
        if unmet.got.startswith(("it raises APIError", "it raises APIStatusError")):
            return
    raise Unmet("an error event for which the official client raises", answer.reply.body[-200:])


@rule
def has_a_type_that_anthropic_lists(answer: Answer) -> None:
    """Of a refusal. Programs tell errors apart by it. One of another shape has its own rule."""
    document = parsed(answer.reply.body or "")
    if not isinstance(document, dict) or document.get("type") != "error":
        raise Unsupported("the error does not have the shape of Anthropic's")
    _require("anthropic")
    import anthropic

    error = document.get("error")
    kind = error.get("type") if isinstance(error, dict) else None
    holds = kind in get_args(anthropic.types.ErrorType)
    expect(holds, "an error of a type that Anthropic's API has", repr(kind))


def _require(package: str) -> None:
    try:
        _client_class(package)
    except ImportError:
        advice = "pip install 'pytest-vllm-guards[clients]'"
        raise Misfit(f"the package {package} judges this check: {advice}") from None


def _reading(answer: Answer) -> _Reading:
    request, reply = answer.request, answer.reply
    if not (isinstance(request, Request) and request.is_body and request.route in PACKAGES):
        raise Unsupported("no official client has this route")
    if reply.body is None or "body" in reply.abridged:
        raise Unsupported("the reply's body was not kept")
    package = PACKAGES[request.route]
    _require(package)
    is_a_stream = bool(request.params.get("stream"))
    is_base64 = request.params.get("encoding_format") == "base64"
    try:
        with warnings.catch_warnings():  # Such as that a route is deprecated.
            warnings.simplefilter("ignore")
            reading = _read(request.route, reply.body, is_a_stream, is_base64)
    except Exception as error:
        got = f"it raises {type(error).__name__}: {error}"[:200]
        raise Unmet(f"a reply that the {package} package can read", got) from None
    expect(reading.parts, f"a stream that the {package} package can read", "it sees no event")
    return reading


@functools.lru_cache(maxsize=4)
def _read(route: str, body: str, is_a_stream: bool, is_base64: bool) -> _Reading:
    client = _client(PACKAGES[route], body, is_a_stream)
    if route == "embeddings":
        # Left to itself, the client asks for base64 and decodes it.
        encoding = {} if is_base64 else {"encoding_format": "float"}
        whole = client.embeddings.create(model="m", input="", **encoding)
        return _Reading([whole], whole)
    resource, fields = _resource(client, route)
    if not is_a_stream:
        whole = resource.create(model="m", **fields)
        return _Reading([whole], whole)
    events = list(resource.create(model="m", stream=True, **fields))
    if route == "completions" or not events:
        return _Reading(events, None)
    with resource.stream(model="m", **fields) as helper:
        for _ in helper:
            pass
        if route == "messages":
            return _Reading(events, helper.get_final_message())
        # The helpers' own final results raise for a reply that its limit has cut short.
        if route == "chat":
            return _Reading(events, helper.current_completion_snapshot)
        if events[-1].type == "response.incomplete":
            return _Reading(events, events[-1].response)
        return _Reading(events, helper.get_final_response())


def _resource(client: Any, route: str) -> tuple[Any, dict[str, Any]]:
    """With the fields that the client will not send a request without."""
    if route == "completions":
        return client.completions, {"prompt": ""}
    if route == "chat":
        return client.chat.completions, {"messages": []}
    if route == "responses":
        return client.responses, {"input": ""}
    return client.messages, {"messages": [], "max_tokens": 1}


def _client(package: str, body: str, is_a_stream: bool) -> Any:
    import httpx2

    headers = {"content-type": "text/event-stream" if is_a_stream else "application/json"}
    content = body.encode(errors="replace")
    recording = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers=headers, content=content)
    )
    return _client_class(package)(
        api_key="none",
        base_url="http://recorded.invalid",
        max_retries=0,
        http_client=httpx2.Client(transport=recording, trust_env=False),
    )


def _client_class(package: str) -> Any:
    if package == "openai":
        import openai

        return openai.OpenAI
    import anthropic

    return anthropic.Anthropic


def _plain(model: Any) -> dict[str, Any]:
    expect(_is_a_model(model), "a JSON object", repr(model)[:80])
    return dict(model.to_dict(warnings=False))


def _is_a_model(value: Any) -> bool:
    return hasattr(type(value), "model_fields")


def _mistyped(model: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Where the client has made objects of a value, it has chosen their types too."""
    if not _is_a_model(model):
        yield path.rstrip(".") or "the reply", model
        return
    for name in sorted(_USED.intersection(type(model).model_fields)):
        value = getattr(model, name, None)
        inner = value if isinstance(value, list) else [value]
        if any(map(_is_a_model, inner)):
            for each in inner:
                yield from _mistyped(each, f"{path}{name}.")
        elif not _has_its_type(model, name):
            yield path + name, value


def _has_its_type(model: Any, name: str) -> bool:
    value = getattr(model, name, None)
    if value is None and name in _MAY_BE_LEFT_OUT:
        return True
    if name == "top_logprobs" and isinstance(value, list):
        value = [each for each in value if each is not None]  # An echo's first token has none.
    kind: Any = type(model)
    try:
        _validator(kind, name).validate_python(value, strict=True)
    except ValueError:
        return False
    return True


@functools.cache
def _validator(kind: Any, name: str) -> Any:
    import pydantic

    return pydantic.TypeAdapter(kind.model_fields[name].annotation)
