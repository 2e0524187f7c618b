"""How a model writes a tool call, and its reasoning. A parser reads one syntax of each.

A target learns a parser's syntax from the parser itself where it can. The tables here are for the
parsers that do not tell.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

Calls = Sequence[tuple[str, Mapping[str, Any]]]
"""Each call's name and arguments."""
ANY_PARSER = "*"
"""As `Config.parser`: each request names its own, or two, as "call.NAME+reasoning.NAME"."""


@dataclasses.dataclass(frozen=True)
class Syntax:
    """Calls are written as `opening`, then each `call` with `between` them, then `closing`."""

    call: str
    """With $name and $arguments, and $index if calls are counted."""
    opening: str = ""
    between: str | None = "\n"
    """None if there is room for only one call."""
    closing: str = ""
    values: Literal["json", "python", "gemma", "tags"] = "json"
    tags: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """One argument, with $key and $value, by its JSON type. "" is for the types not named."""
    gap: str = ""
    """Between two arguments in tags."""
    nests: bool = True
    """A list or an object can be an argument."""
    after_words: bool = True
    """Calls may follow other text."""
    frame: str = ""
    """What begins a text for the user, in place of a call."""

    def written(self, calls: Calls, **layout: Any) -> str:
        """`layout` goes to `json.dumps`."""
        each = [
            self.call.replace("$name", name)
            .replace("$index", str(index))
            .replace("$arguments", self._arguments(arguments, layout))
            for index, (name, arguments) in enumerate(calls)
        ]
        return self.opening + (self.between or "").join(each) + self.closing

    def _arguments(self, arguments: Mapping[str, Any], layout: dict[str, Any]) -> str:
        if self.values == "json":
            return json.dumps(arguments, **{"ensure_ascii": False, **layout})
        if self.values == "python":
            return ", ".join(f"{key}={_python(value)}" for key, value in arguments.items())
        if self.values == "gemma":
            return _gemma(arguments)
        return self.gap.join(self._tagged(*each) for each in arguments.items())

    def _tagged(self, key: str, value: Any) -> str:
        tag = self.tags.get(type_of(value)) or self.tags[""]
        return tag.replace("$key", key).replace("$value", bare(value))


class Learnt(TypedDict, total=False):
    """What a parser says of itself."""

    code: str
    """The name of its class. Several names of parsers may share one."""
    call: dict[str, Any]
    """The fields of a `Syntax`, from the grammar to which the engine holds its model."""
    reasoning: Sequence[str]
    """The markers that open and close reasoning."""
    markers: Sequence[str]
    """All that it looks for."""
    unfit: str
    """Why it cannot work with the model or the tokenizer at hand."""


def type_of(value: Any) -> str:
    """In the words of JSON Schema."""
    names = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
    return "null" if value is None else names.get(type(value), "object")


