"""What a request demands of the model's output, as a pattern for the engine's grammar."""

from __future__ import annotations

import json
from typing import Any

import regex

from ..parameters import require
from .conversations import Conversation, Function

_STRING = r'"[^"\\\x00-\x1f]*"'
_SCALARS = {"string": _STRING, "boolean": "true|false", "null": "null", "integer": r"0|-?[1-9]\d*"}
_MEMBER = f"{_STRING}: ?(?:{'|'.join(_SCALARS.values())})"
_FLAT_OBJECT = rf"\{{(?:{_MEMBER}(?:, ?{_MEMBER})*)?\}}"
_THOUGHT = r"(?:<think>[^<]*</think>)?"
_WORDS = r"[^<]*"
_KEYWORDS = {"type", "enum", "properties", "required", "additionalProperties", "anyOf"}
_DEEPEST = 8


def pattern(conversation: Conversation) -> str | None:
    """None if the model is free."""
    demanded = _calls(conversation)
    if conversation.schema is not None and conversation.choice in ("auto", "none"):
        demanded = _fitting(conversation.schema)
    return demanded and f"{_THOUGHT}(?:{demanded})"


def _calls(conversation: Conversation) -> str | None:
    tools, choice = conversation.tools, conversation.choice
    is_free = choice == "auto" and conversation.parallel and not any(it.strict for it in tools)
    if is_free or not tools:
        return None
    if choice == "none":
        return _WORDS
    if isinstance(choice, Function):
        tools = [each for each in tools if each.name == choice.name]
    call = f"<tool_call>\n(?:{'|'.join(map(_call, tools))})\n</tool_call>"
    calls = f"(?:{call}\n?)+" if conversation.parallel else call
    return f"{_WORDS}(?:{calls})?" if choice == "auto" else calls


def _call(tool: Function) -> str:
    schema = (tool.parameters or tool.input_schema) if tool.strict else None
    return rf'\{{"name": "{tool.name}", "arguments": {_fitting(schema or {})}\}}'


def _fitting(schema: Any, depth: int = 0) -> str:
    """Of JSON Schema it knows a little, and refuses the rest. An empty one is an object."""
    is_known = isinstance(schema, dict) and _KEYWORDS.issuperset(schema) and depth < _DEEPEST
    require(is_known, "schema", f"may have only the keywords {sorted(_KEYWORDS)}")
    match schema:
        case {"enum": [_, *_] as values}:
            spelt = (json.dumps(each, ensure_ascii=False) for each in values)
            return f"(?:{'|'.join(map(regex.escape, spelt))})"
        case {"anyOf": [_, *_] as options}:
            return f"(?:{'|'.join(_fitting(each, depth + 1) for each in options)})"
        case {"properties": dict(properties)}:
            members = (
                f"{regex.escape(json.dumps(name))}: ?{_fitting(each, depth + 1)}"
                for name, each in properties.items()
            )
            return rf"\{{{', ?'.join(members)}\}}"
        case {"type": str(kind)} if kind in _SCALARS:
            return f"(?:{_SCALARS[kind]})"
    require(schema.get("type", "object") == "object", "schema", "has an unknown type")
    return _FLAT_OBJECT
