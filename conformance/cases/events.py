"""What holds of a stream on any route: its framing, its end, and the chunks of its choices."""

from __future__ import annotations

import functools
import json
import re
from collections import defaultdict
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

DONE = "[DONE]"


def request_of(answer: Answer) -> Request:
    assert isinstance(answer.request, Request)
    return answer.request


def body_of(answer: Answer) -> str:
    if answer.reply.body is None or {"body", "events"} & {*answer.reply.abridged}:
        raise Unsupported("the reply's body was not kept")
    return answer.reply.body


def is_streamed(answer: Answer) -> bool:
    return request_of(answer).stream or request_of(answer).params.get("stream") is True


def events_of(answer: Answer) -> list[Any]:
    """They are shared among the rules, so none may change them."""
    if not is_streamed(answer):
        raise Unsupported("the request is no stream")
    body = body_of(answer)
    expect(answer.reply.events, "a stream of events", repr(body[:80]))
    return _parsed(*answer.reply.events or ())


@functools.lru_cache(maxsize=2)
def _parsed(*events: str) -> list[Any]:
    return [json.loads(each) for each in events if each.strip() not in ("", DONE)]


def inner(holder: Any, *keys: str) -> Any:
    """The value under these keys, or None where a reply has anything else on the way."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder


def pieces_by_choice(chunks: list[Any]) -> dict[Any, list[Any]]:
    """In the order in which the choices first appear."""
    pieces = defaultdict(list)
    for chunk in chunks:
        for choice in chunk.get("choices") or ():
            pieces[choice.get("index")].append(choice)
    return pieces


@rule
def is_an_event_stream(answer: Answer) -> None:
    events_of(answer)
    media_type = answer.reply.media_type
    expect(media_type in (None, "text/event-stream"), "the type text/event-stream", f"{media_type}")
    rest = _blocks(answer)[-1]
    got = f"the stream ends with {rest[-80:]!r}"
    expect(not re.search("(?m)^data:", rest), "a blank line after each event", got)


@rule
def names_its_events(answer: Answer) -> None:
    """Only Anthropic's client needs the names. Where there are none, others go by the type."""
    events_of(answer)
    for block in _blocks(answer):
        data = "\n".join(re.findall("(?m)^data: ?(.*)$", block))
        if data.strip() not in ("", DONE):
            kind, names = json.loads(data).get("type"), re.findall("(?m)^event: ?(.*)$", block)
            if kind and (names or request_of(answer).route == "messages"):
                got = f"{kind} under the name {names[-1]!r}" if names else f"{kind} with no name"
                expect(names[-1:] == [kind], "events that are named after their type", got)


@rule
def closes_once(answer: Answer) -> None:
    request, events = request_of(answer), events_of(answer)
    closing = ROUTES[request.route].last_events if request.is_body else ()
    if closing:
        kinds = [each.get("type") for each in events if each.get("type") != "ping"]
    else:
        closing, kinds = (DONE,), [it.strip() for it in answer.reply.events or () if it.strip()]
    count = sum(each in closing for each in kinds)
    got = f"{count} of them, and at the end {str(kinds[-1])[:80]}"
    expect(count == 1 and kinds[-1] in closing, f"one {' or '.join(closing)}, as the end", got)


@rule
def is_one_reply(answer: Answer) -> None:
    """Only chat promises one ID for several choices."""
    events = events_of(answer)
    has_one_id = request_of(answer).route == "chat" or len(pieces_by_choice(events)) <= 1
    for name in ("id", "model") if has_one_id else ("model",):
        holders = (each.get("response") or each.get("message") or each for each in events)
        values = list(dict.fromkeys(str(inner(it, name)) for it in holders if inner(it, name)))
        expect(len(values) <= 1, "one ID and one model throughout the stream", f"{values[:2]}")


@rule
def has_each_choice(answer: Answer, count: int) -> None:
    indices = list(pieces_by_choice(events_of(answer)))
    got = f"the indices {indices}, where {count} choices were asked for"
    expect({*indices} == {*range(count)}, "chunks for each choice", got)


@rule
def opens_its_choices_in_order(answer: Answer) -> None:
    """OpenAI's helper needs that, and the API does not promise it."""
    indices = list(pieces_by_choice(events_of(answer)))
    if indices != sorted(indices, key=str):
        raise Unsupported("the official client cannot read choices that begin out of order")


@rule
def finishes_each_choice_once(answer: Answer) -> None:
    for index, pieces in pieces_by_choice(events_of(answer)).items():
        ends = [place for place, each in enumerate(pieces) if each.get("finish_reason")]
        got = f"choice {index} has {[pieces[each]['finish_reason'] for each in ends]}"
        expect(len(ends) == 1, "one finish reason for each choice", got)
        for piece in pieces[ends[0] + 1 :]:
            got = json.dumps(piece)[:120]
            expect(not _has_output(piece), "no output after a finish reason", got)


