"""What SGLang's parsers say of their own syntax, and how one server tries each."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...contract import Config
from ...contract.syntaxes import ANY_PARSER, Learnt
from ..weightless import chat_model, markers, model, parser_switch, structural_tags
from . import parts
from .options import Options


def syntaxes(config: Config, options: Options, arguments: Mapping[str, Any]) -> dict[str, Learnt]:
    """For `Description.syntaxes`."""
    names = chat_model.to_learn(config, options, arguments, parts.parsers)
    return {key: _learnt(name) for key, name in names.items()}


def write_chat_model(config: Config, options: Options, *, reasons: bool) -> Path:
    learnt = syntaxes(config, options, options.engine_args).values()
    return chat_model.write_for(config, model.ARCHITECTURE, learnt, reasons=reasons)


def let_requests_choose(config: Config) -> None:
    """Before the server is forked."""
    if config.parser == ANY_PARSER:
        from sglang.srt.entrypoints import http_server

        http_server.app.add_middleware(_Switch)


class _Switch(parser_switch.Switch):
    def enter(self, parser: str) -> None:
        from sglang.srt.runtime_context import get_context

        get_context().override("vllm_guards", **chat_model.only_parser(parser))

    async def build(self, state: Any, parser: str) -> None:
        chat, responses = state.openai_serving_chat, state.openai_serving_responses
        managers = chat.tokenizer_manager, chat.template_manager
        state.openai_serving_chat = type(chat)(*managers)
        state.anthropic_serving = type(state.anthropic_serving)(state.openai_serving_chat)
        state.openai_serving_responses = type(responses)(
            *managers, enable_prompt_tokens_details=True
        )


@functools.cache
def _learnt(parser: str) -> Learnt:
    """As much as it tells. A parser may raise anything, and the server will then show that."""
    from sglang.srt.function_call.function_call_parser import FunctionCallParser
    from sglang.srt.parser.reasoning_parser import ReasoningParser

    part, _, name = parser.partition(".")
    found = Learnt()
    with contextlib.suppress(Exception):
        if part == "call":
            detector = FunctionCallParser([], name).detector
        else:
            detector = ReasoningParser(name).detector
        found |= {"code": type(detector).__name__, "markers": markers.of(detector)}
        if part == "call":
            found["call"] = structural_tags.syntax_of(functools.partial(_tag, detector))
        else:
            opening = detector.think_start_token + detector.think_start_self_label
            found["reasoning"] = [opening, detector.think_end_token]
    return markers.with_those_of_its_syntax(found)


def _tag(detector: Any, function: dict[str, Any], choice: str) -> Any:
    from sglang.srt.entrypoints.openai.protocol import Tool

    tag = detector.get_structural_tag([Tool(function=function)], choice)
    return tag and tag.model_dump()
