"""Count, at the engine's start, the Mamba states that steps in flight hold.

A state is freed only when the step after it has come back. With three steps in flight a request
then needs more blocks than were counted, and preempts itself. Two such requests do so for ever.
"""

from __future__ import annotations

from vllm.config import VllmConfig
from vllm.v1.core.single_type_kv_cache_manager import MambaManager
from vllm.v1.kv_cache_interface import KVCacheGroup

from ..hooks import Original, wrap


def install() -> None:
    wrap(KVCacheGroup, "max_allocated_blocks_per_request", with_one_for_each_step)


def with_one_for_each_step(count: Original, group: KVCacheGroup, config: VllmConfig) -> int:
    blocks: int = count(group, config)
    if issubclass(group.manager_cls, MambaManager) and config.cache_config.enable_prefix_caching:
        blocks += config.max_concurrent_batches - 1
    return blocks
