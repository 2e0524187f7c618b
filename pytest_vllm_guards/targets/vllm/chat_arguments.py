"""What a server that chats is started with: its parsers, and a model that fits them."""

from __future__ import annotations

from typing import Any

from ...contract import Config
from ..weightless import chat_model
from .options import Options


def of(config: Config, options: Options, architecture: str) -> dict[str, Any]:
    """The user's own arguments go over the kit's, but for the parser that a check asks for."""
    given = options.engine_args
    own: dict[str, Any] = {}
    if given.keys().isdisjoint(chat_model.PARSER_ARGUMENTS.values()):
        own["tool_call_parser"] = chat_model.CALL_PARSER
        if options.model is None and "tokenizer" not in given:  # Another may lack the markers.
            own["reasoning_parser"] = chat_model.REASONING_PARSER
    if options.model is None:
        own["max_num_batched_tokens"] = chat_model.CONTEXT_LENGTH
    own |= given
    if config.parser:
        own |= chat_model.only_parser(config.parser)
    if config.parser or "enable_auto_tool_choice" not in given:
        own["enable_auto_tool_choice"] = True if own.get("tool_call_parser") else None
    if options.model is None:
        reasons = bool(own.get("reasoning_parser")) and "tokenizer" not in given
        own["model"] = str(chat_model.write_chat_model(architecture, reasons=reasons))
    return own
