"""Let a chunk of prefill hold at least one token and its drafts.

A request with one token left to compute is padded to that length. If
`long_prefill_token_threshold` then cuts it short, an assertion kills the core.
"""

from __future__ import annotations

from typing import Any

from vllm.v1.core.sched.scheduler import Scheduler

from ..hooks import Original, wrap


def install() -> None:
    wrap(Scheduler, "__init__", raise_the_threshold)


def raise_the_threshold(make: Original, scheduler: Scheduler, *args: Any, **kwargs: Any) -> None:
    make(scheduler, *args, **kwargs)
    config = scheduler.scheduler_config
    if 0 < config.long_prefill_token_threshold <= scheduler.num_spec_tokens:
        config.long_prefill_token_threshold = scheduler.num_spec_tokens + 1
