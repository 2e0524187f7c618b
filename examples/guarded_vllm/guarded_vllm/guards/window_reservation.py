"""Reserve the window blocks that a loaded request still needs.

The reservation is the window's cap less the length of the block table, which also holds null
blocks. So after a long load it is 0. Loads then fill the cache, none of their requests can go on,
and none runs, so none can be preempted.
"""

from __future__ import annotations

from vllm.utils.math_utils import cdiv
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request

from ..hooks import Original, wrap


def install() -> None:
    wrap(Scheduler, "_request_remaining_blocks", without_the_null_blocks)


def without_the_null_blocks(count: Original, scheduler: Scheduler, request: Request) -> int:
    reserved: int = count(scheduler, request)
    for group in scheduler.kv_cache_manager.coordinator.single_type_managers:
        if (cap := group.max_admission_blocks_per_request) is not None:
            table = group.req_to_blocks.get(request.request_id, [])
            whole = cdiv(request.num_tokens, group.block_size)
            needed = min(whole - len(table), cap - sum(not each.is_null for each in table))
            counted = max(min(whole, cap) - len(table), 0)
            reserved += max(needed - counted, 0)
    return reserved
