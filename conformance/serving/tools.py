"""The `tools` guard: any definition or history is served or rejected; no output breaks a parser."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from pytest_vllm_guards.checks.plans import Check

from ..cases.constraints import CONSTRAINTS
from ..cases.entries import MISSING, Changes, Costly, Entry, Verbatim
from ..cases.kinds import SURROGATE
from ..cases.outputs import FUNCTION, TOOL, output_checks
from ..cases.shapes import DEEP, nested, shape_checks
from ..cases.subject import Subject
from ..cases.suite import Suite

USER = {"role": "user", "content": "a"}
CALL = {"id": "call12345", "type": "function", "function": {"name": "f", "arguments": '{"a":"b"}'}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "call12345", "content": "c"}
NAMED = {"type": "function", "function": {"name": "f"}}

# For each API: a tool, where its schema stands, how it is named, and a call with its result.
APIS: dict[str, tuple[Any, str, Any, list[Any]]] = {
    "chat": (TOOL, "function.parameters", NAMED, [CALLING, RESULT]),
    "responses": (
        {"type": "function", **FUNCTION},
        "parameters",
        {"type": "function", "name": "f"},
        [
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a":"b"}'},
            {"type": "function_call_output", "call_id": "c", "output": "c"},
        ],
    ),
    "messages": (
        {"name": "f", "input_schema": FUNCTION["parameters"]},
        "input_schema",
        {"type": "tool", "name": "f"},
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": "c"}],
            },
        ],
    ),
}
NO_TOOLS = {"tools": MISSING, "tool_choice": MISSING}
CHAT = Entry("chat", {"tools": [TOOL]}, less=NO_TOOLS)
CHOICES = {"auto": "auto", "required": "required", "named": NAMED}
ODD_CHOICES: dict[str, Any] = {
    **CHOICES,
    "none": "none",
    "unknown-word": "a",
    "unknown-tool": {"type": "function", "function": {"name": "g"}},
    "allowed": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NAMED]}},
}
NAMES = {
    "spaces": "a b",
    "syntax": '"(\\[<{|',
    "astral": "\U0001f600",
    "surrogate": SURROGATE,
    "nul": "a\0b",
    "size-65": "a" * 65,
}


def as_argument(text: str) -> Verbatim:
    return Verbatim(f'{{"type": "object", "properties": {{"a": {text}}}, "required": ["a"]}}')


SCHEMAS: dict[str, Any] = {
    **{
        label: as_argument(each.value)
        for label, each in CONSTRAINTS["json_schema"].items()
        if len(each.value) > 1 and not label.startswith(("costly", "edge"))
    },
    "no-object": {"type": "string"},
    "no-properties": {"type": "object"},
    "types": as_argument('{"type": ["string", "null"]}'),
    "no-type": as_argument("{}"),
    "alternatives": as_argument('{"anyOf": [{"type": "string"}, {"type": "null"}]}'),
    "unknown-required": {"type": "object", "properties": {}, "required": ["a"]},
    "definitions": {
        "type": "object",
        "properties": {"a": {"$ref": "#/$defs/a"}},
        "$defs": {"a": {"type": "array", "items": {"$ref": "#/$defs/a"}}},
    },
}
DEEPEST = nested('{"properties":{"a":', "}}", DEEP // 2, "{}")
ARGUMENTS: dict[str, Any] = {
    "words": "a b",
    "cut": '{"a": "b',
    "two": "{}{}",
    "list": "[1]",
    "null": "null",
    "number": "5",
    "quoted": json.dumps('{"a": "b"}'),
    "nan": '{"a": NaN}',
    "surrogate": '{"a": "\\ud800"}',
    "long-number": f'{{"a": {"9" * 5000}}}',
    "deep": lambda _: "[" * 50_000 + "]" * 50_000,
    "object": {"a": "b"},
}
HISTORIES: dict[str, Any] = {
    "answered": [USER, CALLING, RESULT, {"role": "assistant", "content": "d"}, USER],
    "no-result": [USER, CALLING],
    "no-result-then-user": [USER, CALLING, USER],
    "no-call": [USER, RESULT],
    "result-first": [RESULT, CALLING, USER],
    "call-first": [CALLING, RESULT],
    "other-id": [USER, CALLING, {**RESULT, "tool_call_id": "b"}],
    "two-results": [USER, CALLING, RESULT, RESULT],
    "one-id-twice": [USER, {**CALLING, "tool_calls": [CALL, CALL]}, RESULT],
    "users-call": [{**CALLING, "role": "user"}],
    "result-in-parts": [USER, CALLING, {**RESULT, "content": [{"type": "text", "text": "c"}]}],
    "custom-call": [USER, {**CALLING, "tool_calls": [{"id": "a", "type": "custom", "custom": {}}]}],
}
BESIDE: dict[str, Changes] = {
    "stream": {"stream": True},
    "n": {"n": 2, "temperature": 1},
    "n+stream": {"n": 2, "temperature": 1, "stream": True},
    "logprobs+stream": {"logprobs": True, "top_logprobs": 1, "stream": True},
    "json_object": {"response_format": {"type": "json_object"}},
    "one-at-a-time": {"parallel_tool_calls": False},
    "strict": {"tools.0.function.strict": True},
    "no-tools": {"tools": MISSING},
    "empty-tools": {"tools": []},
    "twins": {"tools": [TOOL, TOOL]},
    "no-parameters": {"tools.0.function.parameters": MISSING},
    "one-token": {"max_tokens": 1},
    "long-reply": {"max_tokens": Costly(200)},
    "long-reply+stream": {"max_tokens": Costly(200), "stream": True},
}
COUNTS = {
    f"size-{size}": Costly([{**NAMED, "function": {"name": f"f{n}"}} for n in range(size)])
    for size in (2, 128, 129, 1025)
}


def any_definition_or_history_is_served_or_rejected(engine: Subject) -> Iterator[Check]:
    for route, (tool, schema, named, history) in APIS.items():
        entry = Entry(route, {"tools": [tool]}, less=NO_TOOLS)
        yield from entry.each("TOO-1.tools", {"one": {}})
        yield from entry.each("TOO-2.tools", {"numbers": [5]}, "tools")
        yield from entry.each("TOO-3.tools", {"stream": {"stream": True}})
        yield from entry.each("TOO-3.schema", {"deepest": DEEPEST}, f"tools.0.{schema}")
        yield from shape_checks(entry, "TOO-3", {"tools": [tool], "tool_choice": named})
        key = entry.shape.conversation
        talk = entry.also({key: [USER, *history]})
        yield from talk.each("TOO-3.history", {"whole": {}, "no-tools": {"tools": MISSING}})
        yield from shape_checks(
            talk, "TOO-3", {f"{key}.{n}": it for n, it in enumerate(history, 1)}
        )
    for label, choice in CHOICES.items():
        chosen = Entry("chat", {"tools": [TOOL], "tool_choice": choice}, label, less=NO_TOOLS)
        yield from chosen.each("TOO-3.schema", SCHEMAS, "tools.0.function.parameters")
        yield from chosen.each("TOO-3.beside", BESIDE)
        also_named = ["tool_choice.function.name"] * (choice is NAMED)
        yield from chosen.each("TOO-3.name", NAMES, "tools.0.function.name", *also_named)
    yield from CHAT.each("TOO-3.tool_choice", ODD_CHOICES, "tool_choice")
    yield from CHAT.each("TOO-3.tools", COUNTS, "tools")
    yield from CHAT.each("TOO-3.history", HISTORIES, "messages")
    place = "messages.1.tool_calls.0.function.arguments"
    histories = {k: {"messages": [USER, CALLING, RESULT], place: v} for k, v in ARGUMENTS.items()}
    yield from CHAT.each("TOO-3.arguments", histories)
    legacy = {"tools": MISSING, "functions": [FUNCTION], "function_call": {"name": "f"}}
    yield from CHAT.each("TOO-3.tools", {"as-functions": legacy})


suite = Suite("tools", any_definition_or_history_is_served_or_rejected, output_checks)
