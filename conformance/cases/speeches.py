"""What a model may have to say: calls, words and reasoning, before they are put in any syntax."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from pytest_vllm_guards.contract.syntaxes import Calls, type_of

OWN_END = "$end"
"""In an argument: the marker that ends a call. As `cut_after`: the whole first call."""
OWN_START = "$start"
"""In words: the first half of what begins a call, or reasoning."""


@dataclasses.dataclass(frozen=True)
class Speech:
    """In this order: the thought, the words, the calls, and what comes after."""

    calls: Calls = ()
    words: str = ""
    after: str = ""
    thought: str = ""
    layout: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """For `json.dumps`."""
    schema: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Of each tool, in place of the one that its arguments suggest."""
    beside: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """More fields of a chat request."""
    cut_after: str = ""
    """The limit of tokens ends the output after this text."""
    opened: bool = False
    """The prompt ends with the marker that opens reasoning."""
    topic: str = ""
    """If given, parsers share the code that decides it, so their faults with it are one."""

    @property
    def tools(self) -> dict[str, Any]:
        """The schema of each, by its name."""
        merged: dict[str, dict[str, Any]] = {}
        for name, arguments in self.calls or ONE:
            merged.setdefault(name, {}).update(arguments)
        return {name: self.schema or _schema_of(each) for name, each in merged.items()}


