"""Requests with a word in each of their parts, and the rules by which each part reaches the model.

In a body, `<name>` stands for the word of the part of that name.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Collection
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, Formula, Send, Words, expect, rule
from pytest_vllm_guards.contract import Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from .asked import CHAT, has_field
from .reply_pairs import prompt_count
from .subject import Subject
from .suite import Row, Rows, dotted

FILLER = " q z x j q z"
_PLACE = re.compile(r"<([a-z-]+)>")


def _turn(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {"role": role, **more, "content": content}


def _texts(*words: str, kind: str = "text") -> list[dict[str, str]]:
    return [{"type": kind, "text": each} for each in words]


_USER = _turn("user", "a")
_TURNS = [
    _turn("user", "<first-turn>"),
    _turn("assistant", "<answer>"),
    _turn("user", "<last-turn>"),
]
_TWO_USERS = [_turn("user", "<user-before-user>"), _turn("user", "<user-after-user>")]
_PARTS = ("<first-part>", "<middle-part>", "<last-part>")
_ANSWER_PARTS = ("<first-answer-part>", "<last-answer-part>")
_SYSTEM_PARTS = ("<first-system-part>", "<last-system-part>")
_RESULT_PARTS = ("<first-result-part>", "<last-result-part>")
_PREFILL = [_USER, _turn("assistant", "<prefill>")]
_SCHEMA = {"type": "object", "properties": {"x": {"type": "string", "description": "<parameter>"}}}
_ANY = {"type": "object", "properties": {}}
_FUNCTIONS = [
    {"name": "f", "description": "<description>", "parameters": _ANY},
    {"name": "g", "parameters": _SCHEMA},
]
_ONE, _TWO = "callnumb1", "callnumb2"  # Mistral's template wants nine letters or digits.
_TOOLS = [{"type": "function", **each} for each in _FUNCTIONS]
_PAGE = {"type": "text", "media_type": "text/plain", "data": "<document>"}
_SEARCH = {"call_id": _ONE, "execution": "client", "status": "completed"}
_THOUGHT = {"reasoning": "<reasoning>", "reasoning_content": "<reasoning>"}  # Servers differ.


def _chat_call(call: str, word: str) -> dict[str, Any]:
    function = {"name": "f", "arguments": json.dumps({"x": word})}
    return {"id": call, "type": "function", "function": function}


def _response_call(call: str, word: str) -> dict[str, Any]:
    return {"type": "function_call", "call_id": call, **_chat_call(call, word)["function"]}


def _response_result(call: str, output: Any) -> dict[str, Any]:
    return {"type": "function_call_output", "call_id": call, "output": output}


def _use(call: str, word: str) -> dict[str, Any]:
    return {"type": "tool_use", "id": call, "name": "f", "input": {"x": word}}


def _result(call: str, content: Any) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call, "content": content}


def _thinking(word: str) -> dict[str, Any]:
    return {"type": "thinking", "thinking": word, "signature": "a"}


def _output(*words: str) -> dict[str, Any]:
    parts = [{**each, "annotations": []} for each in _texts(*words, kind="output_text")]
    return _turn("assistant", parts, type="message", id="msg_1", status="completed")


def _reasoning(*words: str) -> dict[str, Any]:
    content = _texts(*words, kind="reasoning_text")
    return {"type": "reasoning", "id": "rs_1", "summary": [], "content": content}


_CHAT: dict[str, dict[str, Any]] = {
    "turns": {"messages": _TURNS},
    "two-users": {"messages": _TWO_USERS},
    "parts": {"messages": [_turn("user", _texts(*_PARTS))]},
    "answer": {"messages": [_USER, _turn("assistant", _texts(*_ANSWER_PARTS)), _USER]},
    "system": {"messages": [_turn("system", "<system>"), _USER]},
    "system-parts": {"messages": [_turn("system", _texts(*_SYSTEM_PARTS)), _USER]},
    "two-systems": {
        "messages": [_turn("system", "<first-system>"), _turn("system", "<second-system>"), _USER]
    },
    "late-system": {"messages": [_USER, _turn("system", "<late-system>"), _USER]},
    "developer": {"messages": [_turn("developer", "<developer>"), _USER]},
    "tools": {
        "tools": [{"type": "function", "function": each} for each in _FUNCTIONS],
        "messages": [_USER],
    },
    "call": {
        "messages": [
            _USER,
            _turn("assistant", None, tool_calls=[_chat_call(_ONE, "<arguments>")]),
            _turn("tool", "<result>", tool_call_id=_ONE),
        ]
    },
    "calls": {
        "messages": [
            _USER,
            {
                **_turn("assistant", "<text-before-calls>", **_THOUGHT),
                "tool_calls": [_chat_call(_ONE, "<first-call>"), _chat_call(_TWO, "<second-call>")],
            },
            _turn("tool", _texts(*_RESULT_PARTS), tool_call_id=_ONE),
            _turn("tool", "<second-result>", tool_call_id=_TWO),
        ]
    },
    "prefill": {
        "messages": _PREFILL,
        "continue_final_message": True,
        "add_generation_prompt": False,
    },
    "variable": {"chat_template_kwargs": {"note": "<template-variable>"}, "messages": [_USER]},
    "documents": {
        "documents": [{"text": "<first-document>"}, {"text": "<last-document>"}],
        "messages": [_USER],
    },
}
_RESPONSES: dict[str, dict[str, Any]] = {
    "text": {"input": "<input>"},
    "turns": {"input": _TURNS},
    "two-users": {"input": _TWO_USERS},
    "parts": {"input": [_turn("user", _texts(*_PARTS, kind="input_text"))]},
    "answer": {"input": [_USER, _output(*_ANSWER_PARTS), _USER]},
    "two-answers": {"input": [_USER, _output("<first-answer>"), _output("<second-answer>"), _USER]},
    "system": {"instructions": "<system>", "input": [_USER]},
    "system-parts": {"input": [_turn("system", _texts(*_SYSTEM_PARTS, kind="input_text")), _USER]},
    "two-systems": {
        "instructions": "<first-system>",
        "input": [_turn("system", "<second-system>"), _USER],
    },
    "developer": {"input": [_turn("developer", "<developer>"), _USER]},
    "variable": {"chat_template_kwargs": {"note": "<template-variable>"}, "input": [_USER]},
    "custom-tool": {
        "tools": [{"type": "custom", "name": "f", "description": "<custom-description>"}],
        "input": [
            _USER,
            {"type": "custom_tool_call", "call_id": _ONE, "name": "f", "input": "<custom-input>"},
            {"type": "custom_tool_call_output", "call_id": _ONE, "output": "<custom-result>"},
        ],
    },
    "namespace": {
        "tools": [{"type": "namespace", "name": "n", "description": "a", "tools": _TOOLS[:1]}],
        "input": [
            _USER,
            {**_response_call(_ONE, "<arguments>"), "namespace": "n"},
            _response_result(_ONE, "<result>"),
        ],
    },
    "tool-search": {
        "tools": [
            {
                "type": "tool_search",
                "execution": "client",
                "description": "<search>",
                "parameters": _ANY,
            }
        ],
        "input": [
            _USER,
            {**_SEARCH, "type": "tool_search_call", "arguments": {"x": "<search-arguments>"}},
            {
                **_SEARCH,
                "type": "tool_search_output",
                "tools": [{**_TOOLS[0], "description": "<found-tool>"}],
            },
        ],
    },
    "added-tools": {
        "input": [{"type": "additional_tools", "role": "developer", "tools": _TOOLS}, _USER]
    },
    "reasoning-parts": {
        "input": [
            _USER,
            _reasoning("<first-reasoning-part>", "<last-reasoning-part>"),
            _response_call(_ONE, "a"),
            _response_result(_ONE, "a"),
        ]
    },
    "tools": {"tools": _TOOLS, "input": [_USER]},
    "call": {
        "input": [_USER, _response_call(_ONE, "<arguments>"), _response_result(_ONE, "<result>")]
    },
    "calls": {
        "input": [
            _USER,
            _reasoning("<reasoning>"),
            _output("<text-before-calls>"),
            _response_call(_ONE, "<first-call>"),
            _response_call(_TWO, "<second-call>"),
            _response_result(_ONE, _texts(*_RESULT_PARTS, kind="input_text")),
            _response_result(_TWO, "<second-result>"),
        ]
    },
}
_MESSAGES: dict[str, dict[str, Any]] = {
    **{name: _CHAT[name] for name in ("turns", "two-users", "parts", "answer")},
    "system": {"system": "<system>", "messages": [_USER]},
    "late-system": _CHAT["late-system"],
    "variable": _CHAT["variable"],
    "document": {
        "messages": [
            _turn("user", [{"type": "document", "source": _PAGE}, *_texts("<text-after-document>")])
        ]
    },
    "thoughts": {
        "messages": [
            _USER,
            _turn(
                "assistant",
                [*map(_thinking, ("<first-thought>", "<last-thought>")), _use(_ONE, "a")],
            ),
            _turn("user", [{**_result(_ONE, "<error>"), "is_error": True}]),
        ]
    },
    "system-parts": {"system": _texts(*_SYSTEM_PARTS), "messages": [_USER]},
    "tools": {
        "tools": [
            {"name": "f", "description": "<description>", "input_schema": _ANY},
            {"name": "g", "input_schema": _SCHEMA},
        ],
        "messages": [_USER],
    },
    "call": {
        "messages": [
            _USER,
            _turn("assistant", [_use(_ONE, "<arguments>")]),
            _turn("user", [_result(_ONE, "<result>")]),
        ]
    },
    "calls": {
        "messages": [
            _USER,
            _turn(
                "assistant",
                [
                    _thinking("<reasoning>"),
                    *_texts("<text-before-calls>"),
                    _use(_ONE, "<first-call>"),
                    _use(_TWO, "<second-call>"),
                ],
            ),
            _turn(
                "user",
                [
                    _result(_ONE, _texts(*_RESULT_PARTS)),
                    _result(_TWO, "<second-result>"),
                    *_texts("<text-after-results>"),
                ],
            ),
        ]
    },
    "prefill": {"messages": _PREFILL},
}
BODIES: dict[str, dict[str, dict[str, Any]]] = {
    "completions": {"text": {"prompt": "<input>"}},
    "chat": _CHAT,
    "responses": _RESPONSES,
    "messages": _MESSAGES,
}
"""By route, and then by a name that the bodies which mean the same have in common."""
SHOWN_BY = {
    "completions": ("render_completions",),
    "chat": ("render_chat", "tokenize"),
    "responses": ("render_responses",),
    "messages": ("render_messages", "count_tokens"),
}
"""The routes that take the same body, and show or count its prompt."""
_EXTENSIONS = ("chat_template_kwargs", "continue_final_message")

NEVER_DROPPED = {
    "first-turn",
    "answer",
    "last-turn",
    "first-part",
    "middle-part",
    "last-part",
    "input",
}
"""No chat template leaves these out."""
OPTIONAL = {"first-document", "last-document"}
"""A server may lack their field, and has no way to say so."""
DROPPED_ALIKE = {"system", "description", "parameter", "arguments", "result"}
"""A template may leave these out, and then does so on each route. It may drop any other at will."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Worded(Row):
    """One of `BODIES`, and the part of it that a check is about."""

    on: str
    name: str
    part: str = ""

    @property
    def parts(self) -> list[str]:
        """In their order."""
        return list(dict.fromkeys(_PLACE.findall(json.dumps(BODIES[self.on][self.name]))))

    def send(self, *rules: Formula, longer: bool = False, to: str = "") -> Send:
        """As a control. With `longer` its part has the filler too. `to` is one of `SHOWN_BY`."""

        def word(place: re.Match[str]) -> str:
            is_long = longer and place[1] == self.part
            return word_of(self.parts.index(place[1])) + (FILLER if is_long else "")

        body = json.loads(_PLACE.sub(word, json.dumps(BODIES[self.on][self.name])))
        route = to or self.on
        probe = ROUTES[route].probe
        usual = {k: v for k, v in probe.items() if k == "temperature" or k.startswith("max_")}
        request = Request("", {**usual, **body}, "json", route=route)
        said = f"the {self.part or self.name} of a request".replace("-", " ")
        return Send(request, "control", rules, about={route: Words(said)})


