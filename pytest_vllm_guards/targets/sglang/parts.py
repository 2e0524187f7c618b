"""What the installed SGLang is made of, and for the report, which parts were its own."""

from __future__ import annotations

import importlib.metadata
from typing import TYPE_CHECKING, Any

from ...contract import Config
from .options import Options

if TYPE_CHECKING:
    from .server import Server

_PLUGIN_GROUPS = ("sglang.srt.platforms", "sglang.srt.plugins")


def parsers() -> list[str]:
    from sglang.srt.function_call.function_call_parser import FunctionCallParser
    from sglang.srt.parser.reasoning_parser import ReasoningParser

    tables = {
        "call": FunctionCallParser.ToolCallParserEnum,
        "reasoning": ReasoningParser.DetectorMap,
    }
    return [f"{part}.{name}" for part, table in tables.items() for name in sorted(table)]


def plugin_packages() -> list[str]:
    return sorted({each.module.partition(".")[0] for each in _plugins()})


def ran_and_replaced(
    server: Server, config: Config, options: Options
) -> tuple[dict[str, str], dict[str, str]]:
    settings = server.settings
    ran = {
        "front end": "sglang serve, with the Python front end",
        **server.facts["ran"],
        "overlap": "off" if settings.disable_overlap_schedule else "on",
        "tool parser": settings.tool_call_parser,
        "reasoning parser": settings.reasoning_parser,
        "plugins": ", ".join(sorted({f"{it.dist.name} {it.dist.version}" for it in _plugins()})),
        "preloaded": ", ".join(options.preload),
    }
    replaced = {"device": "the CPU, so SGLang takes its CPU path, with the kit's for sgl_kernel"}
    if config.task == "pooling":
        ran["model"], replaced["weights"] = server.facts["model"], "random ones"
    else:
        replaced["model"] = "a stand-in with no weights, between SGLang's embedding and its logits"
    if options.model and config.task != "pooling":
        ran["tokenizer"] = options.model
    else:
        replaced["tokenizer"] = "a made-up one"
    if config.draft_length:
        replaced["drafter"] = "a scripted one. SGLang's own never pads with a negative ID"
    return {part: name for part, name in ran.items() if name}, replaced


def _plugins() -> list[Any]:
    return [it for group in _PLUGIN_GROUPS for it in importlib.metadata.entry_points(group=group)]
