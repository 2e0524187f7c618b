"""The tools of responses that are no plain functions, and the item that a call of each becomes.

An engine shows each to the model as a function, in a way of its own. So a case counts only if the
prompt is seen to offer the function that the model is to call.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.scenario import Answer, expect, rule

from .agreement import document_of
from .events import events_of
from .lifecycles import final_response


class Kind(NamedTuple):
    body: Mapping[str, Any]
    name: str
    arguments: Mapping[str, Any]
    item: Mapping[str, Any]
    layout: Mapping[str, Any] = {}
    """For `json.dumps` of the model's call."""

    @property
    def says(self) -> str:
        """In the syntax of the kit's own chat template."""
        call = json.dumps({"name": self.name, "arguments": self.arguments}, **self.layout)
        return f"<think>a</think><tool_call>\n{call}\n</tool_call>"

    @property
    def offer(self) -> list[str]:
        return [f'"{each}"' for each in (self.name, *self.arguments)]


def _in_a_namespace(*tools: Any, name: str = "n") -> dict[str, Any]:
    return {"type": "namespace", "name": name, "description": "a", "tools": list(tools)}


def _adding(*tools: Any) -> dict[str, Any]:
    return {"type": "additional_tools", "role": "developer", "tools": list(tools)}


def _called(**more: Any) -> dict[str, Any]:
    return {"type": "function_call", "name": "f", "namespace": None, "arguments": _ONE, **more}


_ONE, _USER = {"x": 1}, {"role": "user", "content": "a"}
_SCHEMA = {"type": "object", "properties": {"x": {"type": "integer"}}}
_F = {"type": "function", "name": "f", "parameters": _SCHEMA, "strict": False}
_G, _CUSTOM = {**_F, "name": "g"}, {"type": "custom", "name": "f"}
_TEXT = {"input": 'say "é"\n\\ 🦀 '}
_FREE = {"type": "custom_tool_call", "name": "f", **_TEXT}
_SEARCH = {"type": "tool_search", "execution": "client", "parameters": _SCHEMA}
_SEARCHED = {"type": "tool_search_call", "execution": "client", "arguments": _ONE}
_FOUND = {"type": "tool_search_output", "execution": "client", "call_id": "c"}
PLAIN = Kind({"tools": [_F]}, "f", _ONE, _called())
KINDS = {
    "custom": Kind({"tools": [_CUSTOM]}, "f", _TEXT, _FREE),
    "custom-compact": Kind({"tools": [_CUSTOM]}, "f", _TEXT, _FREE, {"separators": (",", ":")}),
    "namespace": Kind({"tools": [_F, _in_a_namespace(_F)]}, "n__f", _ONE, _called(namespace="n")),
    "beside-a-namespace": Kind({"tools": [_in_a_namespace(_F), _F]}, "f", _ONE, _called()),
    "custom-in-a-namespace": Kind(
        {"tools": [_in_a_namespace(_CUSTOM)]}, "n__f", _TEXT, {**_FREE, "namespace": "n"}
    ),
    "added": Kind({"tools": [_G], "input": [_adding(_F), _USER]}, "f", _ONE, _called()),
    "added-to-a-namespace": Kind(
        {"tools": [_in_a_namespace(_G)], "input": [_adding(_in_a_namespace(_F)), _USER]},
        "n__f",
        _ONE,
        _called(namespace="n"),
    ),
    "search": Kind({"tools": [_SEARCH]}, "tool_search", _ONE, _SEARCHED),
    "found-by-a-search": Kind(
        {
            "tools": [_SEARCH],
            "input": [
                _USER,
                {**_SEARCHED, "call_id": "c"},
                {**_FOUND, "tools": [_in_a_namespace(_F)]},
            ],
        },
        "n__f",
        _ONE,
        _called(namespace="n"),
    ),
}


def _compare(items: Sequence[Any], wanted: Mapping[str, Any], expected: str) -> None:
    got = []
    for item in (each for each in items if str(each.get("type")).endswith("_call")):
        got.append({name: item.get(name) for name in wanted})
        if item["type"] == "function_call":
            got[-1]["arguments"] = _value_of(item.get("arguments"))
    expect(got == [wanted], expected, f"{got}, and not {[wanted]}")


def _value_of(arguments: Any) -> Any:
    try:
        return json.loads(arguments)
    except (TypeError, ValueError):
        return arguments


@rule
def has_the_item(answer: Answer, wanted: Mapping[str, Any]) -> None:
    expected = "the model's call as an item of its tool's kind"
    if answer.reply.events is None:
        return _compare(document_of(answer)["output"], wanted, expected)
    events = events_of(answer)
    done = [each["item"] for each in events if each.get("type") == "response.output_item.done"]
    _compare(done, wanted, expected)
    _compare(final_response(answer)["output"], wanted, expected)
    kind = "response.custom_tool_call_input.delta"
    if deltas := "".join(each["delta"] for each in events if each.get("type") == kind):
        expect(deltas == wanted.get("input"), "deltas that make up the tool's input", repr(deltas))
