"""The engine's tool and reasoning parsers, and the arguments that start it with one."""

from __future__ import annotations

import fnmatch
from collections.abc import Mapping, Sequence
from typing import Any

from ....errors import GuardsError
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


def matching(patterns: Sequence[str], engine_args: Mapping[str, Any]) -> list[str]:
    """As "call.NAME" or "reasoning.NAME", with those of the user's parser plugins."""
    names: list[str] = []
    for part, (home, name, load, plugin) in _MANAGERS.items() if patterns else ():
        if manager := getattr(release.optional_module(home), name, None):
            if engine_args.get(plugin):
                getattr(manager, load)(engine_args[plugin])
            names += (f"{part}.{each}" for each in sorted(manager.list_registered()))
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            raise GuardsError(f"no parser matches {pattern!r}. The engine has: {', '.join(names)}")
    return [each for each in names if any(fnmatch.fnmatch(each, it) for it in patterns)]


def alone(parser: str) -> dict[str, Any]:
    """Two parsers of different families may not fit together, so the other one is off."""
    part, _, name = parser.partition(".")
    chosen = {argument: name if each == part else None for each, argument in ARGUMENTS.items()}
    return {**chosen, "enable_auto_tool_choice": part == "call" or None}