def _schema_of(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return _object(**{key: _schema_of(each) for key, each in value.items()})
    if isinstance(value, list) and value:
        return {"type": "array", "items": _schema_of(value[0])}
    return {"type": ["integer", "null"] if value is None else type_of(value)}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def _of(**arguments: Any) -> Calls:
    return [("f", arguments)]


def _optional(kind: str) -> dict[str, Any]:
    return {"anyOf": [{"type": kind}, {"type": "null"}]}


ONE = _of(a="b c")
TWO = [*ONE, ("g", {"n": 12})]
MIXED: Calls = [("f", {"s": 'a "\u00e9"\n b\\', "o": {"k": [1, 2]}}), ("g", {"n": -12, "t": "7"})]
_NESTED = _of(o={"k": [{"d": 1}], "e": {"f": "2"}}, r=[["x"], []])
_NOT_ASCII = _of(s="\u00e9 \u4e2d\U0001f600")
_STRICT = {**_object(a={"type": "string"}), "required": ["a"], "additionalProperties": False}
_CALLED = {"id": "call12345", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_ANSWERED = [
    {"role": "user", "content": "a"},
    {"role": "assistant", "content": None, "tool_calls": [_CALLED]},
    {"role": "tool", "tool_call_id": "call12345", "content": "b"},
]

CALLS = {
    "one": Speech(ONE),
    "mixed": Speech(MIXED, layout={"indent": 1}),
    "two": Speech(TWO),
    "same-twice": Speech([*ONE, *ONE]),
    "no-arguments": Speech(_of()),
    "three": Speech([("get", {"n": 1}), ("get_all", {}), ("get", {"n": 2})]),
    "hyphens": Speech([("get-v2", {"a-b": "c"})]),
    "empty": Speech(_of(s="", o={}, r=[])),
    "nested": Speech(_NESTED),
    "free-form": Speech(_of(o={"k": [1, None, "2"]}), schema=_object(o={"type": "object"})),
    "lines": Speech(_of(s="a\n\n  b\tc")),
    "last-line-break": Speech(_of(s="a\n")),
    "spaces": Speech(_of(s="  a b ")),
    "numbers": Speech(_of(big=2**53 + 1, minus=-12, real=0.25, small=1e-07)),
    "whole-as-number": Speech(
        _of(big=2**53 + 1, minus=-(10**20) - 1),
        schema=_object(big={"type": "number"}, minus={"type": "number"}),
        topic="numbers",
    ),
    "constants": Speech(_of(yes=True, no=False, nil=None, zero=0)),
    "lookalikes": Speech(_of(n="12", t="true", z="null", j='{"k": 1}')),
    "quotes": Speech(_of(s='say "hi", it\'s', q='"x"')),
    "backslashes": Speech(_of(s="c:\\new\\", r="\\d\\u0041")),
    "brackets": Speech(_of(s="a}, {b]; (c", t="}")),
    "markup": Speech(_of(s="<b>x</b> &amp; 1<2")),
    "own-marker": Speech(_of(s=f"a {OWN_END} b")),
    "not-ascii": Speech(_NOT_ASCII),
    "envelope-keys": Speech(_of(name="g", arguments={"x": 1}, parameters="p")),
    "indented": Speech(_NESTED, layout={"indent": 1}),
    "compact": Speech(TWO, layout={"separators": (",", ":")}),
    "escaped": Speech(_NOT_ASCII, layout={"ensure_ascii": True}),
    "optional": Speech(
        _of(n=5, s="12", r=[1]),
        schema=_object(n=_optional("integer"), s=_optional("string"), r=_optional("array")),
    ),
    "references": Speech(
        _of(o={"k": 1}),
        schema={**_object(o={"$ref": "#/$defs/o"}), "$defs": {"o": _schema_of({"k": 1})}},
        topic="references",
    ),
    "strict": Speech(ONE, schema=_STRICT, beside={"tools.0.function.strict": True}),
    "two-choices": Speech(TWO, beside={"n": 2, "temperature": 1}),
    "after-a-result": Speech(TWO, beside={"messages": _ANSWERED}),
    "logprobs": Speech(ONE, beside={"logprobs": True, "top_logprobs": 1}),
    "unmet-stop": Speech(ONE, beside={"stop": ["b cd", "</tool_calm"]}),
}
WORDS = {
    "alone": Speech(words="It is 5.\n\n  So, \u00e9 < b"),
    "before": Speech(ONE, "I will look.\nNow"),
    "after": Speech(ONE, "so", after="then more", topic="text-after"),
    "list": Speech(words="[1, 2] is a list"),
    "object": Speech(words='{"a": 1} is no call'),
    "brackets-before": Speech(ONE, "see a[0] < {b} first"),
    "like-a-marker": Speech(words=f"a {OWN_START} b"),
    "ends-like-a-marker": Speech(words=f"a {OWN_START}", topic="held-back"),
}

_THOUGHT, _ANSWER = "let me see", "it is so"
_EARLIER = [
    {"role": "user", "content": "a"},
    {"role": "assistant", "content": "b", "reasoning": "c", "reasoning_content": "c"},
    {"role": "user", "content": "d"},
]
THOUGHTS = {
    "one": Speech(thought=_THOUGHT, words=_ANSWER),
    "mixed": Speech(thought="\nif a < b\n\n  then \u4e2d\n", words="\n\nso [1] <b>\n  c"),
    "opened": Speech(thought=_THOUGHT, words=_ANSWER, opened=True),
    "second-turn": Speech(
        thought=_THOUGHT, words=_ANSWER, opened=True, beside={"messages": _EARLIER}
    ),
    "blank": Speech(thought="\n\n", words=_ANSWER),
    "no-answer": Speech(thought=_THOUGHT),
    "like-a-marker": Speech(thought=f"a {OWN_START} b", words=f"c {OWN_START} d"),
    "two-choices": Speech(thought=_THOUGHT, words=_ANSWER, beside={"n": 2, "temperature": 1}),
    "left-out": Speech(thought=_THOUGHT, words=_ANSWER, beside={"include_reasoning": False}),
}
THOUGHTS_AND_CALLS = {
    "then-calls": Speech(TWO, thought=_THOUGHT),
    "then-words-and-call": Speech(ONE, _ANSWER, thought=_THOUGHT),
    "opened-then-call": Speech(ONE, thought=_THOUGHT, opened=True),
    "left-out-then-call": Speech(ONE, thought=_THOUGHT, beside={"include_reasoning": False}),
}

_LONG = "one two three four five six"
CUT_CALLS = {
    "in-arguments": Speech(_of(a=_LONG), "so", cut_after="four"),
    "in-second-call": Speech([*ONE, ("g", {"a": _LONG})], cut_after="four"),
    "after-a-call": Speech(TWO, cut_after=OWN_END),
    "in-words": Speech(ONE, _LONG, cut_after="four"),
}
CUT_THOUGHTS = {
    "in-thought": Speech(thought=_LONG, words=_ANSWER, cut_after="four"),
    "in-answer": Speech(thought=_THOUGHT, words=_LONG, cut_after="four"),
}
