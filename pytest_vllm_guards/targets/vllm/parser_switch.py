"""Gives `vllm serve` the parser that each request names."""

from __future__ import annotations

import copy
from typing import Any

from ..weightless import chat_model, parser_switch
from .compat import release

MIDDLEWARE = f"{__name__}.Switch"
"""For the server's flag `--middleware`."""
_HOMES = ("entrypoints.launchers.api_server.app_state", "entrypoints.openai.api_server")


class Switch(parser_switch.Switch):
    async def build(self, state: Any, parser: str) -> None:
        arguments, wanted = copy.copy(state.args), chat_model.only_parser(parser)
        vars(arguments).update(wanted, enable_auto_tool_choice=bool(wanted["tool_call_parser"]))
        outputs = arguments.structured_outputs_config = copy.copy(
            arguments.structured_outputs_config
        )
        outputs.reasoning_parser = arguments.reasoning_parser = wanted["reasoning_parser"] or ""
        tasks = await state.engine_client.get_supported_tasks()
        await release.find("init_app_state", *_HOMES)(state.engine_client, state, arguments, tasks)
