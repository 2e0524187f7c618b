"""Learns how a model writes calls from the grammar that an engine holds it to.

The grammar is one of xgrammar's structural tags. Its tree says what stands around a call. Where it
only names a style for the arguments, xgrammar's matcher is run to see how they are written.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import json
import re
import string
from collections.abc import Callable
from typing import Any

from ...contract.syntaxes import Syntax, bare, type_of

Grammar = Callable[[dict[str, Any], str], Any]
"""Gives the structural tag, as JSON, for one function and a value of `tool_choice`."""

_NAME, _KEY = "zqname", "zqkey"
_SAMPLES = ("zqtext", 7351, 73.51, True, None, [7351], {"zq": 7351})
_FREE = ("any_text", "any_tokens")
_TRIGGERED = ("triggered_tags", "token_triggered_tags")
_START, _BETWEEN, _END = "\0start", "\0between", "\0end"
_LONGEST_ARGUMENTS = 400


class Unreadable(Exception):
    """The grammar has a part that the kit cannot write."""


def syntax_of(grammar: Grammar) -> dict[str, Any]:
    """The fields of a `Syntax`."""
    text, arguments = _one_call(grammar, "string")
    found = re.fullmatch(f"(.*){_START}(.*){_BETWEEN}(.*){_END}(.*)", text, re.DOTALL)
    if not found or text.count(_START) > 1:
        raise Unreadable("it is no list of calls")
    opening, call, between, closing = found.groups()
    after_words = _begins_freely(grammar(_function("string"), "auto"))
    syntax = Syntax(call, opening, between, closing, after_words=after_words)
    if arguments["type"] != "json_schema":
        kinds = map(type_of, _SAMPLES)
        tags = {each: _argument(_one_call(grammar, each)[1]) for each in kinds}
        syntax = dataclasses.replace(syntax, values="tags", tags=tags)
    elif arguments.get("style", "json") != "json":
        syntax = dataclasses.replace(syntax, values="tags", **_styled(arguments["style"]))
    return dataclasses.asdict(syntax)


def _schema(properties: dict[str, Any]) -> dict[str, Any]:
    closed = {"required": [*properties], "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _function(kind: str) -> dict[str, Any]:
    return {"name": _NAME, "parameters": _schema({_KEY: {"type": kind}}), "strict": True}


def _one_call(grammar: Grammar, kind: str) -> tuple[str, Any]:
    """With an argument of this type: the text around it, and its own part of the grammar."""
    arguments: list[Any] = []
    text = _written(grammar(_function(kind), "required")["format"], arguments)
    if len(arguments) != 1:
        raise Unreadable("it does not say where the arguments stand")
    return text.replace(_NAME, "$name"), arguments[0]


def _written(node: Any, arguments: list[Any]) -> str:
    """The shortest text that holds a call. The part for its arguments is added to `arguments`."""
    if isinstance(node, str):
        return node
    if isinstance(node, list):  # The ways to end a tag.
        return _written(node[0], arguments)
    kind = node["type"]
    if kind == "json_schema" or _KEY in "".join(map(_literal, _parts(node))):
        arguments.append(node)
        return "$arguments"
    if kind in ("const_string", "token"):
        return _literal(node)
    if kind == "regex":
        return _matching(node["pattern"])
    if kind in ("sequence", "tag"):
        return "".join(_written(each, arguments) for each in _parts(node))
    if kind == "or":
        return _written(max(node["elements"], key=_holds_the_call), arguments)
    if kind in ("tags_with_separator", *_TRIGGERED) and _holds_the_call(node):
        item = _written(max(node["tags"], key=_holds_the_call), arguments)
        return _repeated(item, node.get("separator", ""))
    if kind in ("optional", "star", "plus", "repeat"):
        if not _holds_the_call(node) and kind != "plus" and not node.get("min"):
            return ""
        item = _written(node["content"], arguments)
        return _repeated(item, "") if _NAME in item and kind != "optional" else item
    if kind in ("tags_with_separator", *_TRIGGERED, *_FREE):
        return ""
    raise Unreadable(f"it has a part of the type {kind}")


def _parts(node: Any) -> list[Any]:
    if node["type"] == "tag":
        return [node["begin"], node["content"], node["end"]]
    return [*node["elements"]] if node["type"] == "sequence" else []


def _literal(node: Any) -> str:
    if isinstance(node, dict):
        return str(node.get("value", node.get("token", "")))
    return _literal(node[0]) if isinstance(node, list) else str(node)


def _argument(node: Any) -> str:
    """One that the tree spells out. Its value is the part that is no literal."""
    return "".join(_literal(each) or "$value" for each in _parts(node)).replace(_KEY, "$key")


def _repeated(item: str, between: str) -> str:
    """Of nested lists, the innermost is that of the calls."""
    return item if _START in item else _START + item + _BETWEEN + between + _END


def _holds_the_call(node: Any) -> bool:
    text = json.dumps(node)
    return _NAME in text or _KEY in text


def _matching(pattern: str) -> str:
    for text in ("", "0", "1", "\n", " "):
        if re.fullmatch(pattern, text):
            return "$index" if text == "0" else text
    raise Unreadable(f"it has the pattern {pattern}")


def _begins_freely(grammar: Any) -> bool:
    node = (grammar or {}).get("format", {})
    while node.get("type") == "sequence":
        node = node["elements"][0]
    return node.get("type") in (*_FREE, *_TRIGGERED)


@functools.cache
def _styled(style: str) -> dict[str, Any]:
    tags = {}
    for value in _SAMPLES:
        text = _only_text(style, {_KEY: value})
        compact = json.dumps(value, separators=(",", ":"))
        spelt = next((it for it in (bare(value), compact) if it in text), None)
        if spelt is None:
            raise Unreadable(f"its style {style} does not write values as JSON does")
        before, _, after = text.rpartition(spelt)
        tags[type_of(value)] = f"{before}$value{after}".replace(_KEY, "$key")
    one, other = (_only_text(style, {key: _SAMPLES[0]}) for key in "ab")
    both = _only_text(style, dict.fromkeys("ab", _SAMPLES[0]))
    return {"tags": tags, "gap": both.removeprefix(one).removesuffix(other)}


def _only_text(style: str, arguments: dict[str, Any]) -> str:
    """What the grammar leaves the model to say, where the schema allows only these arguments."""
    xgrammar = importlib.import_module("xgrammar")  # Only the engine has it.
    properties = {key: {"type": type_of(it), "const": it} for key, it in arguments.items()}
    part = {"type": "json_schema", "json_schema": _schema(properties), "style": style}
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    grammar = compiler.compile_structural_tag({"type": "structural_tag", "format": part})
    matcher = xgrammar.GrammarMatcher(grammar, terminate_without_stop_token=True)
    text = ""
    while not matcher.is_terminated():
        forced = matcher.find_jump_forward_string()
        choices = [forced] if forced else string.printable  # White space comes last there.
        piece = next(filter(matcher.accept_string, choices), None)
        if piece is None or len(text) > _LONGEST_ARGUMENTS:
            raise Unreadable(f"its style {style} leaves too much open")
        text += piece
    return text
