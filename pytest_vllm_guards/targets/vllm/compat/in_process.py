"""An `LLMEngine` with its core in this process, of which thousands can be made in turn."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

from ....contract.stepping import CONTEXT, Schedule
from . import release


def arguments(schedule: Schedule) -> dict[str, Any]:
    """Each is one that a user can pass to `vllm serve`."""
    setup, options = schedule.setup, schedule.options
    found = {
        "max_model_len": CONTEXT,
        "enable_prefix_caching": True,
        "enable_chunked_prefill": True,
        "block_size": setup.block_size,
        "num_gpu_blocks_override": setup.cache_tokens // setup.block_size + 1,  # One is null.
        "max_num_batched_tokens": setup.step_tokens,
        "max_num_seqs": min(setup.seats, setup.step_tokens // (setup.draft_length + 1)),
        "long_prefill_token_threshold": setup.chunk,
        "async_scheduling": setup.async_scheduling,
        "scheduling_policy": "priority" if setup.priorities else "fcfs",
        "speculative_config": speculation(setup.draft_length),
        "structured_outputs_config": {"backend": setup.grammar_backend or "xgrammar"},
        "enable_prompt_embeds": "embeddings" in options,
        "enable_lora": "adapter" in options,
        "max_loras": 1,
    }
    if "scheduler_reserve_full_isl" in release.fields(release.module().EngineArgs):
        found["scheduler_reserve_full_isl"] = not setup.overcommit
    return found


def speculation(draft_length: int) -> dict[str, Any] | None:
    """The one method that needs no draft model and allows both kinds of scheduling."""
    lookup = {"prompt_lookup_min": 1, "prompt_lookup_max": 3}
    chosen = {"method": "ngram_gpu", "num_speculative_tokens": draft_length, **lookup}
    return chosen if draft_length else None


def engine(engine_args: Mapping[str, Any]) -> Any:
    numbers = itertools.count()
    release.module("v1.engine.input_processor").random_uuid = lambda: f"{next(numbers):08}"
    with shortcuts():
        config = release.module().EngineArgs(**engine_args).create_engine_config()
        executor = release.module("v1.executor.abstract").Executor.get_class(config)
        return release.module("v1.engine.llm_engine").LLMEngine(config, executor, False)


@contextlib.contextmanager
def shortcuts() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for owner, name, replacement in _shortcuts():
            patches.enter_context(mock.patch.object(owner, name, replacement))
        yield


@functools.cache
def _shortcuts() -> list[tuple[Any, str, Callable[..., Any]]]:
    """Most of a start goes to reading the model's files, and to copying its tokenizer."""
    wanted: list[tuple[str, str, Callable[[Any], Callable[..., Any]]]] = [
        ("v1.engine.core", "freeze_gc_heap", _skipping),  # It would keep each for ever.
        ("renderers.hf", "maybe_make_thread_pool", _skipping),
        ("renderers.base", "maybe_make_thread_pool", _skipping),
        ("config.model", "get_config", _remembering),
        ("config.model", "try_get_generation_config", _remembering),
        ("config.model", "get_hf_image_processor_config", _remembering),
    ]
    found = ((release.optional_module(module), name, make) for module, name, make in wanted)
    return [(it, name, make(getattr(it, name))) for it, name, make in found if hasattr(it, name)]


def _skipping(function: Callable[..., Any]) -> Callable[..., None]:
    return lambda *_: None


def _remembering(read: Callable[..., Any]) -> Callable[..., Any]:
    known: dict[str, Any] = {}

    def remembered(model: str, *args: Any, **kwargs: Any) -> Any:
        if model not in known:
            known[model] = read(model, *args, **kwargs)
        return copy.copy(known[model])

    return remembered


def release_engine(made: Any) -> None:
    """Its finalizer would keep it alive, and then collect all garbage."""
    if finalizer := getattr(made.engine_core, "_finalizer", None):
        finalizer.detach()
