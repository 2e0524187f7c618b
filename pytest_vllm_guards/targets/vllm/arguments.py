"""What the engine is started with, for each `Config`."""

from __future__ import annotations

from typing import Any

from ...contract import Config
from ..weightless import chat_model, model
from . import tiny_models, worker_choice
from .compat import in_process, parameters
from .options import Options

# With no cache the engine turns chunking off, and would never schedule a prompt longer than a step.
_UNCHUNKED = dict.fromkeys(("max_model_len", "max_num_batched_tokens"), model.CONTEXT_LENGTH)


def of(config: Config, given: Options, worker: worker_choice.Worker) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "enforce_eager": True,
        "max_num_seqs": 8,
        "max_num_batched_tokens": 64,  # Less than a long prompt, so that prefill is chunked.
        **_of_the_model(config, given),
        **(_UNCHUNKED if worker.kind == "adapted" else {}),
        **given.engine_args,
    }
    if not given.own_worker:
        arguments["worker_cls"] = worker.name
        arguments.setdefault("enable_prefix_caching", worker.kind == "scripted")
    if worker_choice.adds_embeddings(given):  # Only where needed, as with the experts.
        wanted = given.engine_args.get("enable_prompt_embeds", False)
        plain = not (config.sampler or config.draft_length)
        arguments["enable_prompt_embeds"] = config.embeddings or (wanted and plain)
    if parameters.knows_offsets():
        arguments["enable_return_routed_experts"] = config.routing
    if config.draft_length:
        arguments["speculative_config"] = in_process.speculation(config.draft_length)
    if config.grammar_backend:
        others = arguments.get("structured_outputs_config", {})
        arguments["structured_outputs_config"] = {**others, "backend": config.grammar_backend}
    if config.async_scheduling is not None:
        arguments["async_scheduling"] = config.async_scheduling
    if config.task in tiny_models.PLAIN:
        arguments |= tiny_models.arguments(config.task, given) | given.engine_args
    elif config.task:
        arguments |= _for_chat(config, given)
    return arguments


def _of_the_model(config: Config, given: Options) -> dict[str, Any]:
    if given.model is None:
        folder = model.for_config(_architecture(given), config)
        return {"model": str(folder), "load_format": "dummy"}
    if given.own_worker:
        return {"model": given.model}
    stand_in = {"architectures": [model.ARCHITECTURE]}
    return {"model": given.model, "load_format": "dummy", "hf_overrides": stand_in}


def _for_chat(config: Config, options: Options) -> dict[str, Any]:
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
        own["model"] = str(chat_model.write_chat_model(_architecture(options), reasons=reasons))
    return own


def _architecture(given: Options) -> str:
    return model.REAL_ARCHITECTURE if given.own_worker else model.ARCHITECTURE
