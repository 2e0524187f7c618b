"""What a server that chats is started with: its parsers, and a model that fits them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...contract import Config
from ...contract.syntaxes import ANY_PARSER, Learnt
from ..weightless import chat_model
from . import families, parser_switch
from .compat import parsers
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
    if options.frontend != "rust":
        own["enable_prompt_tokens_details"] = True
    own |= given
    if config.family:
        return own | families.arguments(config.family)
    if config.parser == ANY_PARSER:
        own["middleware"] = parser_switch.MIDDLEWARE
    if config.parser:
        own |= chat_model.only_parser(config.parser)
    if config.parser or "enable_auto_tool_choice" not in given:
        own["enable_auto_tool_choice"] = True if own.get("tool_call_parser") else None
    if options.model is None:
        reasons = bool(own.get("reasoning_parser")) and "tokenizer" not in given
        learnt = syntaxes(config, options, own).values()
        own["model"] = str(chat_model.write_for(config, architecture, learnt, reasons=reasons))
    return own


def syntaxes(config: Config, options: Options, arguments: Mapping[str, Any]) -> dict[str, Learnt]:
    """For `Description.syntaxes`."""
    listed = parsers.listed(options.engine_args)  # It also loads the user's plugins.
    names = chat_model.to_learn(config, options, arguments, lambda: listed)
    return {key: parsers.learnt(name) for key, name in names.items()}