@rule
def opens_with_the_role(answer: Answer) -> None:
    for index, pieces in pieces_by_choice(events_of(answer)).items():
        roles = [inner(each, "delta", "role") for each in pieces]
        holds = {*filter(None, roles)} == {"assistant"}
        expect(holds, "the role assistant in each choice", f"choice {index} has {set(roles)}")
        is_late = any(map(_has_output, pieces[: roles.index("assistant")]))
        expect(not is_late, "the role before any output", f"choice {index} has it later")


@rule
def takes_no_text_back(answer: Answer) -> None:
    """Where each event has all text so far, a client shows what is new in it."""
    texts = defaultdict(list)
    for event in events_of(answer):
        if isinstance(event.get("text"), str):
            texts[event.get("index")].append(event["text"])
    for *earlier, last in texts.values():
        for text in earlier:
            got = f"{text!r}, and at the end {last!r}"
            expect(last.startswith(text), "events that only add to the text", got)


@rule
def introduces_each_call(answer: Answer) -> None:
    """A client joins the pieces that have one index, and answers the call by its ID."""
    for pieces in pieces_by_choice(events_of(answer)).values():
        calls = defaultdict(list)
        for piece in pieces:
            for call in inner(piece, "delta", "tool_calls") or ():
                calls[call.get("index")].append(call)
        expected = "tool calls numbered from 0, each with one ID of its own and a name"
        expect([*calls] == [*range(len(calls))], expected, f"the indices {[*calls]}")
        ids = [sorted({it["id"] for it in call if it.get("id")}) for call in calls.values()]
        are_distinct = len({*map(str, ids)}) == len(ids)
        expect(are_distinct and all(len(it) == 1 for it in ids), expected, f"the IDs {ids}")
        for index, call in calls.items():
            has_a_name = any(inner(each, "function", "name") for each in call)
            expect(has_a_name, expected, f"call {index} has no name")


@rule
def ends_with_its_usage(answer: Answer) -> None:
    """Servers differ on whether that chunk is one of its own."""
    chunks = events_of(answer)
    counted = [place for place, each in enumerate(chunks) if each.get("usage")]
    expected = "the usage at the end of the stream, as include_usage asks"
    expect(counted, expected, "no chunk has any")
    later = [each for each in chunks[counted[-1] + 1 :] if each.get("choices")]
    expect(not later, expected, f"{len(later)} chunks with choices come after it")


@rule
def has_no_usage_chunk(answer: Answer) -> None:
    """A client that has not asked for one reads `choices[0]` of every chunk."""
    bare = [it for it in events_of(answer) if it.get("usage") and not it.get("choices")]
    expect(not bare, "no usage chunk unless include_usage asks for it", f"{bare}"[:160])


@rule
def counts_as_it_goes(answer: Answer) -> None:
    """A chunk's usage may be that of its own choice, or that of all choices."""
    chunks = events_of(answer)
    counts, ids = defaultdict[Any, list[int]](list), defaultdict[Any, list[int]](list)
    expected = "a running usage that rises to the final one"
    for chunk in (each for each in chunks if _is_counted(each) and each.get("choices")):
        usage, choice = chunk["usage"], chunk["choices"][0]
        so_far, index = usage.get("completion_tokens") or 0, choice.get("index")
        total = (usage.get("prompt_tokens") or 0) + so_far
        expect(usage.get("total_tokens") == total, expected, f"{usage}")
        counts[index].append(so_far)
        ids[index] += choice.get("token_ids") or ()
        expect(so_far >= len(ids[index]), expected, f"{so_far} after {len(ids[index])} token IDs")
    if all(len(each) < 2 for each in counts.values()):
        raise Unsupported("the engine does not offer a running usage")
    for each in counts.values():
        expect(each == sorted(each), expected, f"completion_tokens goes {each}")
    final = inner(answer.reply.usage, "completion_tokens")
    lasts = [each[-1] for each in counts.values()]
    is_counted = all(_is_counted(it) for it in chunks if it.get("choices") and _finishes(it))
    got = f"completion_tokens rises to {lasts}, and then is {final}"
    expect(final in (sum(lasts), max(lasts)) if is_counted else final >= max(lasts), expected, got)


def _has_output(piece: Any) -> bool:
    said = [value for name, value in (piece.get("delta") or {}).items() if name != "role"]
    return any([piece.get("text"), piece.get("token_ids"), *said])


def _is_counted(chunk: Any) -> bool:
    """Some servers write zeros where they have not counted."""
    return any(inner(chunk, "usage", each) for each in ("prompt_tokens", "completion_tokens"))


def _finishes(chunk: Any) -> bool:
    return any(each.get("finish_reason") for each in chunk["choices"])


def _blocks(answer: Answer) -> list[str]:
    """What blank lines set apart. The last is what no blank line has ended."""
    return re.sub("\r\n?", "\n", body_of(answer)).split("\n\n")
