"""The engine's tool and reasoning parsers, and what each says of its own syntax."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from ....contract.syntaxes import Learnt
from ...weightless import markers, structural_tags
from . import release

_MANAGERS = {
    "call": ("tool_parsers", "ToolParserManager", "import_tool_parser", "tool_parser_plugin"),
    "reasoning": (
        "reasoning",
        "ReasoningParserManager",
        "import_reasoning_parser",
        "reasoning_parser_plugin",
    ),
}
_GETTERS = {"call": "get_tool_parser", "reasoning": "get_reasoning_parser"}
_REQUESTS = ("entrypoints.openai.chat_completion.protocol", "entrypoints.openai.protocol")


def listed(engine_args: Mapping[str, Any]) -> list[str]:
    """As "call.NAME" or "reasoning.NAME", with those of the user's parser plugins."""
    names: list[str] = []
    for part, (home, name, load, plugin) in _MANAGERS.items():
        if manager := release.find(name, home):
            if engine_args.get(plugin):
                getattr(manager, load)(engine_args[plugin])
            names += (f"{part}.{each}" for each in sorted(manager.list_registered()))
    return names


@functools.cache
def learnt(parser: str) -> Learnt:
    """As much as it tells. A parser may raise anything, and the server will then show that."""
    part, _, name = parser.partition(".")
    found, tokenizer = Learnt(), markers.NotingTokenizer()
    try:
        manager = release.find(_MANAGERS[part][1], _MANAGERS[part][0])
        instance = getattr(manager, _GETTERS[part])(name)(tokenizer)
        found["code"] = getattr(instance, "_parser_engine_cls", type(instance)).__name__
        found["markers"] = markers.of(instance, tokenizer)
        if markers.has_ids_of_its_own(instance) or markers.spells_its_markers(tokenizer):
            return Learnt(unfit="it counts on how its own model's tokenizer splits a marker")
        if part == "call":
            found["call"] = structural_tags.syntax_of(functools.partial(_tag, instance))
        elif instance.reasoning_end_str:
            found["reasoning"] = [instance.reasoning_start_str or "", instance.reasoning_end_str]
    except AttributeError as error:
        usual = importlib.import_module("transformers").PreTrainedTokenizerFast
        if error.obj is tokenizer and not hasattr(usual, str(error.name)):
            found["unfit"] = f"it needs its own model's tokenizer, for `{error.name}`"
    except Exception:
        pass
    return markers.with_those_of_its_syntax(found)


def _tag(parser: Any, function: dict[str, Any], choice: str) -> Any:
    tools = [{"type": "function", "function": function}]
    kind = release.find("ChatCompletionRequest", *_REQUESTS)
    tag = parser.get_structural_tag(kind(messages=[], tools=tools, tool_choice=choice))
    return tag and tag.model_dump()
