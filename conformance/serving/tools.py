"""The `tools` guard: any definition or history is served or rejected; no output breaks a parser."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Capability

from ..cases import outputs
from ..cases.bodies import WHOLE_BODIES, on_its_route
from ..cases.constraints import CONSTRAINTS
from ..cases.entries import MISSING, Changes, Costly, Entry, Variation, Verbatim
from ..cases.kinds import SURROGATE
from ..cases.outputs import FUNCTION, STREAMED, TOOL
from ..cases.retries import NEW_WORD, Retry, after_a_refusal, retries
from ..cases.shapes import DEEP, nested, reshaped
from ..cases.subject import Subject
from ..cases.suite import Rows, Suite, dotted

suite = Suite("tools")

ID = "call12345"  # Mistral's template takes only nine letters and digits.
USER = {"role": "user", "content": "a"}
CALL = {"id": ID, "type": "function", "function": {"name": "f", "arguments": '{"a":"b"}'}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": ID, "content": "c"}
NAMED = {"type": "function", "function": {"name": "f"}}

# For each API: a tool, where its schema stands, how it is named, and a call with its result.
APIS: dict[str, tuple[Any, str, Any, list[Any]]] = {
    "chat": (TOOL, "function.parameters", NAMED, [CALLING, RESULT]),
    "responses": (
        {"type": "function", **FUNCTION},
        "parameters",
        {"type": "function", "name": "f"},
        [
            {"type": "function_call", "call_id": ID, "name": "f", "arguments": '{"a":"b"}'},
            {"type": "function_call_output", "call_id": ID, "output": "c"},
        ],
    ),
    "messages": (
        {"name": "f", "input_schema": FUNCTION["parameters"]},
        "input_schema",
        {"type": "tool", "name": "f"},
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": ID, "name": "f", "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": ID, "content": "c"}],
            },
        ],
    ),
}
NO_TOOLS = {"tools": MISSING, "tool_choice": MISSING}
ENTRIES = {
    route: Entry(route, {"tools": [it[0]]}, less=NO_TOOLS, room=100) for route, it in APIS.items()
}
CHAT = ENTRIES["chat"]
PARAMETERS = "tools.0.function.parameters"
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
_ORDINARY: Any = FUNCTION["parameters"]
# A keyword that holds what it cannot. An engine may read these itself, before any grammar does.
MISSHAPEN: dict[str, Any] = {
    f"{keyword.strip('$')}-{label}": {**_ORDINARY, keyword: value}
    for keyword in ("$defs", "properties", "required")
    for label, value in {"null": None, "number": 5, "list": [5], "of-numbers": {"a": 5}}.items()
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
    "stream": STREAMED,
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


# Real templates refuse other schemas, and several calls at once. A choice that forces a call is a
# feature of its own.
EVERYDAY_SCHEMAS = ("ordinary", "object", "array")
EVERYDAY_HISTORIES = ("answered", "result-in-parts")


def choosing(label: str) -> Entry:
    legal = {"tools": [TOOL], "tool_choice": CHOICES[label]}
    return Entry("chat", legal, label, less=NO_TOOLS, room=100)


def everyday_tools(engine: Subject) -> Rows[Variation]:
    for route, entry in ENTRIES.items():
        yield from entry.each("tools", {"one": {}})
        auto = {"type": "auto"} if route == "messages" else "auto"
        yield from entry.each("tool_choice", {"auto": auto}, "tool_choice")
        history = {entry.shape.conversation: [USER, *APIS[route][3]]}
        stream = STREAMED if entry is CHAT else {"stream": True}
        yield from entry.each("history", {"result+stream": {**history, **stream}})


def no_tools(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES.values():
        yield from entry.each("tools", {"numbers": [5]}, "tools")


def any_tools(engine: Subject) -> Rows[Variation]:
    for route, (tool, schema, named, history) in APIS.items():
        entry, key = ENTRIES[route], ENTRIES[route].shape.conversation
        yield from entry.each("tools", {"stream": {"stream": True}}, everyday=["stream"])
        yield from entry.each("schema", {"deepest": DEEPEST}, f"tools.0.{schema}")
        yield from reshaped(entry, {"tools": [tool], "tool_choice": named})
        yield from entry.each("history", {"whole": [USER, *history]}, key, everyday=["whole"])
        talk = entry.also({key: [USER, *history]})
        yield from talk.each("history", {"no-tools": {"tools": MISSING}})
        yield from reshaped(talk, {f"{key}.{n}": it for n, it in enumerate(history, 1)})
    for label, choice in CHOICES.items():
        chosen = choosing(label)
        yield from chosen.each("schema", SCHEMAS, PARAMETERS, everyday=EVERYDAY_SCHEMAS)
        yield from chosen.each("beside", BESIDE, everyday=["stream"])
        also_named = ["tool_choice.function.name"] if choice is NAMED else []
        yield from chosen.each("name", NAMES, "tools.0.function.name", *also_named)
    yield from CHAT.each("tool_choice", ODD_CHOICES, "tool_choice", everyday=["auto", "none"])
    yield from CHAT.each("tools", COUNTS, "tools", everyday=["size-2"])
    yield from CHAT.each("history", HISTORIES, "messages", everyday=EVERYDAY_HISTORIES)
    place = "messages.1.tool_calls.0.function.arguments"
    histories = {k: {"messages": [USER, CALLING, RESULT], place: v} for k, v in ARGUMENTS.items()}
    yield from CHAT.each("arguments", histories)
    legacy = {"tools": MISSING, "functions": [FUNCTION], "function_call": {"name": "f"}}
    yield from CHAT.each("tools", {"as-functions": legacy})


def misshapen_schemas(engine: Subject) -> Rows[Variation]:
    """Each parser of calls makes its own constraint of the tools."""
    for parser in ("", *(it for it in engine.described.parsers if it.startswith("call."))):
        for chosen in map(choosing, ["required"] if parser else ["auto", "required"]):
            config = dataclasses.replace(chosen.config, parser=parser)
            for name, case in chosen.each("schema", MISSHAPEN, PARAMETERS):
                yield dotted(parser, name), dataclasses.replace(case, config=config)


@suite.check("TOO-1", cases=everyday_tools, needs=WHOLE_BODIES)
@suite.check("TOO-2", cases=no_tools, needs=WHOLE_BODIES)
@suite.check("TOO-3", cases=any_tools, needs=WHOLE_BODIES)
@suite.check("TOO-3", cases=misshapen_schemas, needs=WHOLE_BODIES)
def a_tool_is_served_or_rejected_by_its_class(engine: Subject, case: Variation) -> Plan:
    return on_its_route(engine, case)


def mended_tools(engine: Subject) -> Rows[Retry]:
    schema = {"type": "object", "properties": {NEW_WORD: {"type": "string"}}}
    for route, (_, place, named, _) in APIS.items():
        yield from retries(
            ENTRIES[route], "tool", {f"tools.0.{place}": schema, "tool_choice": named}
        )


@suite.check("TOO-3", cases=mended_tools, needs=WHOLE_BODIES)
def a_refusal_does_not_spoil_its_tool(engine: Subject, case: Retry) -> Plan:
    return after_a_refusal(engine, case)


@suite.check("TOO-4", cases=outputs.sayings, needs=[*WHOLE_BODIES, Capability.SAYS])
def no_output_breaks_a_parser(engine: Subject, case: outputs.Saying) -> Scenario:
    if case.label == outputs.EACH_SYNTAX:
        return outputs.takes_each_syntax(engine, case.parser, case.part)
    return outputs.is_parsed(engine, case.parser, case.part, case.label)
