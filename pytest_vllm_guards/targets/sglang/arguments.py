"""What the server is started with, for each `Config`."""

from __future__ import annotations

import json
from typing import Any

from ...contract import Config
from ..weightless import awkward_model, chat_model, model
from . import parsers
from .options import Options

EMBEDDER = "LlamaEmbeddingModel"
_SMALL = {
    "max_running_requests": 16,
    "chunked_prefill_size": 64,  # Less than a long prompt, so that prefill is chunked.
    "enable_cache_report": True,
    "log_level": "warning",
}
_WEIGHTLESS = {
    "device": "cpu",
    "load_format": "dummy",
    "attention_backend": "torch_native",
    "skip_server_warmup": True,
    "sleep_on_idle": True,  # Or the scheduler spins, and a hang cannot be told from work.
}
_CONTEXTS_IN_THE_CACHE = 8  # Few enough for the checks of eviction to fill it.
_LONGEST_CONTEXT = 4096


def of(config: Config, given: Options) -> dict[str, Any]:
    """The user's own go over the kit's, but for those that a check asks for."""
    arguments = {**_SMALL, **_for_the_task(config, given), **given.engine_args, **_WEIGHTLESS}
    if config.parser:
        arguments |= chat_model.only_parser(config.parser)
    if config.tokenizer:
        arguments |= awkward_model.NO_PARSERS
    arguments = _of_the_model(config, given, bool(arguments.get("reasoning_parser"))) | arguments
    arguments["enable_return_routed_experts"] = config.routing
    if config.embeddings:
        arguments["disable_radix_cache"] = True  # With it, SGLang refuses them.
    if config.draft_length:
        arguments["speculative_algorithm"] = "NGRAM"
        arguments["speculative_num_draft_tokens"] = config.draft_length + 1  # It counts the root.
        arguments["speculative_ngram_max_bfs_breadth"] = 1
    if config.extras:
        arguments |= {"enable_cache_report": True, "enable_response_store": True}
    if config.sampler and given.model:  # A check names each parameter that it wants.
        arguments["sampling_defaults"] = "openai"
    if config.grammar_backend:
        arguments["grammar_backend"] = config.grammar_backend
    if config.async_scheduling is not None:
        arguments["disable_overlap_schedule"] = not config.async_scheduling
    return arguments


def _for_the_task(config: Config, given: Options) -> dict[str, Any]:
    if config.task == "pooling":
        return {"is_embedding": True}
    if not config.task or given.engine_args.keys() & chat_model.PARSER_ARGUMENTS.values():
        return {}
    reasoning = None if given.model else chat_model.REASONING_PARSER
    return {"tool_call_parser": chat_model.CALL_PARSER, "reasoning_parser": reasoning}


def _of_the_model(config: Config, given: Options, reasons: bool) -> dict[str, Any]:
    context = model.CONTEXT_LENGTH
    changes: dict[str, Any] = {"architectures": [model.ARCHITECTURE]}
    if config.task == "pooling":
        folder = model.write_model(model.ARCHITECTURE, experts=False)
        changes = {"architectures": [EMBEDDER], "num_hidden_layers": 1, "is_matryoshka": True}
    elif given.model:
        folder, context = given.model, min(model.context_of(given.model), _LONGEST_CONTEXT)
    elif config.tokenizer:
        folder = awkward_model.write_awkward_model(model.ARCHITECTURE, config.tokenizer)
        context = chat_model.CONTEXT_LENGTH
    elif config.task:
        folder = parsers.write_chat_model(config, given, reasons=reasons)
        context = chat_model.CONTEXT_LENGTH
    else:
        folder = model.for_config(model.ARCHITECTURE, config, full=bool(config.draft_length))
    return {
        "model_path": str(folder),
        "json_model_override_args": json.dumps(changes),
        "context_length": context,
        "max_total_tokens": _CONTEXTS_IN_THE_CACHE * context,
    }
