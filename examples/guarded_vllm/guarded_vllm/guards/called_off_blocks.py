"""Take out of the prefix cache the blocks of a step that is called off.

`allocate_slots` marks a request's new blocks as cached before they are computed. With priorities,
the request can then be preempted in that same step. A later hit reads blocks that nobody wrote, and
the output is silently wrong.
"""

from __future__ import annotations

from typing import Any

from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request

from ..hooks import Original, wrap


def install() -> None:
    wrap(Scheduler, "_preempt_request", evict_first)


def evict_first(
    preempt: Original, scheduler: Scheduler, request: Request, *args: Any, **kwargs: Any
) -> None:
    cache = scheduler.kv_cache_manager
    for group in cache.coordinator.single_type_managers:
        blocks = group.req_to_blocks.get(request.request_id, [])
        uncomputed = blocks[request.num_computed_tokens // group.block_size :]
        cache.evict_blocks({each.block_id for each in uncomputed if not each.is_null})
    preempt(scheduler, request, *args, **kwargs)
