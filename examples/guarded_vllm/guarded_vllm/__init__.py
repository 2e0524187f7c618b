"""A plugin for vLLM 0.36.0 that keeps one bad request from harming the engine."""

from __future__ import annotations

import functools
import importlib

# Those that check a finished request run in this order. `output_length` mends what `wire` would
# refuse, and the guards after `wire` can count on each field's type.
GUARDS = (
    "long_conversations",
    "body_shape",
    "named_tools",
    "content_parts",
    "deep_arguments",
    "empty_embeddings",
    "call_surrogates",
    "prompt_ids",
    "list_items",
    "trace_replay",
    "deep_constraints",
    "array_bounds",
    "outlines_bounds",
    "output_length",
    "wire",
    "seed",
    "list_sizes",
    "nan_bias",
    "bad_words",
    "unassigned_ids",
    "dead_ends",
    "draft_padding",
    "outlines_padding",
    "benchmark_prompts",
    "called_off_blocks",
    "arrival_ties",
    "tiny_chunks",
    "partial_hit_blocks",
    "states_in_flight",
    "window_handover",
    "idle_reservation",
    "window_reservation",
    "stopped_calls",
    "reasoning_count",
    "top_logprobs",
    "chosen_ranks",
    "held_text",
    "logprob_bytes",
    "textless_logprobs",
    "answer_logprobs",
    "item_parts",
    "previous_response",
    "harmony_preamble",
    "prefill",
    "anthropic_errors",
    "cached_batches",
    "hermes_text",
    "held_back_markers",
    "deepseek_steps",
    "unsent_media",  # It stays behind every guard that may refuse a request.
)


@functools.cache
def install() -> None:
    """vLLM calls this in each of its processes, and may do so more than once.

    The guards are imported only now. vLLM merely logs a plugin that it cannot import, but an
    exception here stops it, so an engine never serves with half of its guards.
    """
    for name in GUARDS:
        importlib.import_module(f"{__name__}.guards.{name}").install()
