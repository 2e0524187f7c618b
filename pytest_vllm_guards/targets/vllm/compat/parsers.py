"""The engine's tool and reasoning parsers, and the arguments that start it with one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import release

ARGUMENTS = {"call": "tool_call_parser", "reasoning": "reasoning_parser"}
_MANAGERS = {
    "call": ("tool_parsers", "ToolParserManager", "import_tool_parser", "tool_parser_plugin"),
    "reasoning": (
        "reasoning",
        "ReasoningParserManager",
        "import_reasoning_parser",
        "reasoning_parser_plugin",
    ),
}


def listed(engine_args: Mapping[str, Any]) -> list[str]:
    """As "call.NAME" or "reasoning.NAME", with those of the user's parser plugins."""
    names: list[str] = []
    for part, (home, name, load, plugin) in _MANAGERS.items():
        if manager := getattr(release.optional_module(home), name, None):
            if engine_args.get(plugin):
                getattr(manager, load)(engine_args[plugin])
            names += (f"{part}.{each}" for each in sorted(manager.list_registered()))
    return names


def alone(parser: str) -> dict[str, Any]:
    """Two parsers of different families may not fit together, so the other one is off."""
    part, _, name = parser.partition(".")
    chosen = {argument: name if each == part else None for each, argument in ARGUMENTS.items()}
    return {**chosen, "enable_auto_tool_choice": part == "call" or None}
