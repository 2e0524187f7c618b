"""A platform plugin for a machine with no device. Stock vLLM will not start without one."""

from __future__ import annotations

from typing import Any

from ..compat import models, release

_interface = release.module("platforms.interface")


class StandInPlatform(_interface.Platform):  # type: ignore[name-defined]
    _enum = _interface.PlatformEnum.OOT
    device_name = device_type = "cpu"
    dispatch_key = "CPU"
    dist_backend = "gloo"
    simple_compile_backend = "eager"

    @classmethod
    def pre_register_and_update(cls, parser: Any = None) -> None:
        models.register_wanted()  # Behind the Rust front end the engine is a fresh process.

    @classmethod
    def support_hybrid_kv_cache(cls) -> bool:
        return True

    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return "stand-in"

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return 2**30

    @classmethod
    def get_current_memory_usage(cls, device: Any = None) -> float:
        return 0.0

    @classmethod
    def num_compute_units(cls, device_id: int = 0) -> int:
        return 1

    @classmethod
    def update_block_size_for_backend(cls, config: Any) -> None:
        pass
