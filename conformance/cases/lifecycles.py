"""The order and the agreement of the events on `/v1/responses` and `/v1/messages`."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Unsupported

from .events import events_of, inner

_ADDED, _DONE = "response.output_item.added", "response.output_item.done"
_ITEM_OF = {
    "output_text": "message",
    "function_call_arguments": "function_call",
    "reasoning_text": "reasoning",
    "reasoning_summary_text": "reasoning",
}
"""By the middle of an event's type, the type of item that it writes to."""
_BLOCKS_OF = {
    "text_delta": ("text",),
    "thinking_delta": ("thinking",),
    "signature_delta": ("thinking",),
    "input_json_delta": ("tool_use", "server_tool_use"),
}


def final_response(answer: Answer) -> Any:
    return [each["response"] for each in events_of(answer) if each.get("response")][-1]


def written_in(item: Any) -> str:
    """The text, the reasoning, the arguments or the input of an output item."""
    parts = inner(item, "content") or inner(item, "summary") or ()
    called = inner(item, "arguments") or inner(item, "input")
    if called and not isinstance(called, str):  # Those of a search for tools.
        return json.dumps(called)
    return called or "".join(inner(each, "text") or "" for each in parts)


@rule
def numbers_its_events(answer: Answer) -> None:
    """The official client reads no number, so a server may have none at all."""
    numbers = [each.get("sequence_number") for each in events_of(answer)]
    if any(each is not None for each in numbers):
        rises = all(type(it) is int for it in numbers) and numbers == sorted(set(numbers))
        expect(rises, "sequence numbers that rise", f"{numbers}"[:160])


@rule
def adds_each_item_before_its_events(answer: Answer) -> None:
    events, expected = events_of(answer), "each output item added, then written, then done"
    first = events[0].get("type")
    expect(first == "response.created", "response.created as the first event", f"{first}")
    count, open_items = 0, set()
    for event in events:
        kind, index = event.get("type"), event.get("output_index")
        if kind == _ADDED:
            expect(index == count, expected, f"item {count} is added with output_index {index}")
            count += 1
            open_items.add(index)
        elif kind == _DONE or "item_id" in event or _subject(event) in _ITEM_OF:
            got = f"{kind} with output_index {index}, while the open items are {sorted(open_items)}"
            expect(index in open_items, expected, got)
            if kind == _DONE:
                open_items.remove(index)
        elif kind == "response.completed":
            expect(not open_items, expected, f"the items {sorted(open_items)} are never done")


@rule
def names_the_item_of_each_event(answer: Answer) -> None:
    for item, events in _items(answer):
        for event in events:
            own_id = inner(event, "item", "id") or event.get("item_id")
            own_type = inner(event, "item", "type") or _ITEM_OF.get(_subject(event))
            fits = own_id == inner(item, "id") and own_type in (None, inner(item, "type"))
            added = f"{inner(item, 'type')} {inner(item, 'id')}"
            got = f"{event.get('type')} names {own_id}, at the output_index of the {added}"
            expect(fits, "events whose item_id, output_index and type agree", got)


@rule
def adds_each_part_before_its_text(answer: Answer) -> None:
    """Of messages. Servers differ on whether reasoning has parts."""
    expected = "each content part added, then written, then done"
    for item, events in _items(answer):
        count, open_parts = 0, set()
        for event in events if inner(item, "type") == "message" else ():
            kind, index = event.get("type"), event.get("content_index")
            if kind == "response.content_part.added":
                got = f"part {count} is added with content_index {index}"
                expect(index == count, expected, got)
                count += 1
                open_parts.add(index)
            elif _subject(event) in ("output_text", "content_part"):
                got = f"{kind} with content_index {index}, while the open parts are {open_parts}"
                expect(index in open_parts, expected, got)
                if kind == "response.content_part.done":
                    open_parts.remove(index)


@rule
def is_done_with_what_it_wrote(answer: Answer) -> None:
    """Arguments may also come all at once, with no delta."""
    expected = "done events that hold what the deltas wrote"
    for item, events in _items(answer):
        deltas: dict[tuple[str, Any], str] = defaultdict(str)
        for event in events:
            kind, subject = str(event.get("type")), _subject(event)
            part = event.get("content_index", event.get("summary_index"))
            if kind.endswith(".delta"):
                deltas[subject, part] += event.get("delta") or ""
                continue
            if kind == _DONE:
                whole = written_in(event.get("item"))
                # Reasoning may be written twice: in full, and as a summary.
                full = [it for key, it in deltas.items() if "summary" not in key[0]]
                written = written_in(item) + "".join(full or deltas.values())
            elif kind == "response.content_part.done":
                whole = inner(event, "part", "text") or ""
                written = "".join(it for key, it in deltas.items() if key[1] == part)
            elif kind.endswith(".done") and subject in _ITEM_OF:
                whole = event.get("text") or event.get("arguments") or ""
                written = deltas.get((subject, part), "")
            else:
                continue
            if deltas or inner(item, "type") == "message":
                expect(whole == written, expected, f"{kind} has {whole!r} after {written!r}")


