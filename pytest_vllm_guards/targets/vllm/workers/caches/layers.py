"""The oracle's layers as vLLM knows them. Each describes its cache, and finds a request's slots."""

from __future__ import annotations

import dataclasses
from typing import Any

import torch

from .....contract.layers import DRAFTER, layers_of
from .....contract.oracle import Slots
from .....contract.stepping import Setup
from ...compat import release

WORD = 8
"""The bytes of a slot: a key and a value, each of one `float32`."""


def layer_configs(setup: Setup, config: Any) -> dict[str, Any]:
    """By the name that vLLM knows each under, which ends with the oracle's."""
    names = [each.name for each in layers_of(setup)]
    if setup.drafter_cache and setup.draft_length:
        names.append(DRAFTER.name)
    return {
        f"layers.{depth}.{name}": _CONFIGS[name](setup, config) for depth, name in enumerate(names)
    }


def oracle_name(layer: str) -> str:
    return layer.rpartition(".")[2]


def slots_of(blocks: list[int], size: int) -> Slots:
    """Block 0 is vLLM's null block."""
    slots: list[int | None] = []
    for block in blocks:
        slots += range(block * size, (block + 1) * size) if block else [None] * size
    return slots


def _manager(name: str) -> Any:
    return getattr(release.module("v1.core.single_type_kv_cache_manager"), name)


def _attention(block_size: int, words: int = 1) -> Any:
    spec = release.module("v1.kv_cache_interface").AttentionSpec
    return spec(block_size=block_size, num_kv_heads=1, head_size=words, dtype=torch.float32)


def _full(setup: Setup, config: Any) -> Any:
    return _manager("FullAttentionManager").layer_config(_attention(setup.block_size))


def _window(setup: Setup, config: Any) -> Any:
    spec = _attention(setup.block_size, 2 if setup.unequal_blocks else 1)
    return _manager("SlidingWindowManager").layer_config(spec, sliding_window=setup.window)


def _local(setup: Setup, config: Any) -> Any:
    manager, spec = _manager("ChunkedLocalAttentionManager"), _attention(setup.block_size)
    return manager.layer_config(spec, attention_chunk_size=setup.local_chunk)


def _state(setup: Setup, config: Any) -> Any:
    """As in a real hybrid model, a state takes as much memory as a block of attention."""
    spec = release.module("v1.kv_cache_interface").MambaSpec
    shapes = (3, 1), (1, 1, 2 * setup.block_size - 3)  # The least that passes for Mamba 2.
    return _manager("MambaManager").layer_config(
        spec(block_size=setup.block_size, shapes=shapes, dtypes=(torch.float32,) * 2),
        enable_prefix_caching=True,
        num_speculative_blocks=setup.draft_length,
        num_prefill_checkpoint_blocks=int(setup.checkpoints),
        prefill_checkpoint_alignment=1 if setup.checkpoints else None,
    )


def _drafter(setup: Setup, config: Any) -> Any:
    layer = _full(setup, config)
    if setup.drafter_window:
        layer = _manager("DFlashSlidingWindowManager").layer_config(
            _attention(setup.block_size),
            sliding_window=setup.drafter_window,
            num_speculative_tokens=config.num_speculative_tokens,
            max_in_flight_steps=config.max_concurrent_batches,
            num_lookahead_tokens=config.num_lookahead_tokens,
        )
    return dataclasses.replace(layer, is_draft=True)


_CONFIGS = {"full": _full, "window": _window, "local": _local, "state": _state, "drafter": _drafter}
