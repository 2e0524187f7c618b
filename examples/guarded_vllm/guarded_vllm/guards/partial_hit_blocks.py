"""Count, at the engine's start, the blocks that a hit inside a block takes.

Such a hit is copied into a new block, so it takes one more in each group. In a cache that has no
room for those, the request waits for ever on an idle engine, and so does every one behind it.
"""

from __future__ import annotations

from vllm.config import VllmConfig
from vllm.v1.kv_cache_interface import KVCacheGroup

from ..hooks import Original, wrap


def install() -> None:
    wrap(KVCacheGroup, "max_allocated_blocks_per_request", with_the_copy)


def with_the_copy(count: Original, group: KVCacheGroup, config: VllmConfig) -> int:
    blocks: int = count(group, config)
    unit = config.cache_config.prefix_match_unit
    return blocks + 1 if unit and unit < group.block_size else blocks
