"""The engine's environment variables, which are set before any of its code runs."""

from __future__ import annotations

from pathlib import Path

from .compat.release import variable


def quiet() -> dict[str, str]:
    """What keeps the engine on loopback, with telemetry off."""
    return {
        variable("HOST_IP"): "127.0.0.1",  # Or it probes an outside address to learn its own.
        variable("LOOPBACK_IP"): "127.0.0.1",
        variable("NO_USAGE_STATS"): "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


def processes(*, forks: bool) -> dict[str, str]:
    return {
        # In one process there would be no serialization step, and no core to die.
        variable("ENABLE_V1_MULTIPROCESSING"): "1",
        variable("WORKER_MULTIPROC_METHOD"): "fork" if forks else "spawn",
        # Thread pools do not survive a fork.
        **({"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"} if forks else {}),
    }


def off_devices(scratch: Path) -> dict[str, str]:
    """For the kit's workers, which need no device, no hub and none of the user's caches."""
    return {
        variable("CACHE_ROOT"): str(scratch / "cache"),
        variable("CONFIG_ROOT"): str(scratch / "config"),
        "HF_HUB_OFFLINE": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "TRITON_INTERPRET": "1",
    }