@rule
def ends_with_the_items_that_it_streamed(answer: Answer) -> None:
    def shown(items: list[Any]) -> list[tuple[Any, ...]]:
        return [(inner(it, "type"), inner(it, "name"), _meaning(it)) for it in items]

    streamed, final = (
        [each for each in shown(items) if each[1] or each[2]] for items in _both(answer)
    )
    got = f"{final} after {streamed}"
    expect(final == streamed, "a final response that holds the items that were streamed", got)


@rule
def keeps_the_ids_of_its_items(answer: Answer) -> None:
    """A program answers a call by the `call_id` that it saw first."""
    streamed, final = _both(answer)
    for name in ("call_id", "id"):
        for one, other in zip(streamed, final, strict=False):
            if inner(one, "type") == inner(other, "type"):
                got = f"{name} {inner(other, name)} after {inner(one, name)}"
                expect(inner(one, name) == inner(other, name), "items that keep their IDs", got)


@rule
def closes_as_its_status_says(answer: Answer) -> None:
    kind = [each.get("type") for each in events_of(answer) if each.get("response")][-1]
    status = inner(final_response(answer), "status")
    got = f"{kind} with the status {status}"
    expect(kind == f"response.{status}", "a closing event that fits the response's status", got)


@rule
def starts_each_block_before_its_deltas(answer: Answer) -> None:
    """Blocks may overlap: the official client finds each by its index."""
    events = [each for each in events_of(answer) if each.get("type") != "ping"]
    starts = [place for place, each in enumerate(events) if each.get("type") == "message_start"]
    expect(starts == [0], "one message_start, as the first event", f"it is at the places {starts}")
    expected = "each content block started, then written, then stopped"
    count, open_blocks, has_ended = 0, set(), False
    for event in events:
        kind, index = str(event.get("type")), event.get("index")
        if kind == "content_block_start":
            expect(index == count, expected, f"block {count} starts with the index {index}")
            expect(not has_ended, expected, f"block {index} starts after the stop reason")
            count += 1
            open_blocks.add(index)
        elif kind.startswith("content_block_"):
            got = f"{kind} with the index {index}, while the open blocks are {sorted(open_blocks)}"
            expect(index in open_blocks, expected, got)
            if kind == "content_block_stop":
                open_blocks.remove(index)
        has_ended |= bool(inner(event, "delta", "stop_reason"))
    expect(not open_blocks, expected, f"the blocks {sorted(open_blocks)} are never stopped")


@rule
def has_deltas_that_fit_their_block(answer: Answer) -> None:
    """The official client drops the others."""
    blocks = {}
    for event in events_of(answer):
        if event.get("type") == "content_block_start":
            blocks[event.get("index")] = inner(event, "content_block", "type")
        elif (delta := inner(event, "delta", "type")) in _BLOCKS_OF:
            block = blocks.get(event.get("index"))
            got = f"{delta} in a block of the type {block}"
            expect(block in _BLOCKS_OF[delta], "deltas that fit the type of their block", got)


@rule
def says_why_it_stopped(answer: Answer) -> None:
    """The official client keeps what the last `message_delta` says."""
    ends = [each for each in events_of(answer) if each.get("type") == "message_delta"]
    expected = "a message_delta with the stop reason and the usage"
    expect(ends, expected, "none")
    reason, sequence = (inner(ends[-1], "delta", it) for it in ("stop_reason", "stop_sequence"))
    holds = reason and type(inner(ends[-1], "usage", "output_tokens")) is int
    expect(holds, expected, json.dumps(ends[-1])[:160])
    got = f"the stop reason {reason} with the stop_sequence {sequence!r}"
    expect((reason == "stop_sequence") == bool(sequence), "the stop sequence that ended it", got)


def _subject(event: Any) -> str:
    """The middle of its type, as "output_text"."""
    return str(event.get("type")).removeprefix("response.").partition(".")[0]


def _items(answer: Answer) -> list[tuple[Any, list[Any]]]:
    """Each output item as it was added, with the later events at its index."""
    items: dict[Any, tuple[Any, list[Any]]] = {}
    for event in events_of(answer):
        if event.get("type") == _ADDED:
            if event.get("output_index") != len(items):
                raise Unsupported("the stream does not number its items")
            items[event.get("output_index")] = event.get("item"), []
        elif "output_index" in event and event["output_index"] in items:
            items[event["output_index"]][1].append(event)
    return list(items.values())


def _both(answer: Answer) -> tuple[list[Any], list[Any]]:
    """The items as they were streamed, and as the final response has them."""
    streamed = []
    for item, events in _items(answer):
        done = [each.get("item") for each in events if each.get("type") == _DONE]
        deltas = "".join(str(each.get("delta") or "") for each in events)
        streamed.append(done[-1] if done else {**item, "content": [{"text": deltas}]})
    return streamed, inner(final_response(answer), "output") or []


def _meaning(item: Any) -> Any:
    """A parser may trim the white space around a text, and write arguments anew."""
    text = written_in(item)
    try:
        return json.loads(text) if inner(item, "type") == "function_call" else text.strip()
    except ValueError:
        return text
