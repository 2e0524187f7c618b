"""More of vLLM's settings for its scheduler and its cache. None may change a reply."""

from __future__ import annotations

import json
from typing import Any

from ...contract.stepping import Switch
from .compat import release

ARGUMENTS: dict[str, dict[str, Any]] = {
    "events": {"kv_events_config": {"enable_kv_cache_events": True, "publisher": "null"}},
    "metrics": {
        "kv_cache_metrics": True,
        "kv_cache_metrics_sample": 1.0,
        "enable_logging_iteration_details": True,
    },
    "one-group": {"disable_hybrid_kv_cache_manager": True},
    "no-prefix-caching": {"enable_prefix_caching": False},
    "fitted-context": {"max_model_len": -1},
    "whole-images": {"disable_chunked_mm_input": True},
    "cached-first": {"cache_aware_admission_window": 4, "cache_aware_admission_threshold": 0.0},
    "admission": {
        "watermark": 0.1,
        "prefill_schedule_interval": 3,
        "max_num_active_seqs": 2,
        "max_async_kv_loads_per_step": 1,
    },
}
PACKED = "packed-blocks"
"""Each block holds all layers. No flag asks for that."""
OF_A_REQUEST = {"events": {"kv_cache_report_mode": "full"}}
"""What a client then passes in `vllm_xargs`."""
_NOT_WITH = dict.fromkeys(("one-group", "no-prefix-caching", "whole-images"), ("state",))


def offered() -> dict[str, Switch]:
    """Those that this release has."""
    known = release.fields(release.module().EngineArgs)
    packed = Switch(f"(with {release.variable('KV_CACHE_LAYOUT')}=BLHNC)")
    return {PACKED: packed} | {
        label: Switch(" ".join(map(_flag, given.items())), _NOT_WITH.get(label, ()))
        for label, given in ARGUMENTS.items()
        if given.keys() <= known
    }


def _flag(argument: tuple[str, Any]) -> str:
    name, value = argument[0].replace("_", "-"), argument[1]
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} '{json.dumps(value)}'" if isinstance(value, dict) else f"--{name} {value}"
