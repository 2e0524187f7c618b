"""What a request can demand of the output, in the words of each API, and the rules for that."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, Unmet, expect, rule
from pytest_vllm_guards.contract import Choice, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from .entries import Changes
from .said import calls_of, choices_of, content_of
from .voices import tool


def closed(**properties: Any) -> dict[str, Any]:
    """An object as strict schemas must have it."""
    rest = {"required": [*properties], "additionalProperties": False}
    return {"type": "object", "properties": properties, **rest}


# Each value has an end, so that a model with no weights comes to one.
_COLOUR, _FLAG = {"type": "string", "enum": ["red", "blue"]}, {"type": "boolean"}
TOOLS = {"f": closed(a=_COLOUR), "g": closed(b=_FLAG)}
F, G = ("f", {"a": "red"}), ("g", {"b": True})


def offering(route: str, choice: str, *, parallel: bool = True) -> Changes:
    """Both tools, strict. `choice` is "auto", "none", "required", "named" or "allowed": then g."""
    tools = [tool(route, *each, strict=True) for each in TOOLS.items()]
    if route == "messages":
        kind = {"required": "any", "named": "tool"}.get(choice, choice)
        chosen = {"type": kind, **({"name": "g"} if choice == "named" else {})}
        single = {} if parallel else {"disable_parallel_tool_use": True}
        return {"tools": tools, "tool_choice": chosen | single}
    is_chat = route == "chat"
    named = {"type": "function", **({"function": {"name": "g"}} if is_chat else {"name": "g"})}
    some = {"mode": "required", "tools": [named]}
    allowed = {"type": "allowed_tools", **({"allowed_tools": some} if is_chat else some)}
    given = {"named": named, "allowed": allowed}.get(choice, choice)
    return {"tools": tools, "tool_choice": given} | (
        {} if parallel else {"parallel_tool_calls": False}
    )


def formatted(route: str, schema: Any) -> Changes:
    """With no schema, any object."""
    if route == "messages":
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    named = {"name": "a", "schema": schema, "strict": True}
    wanted = {"type": "json_schema", **({"json_schema": named} if route == "chat" else named)}
    wanted = wanted if schema else {"type": "json_object"}
    return {"response_format": wanted} if route == "chat" else {"text": {"format": wanted}}


class Format(NamedTuple):
    schema: Any
    fitting: Any
    defiant: Any
    """What a model says that would rather not fit. A text is said as it is."""


def _of_one(schema: Any, fitting: Any, defiant: Any, **more: Any) -> Format:
    """A last property with few values ends the object."""
    whole = closed(a=schema, b=_FLAG) | more
    return Format(whole, {"a": fitting, "b": True}, {"a": defiant, "b": True})


_PLAIN = _of_one(_COLOUR, "red", "tan")
FORMATS = {
    "object": _PLAIN._replace(defiant=100),
    "any-object": Format(None, {"a": "b c", "n": 1}, "[}"),
    "enum": _PLAIN,
    "required": _PLAIN._replace(defiant={"a": "red"}),
    "closed": _PLAIN._replace(defiant={"a": "red", "b": True, "c": 1}),
    "nested": _of_one(closed(c=_FLAG), {"c": False}, {"c": 12345}),
    "escapes": _of_one({"type": "string", "enum": ['\u00e9"\\']}, '\u00e9"\\', "tan"),
    "any-of": _of_one({"anyOf": [_COLOUR, {"type": "null"}]}, None, True),
    "reference": _of_one({"$ref": "#/$defs/c"}, "red", "tan", **{"$defs": {"c": _COLOUR}}),
    "maximum": _of_one({"type": "integer", "minimum": 3, "maximum": 12}, 12, 13),
    "multiple": _of_one({"type": "integer", "multipleOf": 5, "minimum": 1, "maximum": 9}, 5, 7),
    "pattern": _of_one({"type": "string", "pattern": "^[a-c]{2}$"}, "ab", "xy"),
    "most-items": _of_one({"type": "array", "items": _FLAG, "maxItems": 1}, [True], [True, True]),
}


@rule
def calls_as_chosen(answer: Answer, allowed: Sequence[str], least: int) -> None:
    """The tools are strict, so the arguments fit too."""
    for choice in choices_of(answer):
        calls, is_cut = calls_of(answer, choice), _is_cut(answer, choice)
        whole = calls[:-1] if is_cut else calls
        got = f"the calls {calls}, and the text {content_of(choice)!r}"
        holds = all(name in allowed for name, _ in whole) and (is_cut or len(calls) >= least)
        expect(holds, f"a call of {' or '.join(allowed)}, as tool_choice demands", got)
        for name, arguments in whole:
            _validate(arguments, TOOLS[name], "arguments that fit their strict tool's schema")
        if is_cut and not any(name in allowed and not _flaw(it, TOOLS[name]) for name, it in calls):
            raise Unsupported("the output reached its limit before the end of a call")


@rule
def calls_nothing(answer: Answer) -> None:
    for choice in choices_of(answer):
        got = f"the calls {list(choice.calls)}, and the finish reason {choice.finish_reason!r}"
        holds = not choice.calls and choice.finish_reason != "tool_calls"
        expect(holds, "no call, as tool_choice demands", got)


@rule
def calls_once(answer: Answer) -> None:
    for choice in choices_of(answer):
        expect(len(choice.calls) <= 1, "one call at most", str(list(choice.calls)))
        if not choice.calls:
            raise Unsupported("the model made no call")


@rule
def fits_the_format(answer: Answer, schema: Any) -> None:
    for choice in choices_of(answer):
        expected, content = "an answer that fits the demanded format", content_of(choice)
        may_yet_fit = _is_cut(answer, choice) and content.startswith("{")
        if choice.finish_reason == "length" or may_yet_fit or choice.calls:
            raise Unsupported("the model did not come to the end of an answer")
        if choice.reasoning and not content:
            raise Unsupported("the model ended while it was still reasoning")
        try:
            value = json.loads(content)
        except ValueError:
            raise Unmet(expected, f"{content!r}, which is no JSON") from None
        _validate(value, schema or {"type": "object"}, expected)


def _is_cut(answer: Answer, choice: Choice) -> bool:
    """Also if the reply does not say so, which is another fault."""
    request = as_request(answer.request)
    most = request.params[ROUTES[request.route].length]
    return bool(choice.finish_reason == "length" or answer.length >= most)


def _validate(value: Any, schema: Any, expected: str) -> None:
    flaw = _flaw(value, schema)
    expect(not flaw, expected, f"{json.dumps(value)}: {flaw}")


def _flaw(value: Any, schema: Any) -> str:
    import jsonschema

    errors = jsonschema.Draft202012Validator(schema).iter_errors(value)
    return next((each.message for each in errors), "")
