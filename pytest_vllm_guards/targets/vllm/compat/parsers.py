"""The engine's tool and reasoning parsers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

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


def listed(engine_args: Mapping[str, Any]) -> list[str]:
    """As "call.NAME" or "reasoning.NAME", with those of the user's parser plugins."""
    names: list[str] = []
    for part, (home, name, load, plugin) in _MANAGERS.items():
        if manager := release.find(name, home):
            if engine_args.get(plugin):
                getattr(manager, load)(engine_args[plugin])
            names += (f"{part}.{each}" for each in sorted(manager.list_registered()))
    return names
