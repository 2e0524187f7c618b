"""vllm-ascend with no NPU: its own platform, patches and scheduler, over the scripted worker.

pytest --vllm-guards-target=examples.ascend_target:Ascend --vllm-guards-python=ENV/bin/python
"""

from __future__ import annotations

import dataclasses
import importlib

from pytest_vllm_guards.contract import Config, Description, Unsupported
from pytest_vllm_guards.targets.vllm import VllmTarget

# It has its own copy of the code that slices routing rows. It is named outright, because the
# plugin's switch for it needs a KV connector, with which vLLM refuses to return those rows.
RECOMPUTE = {
    "scheduler_cls": "vllm_ascend.core.recompute_scheduler.RecomputeScheduler",
    "async_scheduling": False,
}


class Ascend(VllmTarget):
    def __init__(self, *, recompute: bool = False) -> None:
        if not isinstance(recompute, bool):
            raise ValueError(f"recompute must be true or false, not {recompute!r}")
        self._recompute = recompute
        super().__init__(
            platform="own",
            preload=["examples.absent_npu"],
            engine_args=RECOMPUTE if recompute else {},
        )

    def prepare(self) -> None:
        super().prepare()
        # Pinned memory comes from the device library, so asking the mocks for it would crash.
        platform = importlib.import_module("vllm_ascend.platform").NPUPlatform
        platform.is_pin_memory_available = staticmethod(lambda: False)
        importlib.import_module("vllm.utils.platform_utils").is_pin_memory_available.cache_clear()

    def start(self, config: Config) -> Description:
        if self._recompute and config.async_scheduling:
            raise Unsupported("the recompute scheduler is synchronous")
        described = super().start(config)
        replaced = {**described.replaced, "device library": "mocks"}
        return dataclasses.replace(described, replaced=replaced)
