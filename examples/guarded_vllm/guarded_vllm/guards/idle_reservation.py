"""Let a load begin if nothing else holds a block.

With drafts, a load is admitted only if the blocks of a decoding step are free beside its own, even
where those would lie past the context's end. A long prompt then waits for ever on an idle engine.
"""

from __future__ import annotations

from typing import Any

from vllm.v1.core.kv_cache_manager import KVCacheManager

from ..hooks import Original, wrap


def install() -> None:
    wrap(KVCacheManager, "allocate_slots", reserve_nothing_when_idle)


def reserve_nothing_when_idle(
    allocate: Original, cache: KVCacheManager, *args: Any, **kwargs: Any
) -> Any:
    if kwargs.get("reserved_blocks") and cache.usage == 0:
        kwargs["reserved_blocks"] = 0
    return allocate(cache, *args, **kwargs)
