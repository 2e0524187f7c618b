"""With sliding windows, leave a prompt's last token to the engine that decodes.

NIXL's decoder gets blocks for the window after the whole prompt, and then computes the last token
again. That token's window begins one position earlier, which may be in a block that it never got.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.distributed.kv_transfer.kv_connector.v1.nixl.base_scheduler", _patch)


def _patch(module: ModuleType) -> None:
    wrap(module.NixlBaseConnectorScheduler, "_prefill_backoff", at_least_one_with_windows)


def at_least_one_with_windows(backoff: Original, scheduler: Any) -> int:
    tokens: int = backoff(scheduler)
    return max(tokens, 1) if any(scheduler.blocks_per_sw) else tokens