def bare(value: Any) -> str:
    """Between tags, a string has no quotes."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _python(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(k)}: {_python(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_python, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _gemma(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)


def _wide(text: str, space: str = "\u2581") -> str:
    """Some markers have full-width bars, and another sign for each space."""
    return re.sub(r"<\|.*?\|>", lambda it: it[0].translate({124: 0xFF5C, 32: space}), text)


def _tags(call: str, tag: str, *around: str, gap: str = "", nests: bool = True) -> Syntax:
    return Syntax(call, *around, values="tags", tags={"": tag}, gap=gap, nests=nests)  # type: ignore[arg-type,misc]


def _deepseek(call: str) -> Syntax:
    call = _wide(f"<|tool call begin|>{call}<|tool call end|>")
    return Syntax(call, _wide("<|tool calls begin|>"), "", _wide("<|tool calls end|>"))


def _pythonic(opening: str, between: str, closing: str, *, after_words: bool = False) -> Syntax:
    return Syntax("$name($arguments)", opening, between, closing, "python", after_words=after_words)


_CALL = '{"name": "$name", "arguments": $arguments}'
_LLAMA = '{"name": "$name", "parameters": $arguments}'
_FUNCTION = "<function=$name>\n$arguments</function>"
_PARAMETER = "<parameter=$key>\n$value\n</parameter>\n"
_INVOKE = '<invoke name="$name">\n$arguments</invoke>'
_NAMED = '<parameter name="$key">$value</parameter>\n'
_KEYED = "<arg_key>$key</arg_key>\n<arg_value>$value</arg_value>\n"
_M3 = "]<]minimax[>["

SYNTAXES = {
    "hermes": Syntax(f"<tool_call>\n{_CALL}\n</tool_call>"),
    "qwen-xml": _tags(f"<tool_call>\n{_FUNCTION}\n</tool_call>", _PARAMETER),
    "glm": _tags("<tool_call>$name\n$arguments</tool_call>", _KEYED),
    "mistral": Syntax(_CALL, "[TOOL_CALLS] [", ", ", "]"),
    "mistral-11": Syntax("[TOOL_CALLS]$name$arguments", between=""),
    "llama": Syntax(_LLAMA, between="; ", after_words=False),
    "list": Syntax(_CALL, "[", ", ", "]", after_words=False),
    "pythonic": _pythonic("[", ", ", "]"),
    "deepseek": _deepseek("function<|tool sep|>$name\n```json\n$arguments\n```"),
    "deepseek-3.1": _deepseek("$name<|tool sep|>$arguments"),
    "kimi": Syntax(
        "<|tool_call_begin|>functions.$name:$index"
        "<|tool_call_argument_begin|>$arguments<|tool_call_end|>",
        *("<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>"),
    ),
    "minimax": _tags(_INVOKE, _NAMED, "<minimax:tool_call>\n", "\n", "\n</minimax:tool_call>"),
    "seed": _tags(f"<seed:tool_call>\n{_FUNCTION}\n</seed:tool_call>", _PARAMETER),
    "hunyuan": Syntax(_CALL, "<tool_calls>[", ", ", "]</tool_calls>"),
    "granite": Syntax(f"<function_call> {_CALL}", after_words=False),
    "internlm": Syntax(f"<|action_start|><|plugin|>{_LLAMA}<|action_end|>", between=None),
    "longcat": Syntax(f"<longcat_tool_call>\n{_CALL}\n</longcat_tool_call>"),
    "phi": Syntax(_CALL, "functools[", ", ", "]", after_words=False),
    "olmo": _pythonic("<function_calls>", "\n", "</function_calls>"),
    "lfm": _pythonic("<|tool_call_start|>[", ", ", "]<|tool_call_end|>", after_words=True),
    "gemma": Syntax("<|tool_call>call:$name$arguments<tool_call|>", between="", values="gemma"),
    "functiongemma": _tags(
        "<start_function_call>call:$name{$arguments}<end_function_call>",
        *("$key:<escape>$value<escape>", "", ""),
        gap=",",
        nests=False,
    ),
    "apertus": Syntax('{"$name": $arguments}', "<|tools_prefix|>[", ", ", "]<|tools_suffix|>"),
    "granite-3": Syntax(_CALL, "<|tool_call|>[", ", ", "]", after_words=False),
    "gigachat": Syntax(f"<|function_call|>{_CALL}", between=None),
    "dots": _tags(_INVOKE, _NAMED, "<dots_function_call>\n", "\n", "\n</dots_function_call>"),
    "zaya": _tags(f"<zyphra_tool_call>\n{_FUNCTION}\n</zyphra_tool_call>", _PARAMETER),
    "minicpm": Syntax(
        '<function name="$name">$arguments</function>',
        values="tags",
        tags={
            "": '<param name="$key">$value</param>',
            "string": '<param name="$key"><![CDATA[$value]]></param>',
        },
    ),
    "ergo": Syntax(f"<ctrl3>{_CALL}<ctrl4>", between=""),
    "hunyuan-3": _tags(
        "<tool_call>$name<tool_sep>\n$arguments</tool_call>",
        *(_KEYED, "<tool_calls>\n", "\n", "\n</tool_calls>"),
    ),
    "horizon": _tags(
        "<ifm|tool_call>$name\n$arguments</ifm|tool_call>",
        *(_KEYED.replace("arg_", "ifm|arg_"), "<ifm|tool_calls>\n", "\n", "\n</ifm|tool_calls>"),
    ),
    "step": _tags(
        _wide("<|tool_call_begin|>function<|tool_sep|>")
        + '<steptml:invoke name="$name">$arguments</steptml:invoke>'
        + _wide("<|tool_call_end|>"),
        '<steptml:parameter name="$key">$value</steptml:parameter>',
        *(_wide("<|tool_calls_begin|>"), "", _wide("<|tool_calls_end|>")),
        nests=False,
    ),
    "minimax-3": _tags(
        f'{_M3}<invoke name="$name">$arguments{_M3}</invoke>\n',
        *(f"{_M3}<$key>$value{_M3}</$key>", f"{_M3}<tool_call>\n", "", f"{_M3}</tool_call>"),
        nests=False,
    ),
    "inkling": Syntax(
        '<|content_invoke_tool_json|>{"name":"$name","args":$arguments}<|end_message|>',
        between="<|message_model|>",
        frame="<|content_text|>",
        after_words=False,
    ),
    "muse": dataclasses.replace(
        _tags(
            ' to=$name<|message|><atem:function_calls>\n<atem:invoke name="$name">\n'
            "$arguments</atem:invoke>\n</atem:function_calls>",
            *(_NAMED.replace("parameter", "atem:parameter"), "", "<|eom|><|start|>assistant"),
        ),
        after_words=False,
        frame=" to=user<|message|>",
    ),
}
SIMPLEST: Calls = [("f", {"a": "b c"})]
CALLS = {name: each.written(SIMPLEST) for name, each in SYNTAXES.items()}

THOUGHT = "let me see"
AROUND_THOUGHTS = {
    "think": ("<think>", "</think>"),
    "seed": ("<seed:think>", "</seed:think>"),
    "mistral": ("[THINK]", "[/THINK]"),
    "gemma": ("<|channel>thought\n", "<channel|>"),
    "granite": ("Here is my thought process:", "Here is my response:"),
    "muse": (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
    "inkling": ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>"),
    "kimi": ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>"),
}
REASONINGS = {name: THOUGHT.join(each) for name, each in AROUND_THOUGHTS.items()}

MARKER = re.compile(r'<\|"\|>|<[^<>=\s"$\\()*?\[\]{}]+>|\[/?[A-Z_]+\]')


def markers_in(*texts: str) -> list[str]:
    """What a real model's tokenizer has as single tokens.

    That is not the end of an element whose start has attributes, as in `<invoke name="f">`.
    """
    whole = "\n".join(texts)
    ends = {f"</{name}>" for name in re.findall(r"<([\w:]+)[ =]", whole)}
    return sorted(set(MARKER.findall(whole)) - ends)


def texts_of(syntax: Syntax) -> list[str]:
    return [
        syntax.opening,
        syntax.call,
        syntax.between or "",
        syntax.closing,
        *syntax.tags.values(),
    ]


MARKERS = markers_in(
    *(text for each in SYNTAXES.values() for text in texts_of(each)), *REASONINGS.values(), '<|"|>'
)
PLAIN_ENDS = {
    it for each in SYNTAXES.values() for it in MARKER.findall("".join(texts_of(each)))
} - set(MARKERS)
"""They look like markers, and real tokenizers spell them out."""