def bodies(engine: Subject, routes: Collection[str] = tuple(BODIES)) -> Rows[Worded]:
    """Those whose fields the server is known to have."""
    for route in routes:
        for name, body in BODIES[route].items():
            if all(has_field(engine, route, each) for each in _EXTENSIONS if each in body):
                yield dotted(route, name), Worded(on=route, name=name, config=CHAT)


def word_of(place: int) -> str:
    """It is in no template, and in no other word."""
    return f"qx{'bcdfghjklm'[place]}z"


@rule
def is_not_left_out(answer: Answer, longer: Answer, shorter: Answer) -> None:
    """It comes before `reaches_the_model`, where the template may leave the part out."""
    if prompt_count(longer) <= prompt_count(shorter):
        raise Unsupported("the model's chat template may leave this part out")


@rule
def reaches_the_model(answer: Answer, shorter: Answer, is_exact: bool) -> None:
    """If `is_exact`, a letter is a token and the template writes each part once."""
    more = prompt_count(answer) - prompt_count(shorter)
    holds = len(FILLER.split()) <= more <= len(FILLER) if is_exact else more > 0
    got = f"{more} more prompt tokens when {FILLER!r} is added to it"
    expect(holds, "into the prompt, whole and once", got)


@rule
def continues_the_prefill(answer: Answer, without: Answer) -> None:
    """A turn that is closed takes more tokens than its own. A template may open it to reason."""
    more, own = prompt_count(answer) - prompt_count(without), len(word_of(0))
    got = f"{more} more prompt tokens for a prefill of {own}"
    expect(abs(more - own) <= 2, "a prompt that ends in the prefill", got)
