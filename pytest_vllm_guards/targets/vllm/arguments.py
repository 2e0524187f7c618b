"""What the engine is started with, for each `Config`."""

from __future__ import annotations

from typing import Any

from ...contract import Config
from ..weightless import awkward_model, model
from . import chat_arguments, tiny_models, worker_choice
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
        arguments |= chat_arguments.of(config, given, _architecture(given))
    if config.extras:
        arguments["enable_prompt_tokens_details"] = True
    if config.tokenizer:
        arguments |= {**awkward_model.NO_PARSERS, "enable_auto_tool_choice": None}
        if given.model is None:
            folder = awkward_model.write_awkward_model(_architecture(given), config.tokenizer)
            arguments["model"] = str(folder)
    return arguments | worker_choice.sampler_arguments(config, given, worker)


def _of_the_model(config: Config, given: Options) -> dict[str, Any]:
    if given.model is None:
        folder = model.for_config(_architecture(given), config)
        return {"model": str(folder), "load_format": "dummy"}
    if given.own_worker:
        return {"model": given.model}
    stand_in = {"architectures": [model.ARCHITECTURE]}
    return {"model": given.model, "load_format": "dummy", "hf_overrides": stand_in}


def _architecture(given: Options) -> str:
    return model.REAL_ARCHITECTURE if given.own_worker else model.ARCHITECTURE
