"""What the engine is started with for the checks that send whole bodies."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...contract import Capability, Config, Description, Request
from ..weightless import chat_model, model
from . import tiny_models
from .compat import parsers
from .options import Options

_PARSERS = {"tool parser": "tool_call_parser", "reasoning parser": "reasoning_parser"}


def arguments(config: Config, options: Options) -> dict[str, Any]:
    """They go over those of any other start."""
    if config.task in tiny_models.PLAIN:
        own = tiny_models.arguments(config.task, Path(tempfile.mkdtemp()), options)
        return {**own, **options.engine_args}
    return _for_chat(config, options) if config.task else {}


def plain(config: Config) -> Request | None:
    """What a model that cannot be steered always serves."""
    return tiny_models.PLAIN.get(config.task)


def described(
    engine: Description, config: Config, options: Options, started_with: Mapping[str, Any]
) -> Description:
    """What the task changes in the description of any other start."""
    ran = {part: started_with[name] for part, name in _PARSERS.items() if started_with.get(name)}
    if config.task in tiny_models.PLAIN:
        ran["model"], replaced = tiny_models.NAMES[config.task], tiny_models.REPLACED
        engine = dataclasses.replace(engine, plain=plain(config), embedding_width=tiny_models.WIDTH)
    else:
        replaced = _made_up_for_chat(options)
    return dataclasses.replace(
        engine,
        capabilities={*engine.capabilities, Capability.STREAMING, Capability.HANG_UP},
        ran={k: v for k, v in engine.ran.items() if k not in replaced} | ran,
        replaced={k: v for k, v in engine.replaced.items() if k not in ran} | replaced,
    )


def _for_chat(config: Config, options: Options) -> dict[str, Any]:
    """The user's own arguments go over the kit's, but for the parser that a check asks for."""
    given = options.engine_args
    own: dict[str, Any] = {"tool_call_parser": chat_model.CALL_PARSER}
    if options.model is None:
        own["max_num_batched_tokens"] = chat_model.CONTEXT_LENGTH
        if "tokenizer" not in given:  # Another one may lack the markers of reasoning.
            own["reasoning_parser"] = chat_model.REASONING_PARSER
    if given.keys() & parsers.ARGUMENTS.values():
        own = {name: value for name, value in own.items() if name not in parsers.ARGUMENTS.values()}
    own["enable_auto_tool_choice"] = bool({**own, **given}.get("tool_call_parser")) or None
    own |= given | (parsers.alone(config.parser) if config.parser else {})
    if options.model is None:
        architecture = model.REAL_ARCHITECTURE if options.own_worker else model.ARCHITECTURE
        reasons = bool(own.get("reasoning_parser")) and "tokenizer" not in given
        folder = chat_model.write_chat_model(
            Path(tempfile.mkdtemp()), architecture, reasons=reasons
        )
        own["model"] = str(folder)
    return own


def _made_up_for_chat(options: Options) -> dict[str, str]:
    if options.model or "tokenizer" in options.engine_args:
        return {}
    template = {} if "chat_template" in options.engine_args else {"chat template": "the kit's"}
    return {"tokenizer": "a made-up one, with the markers of calls and reasoning", **template}
