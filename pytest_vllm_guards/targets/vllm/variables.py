"""The engine's environment variables, which are set before any of its code runs."""

from __future__ import annotations

import os
from pathlib import Path

from ...contract import Config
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


def for_config(config: Config, frontend: str = "") -> dict[str, str]:
    """The switches that have no flag. The Rust front end has no store, and refuses that one."""
    stores = config.extras and frontend != "rust"
    return {variable("ENABLE_RESPONSES_API_STORE"): "1"} if stores else {}


def apply(scratch: Path, *, forks: bool, own_worker: bool) -> None:
    os.environ.update(quiet())
    os.environ.setdefault(variable("LOGGING_LEVEL"), "WARNING")
    # In one process there would be no serialization step, and no core to die.
    os.environ[variable("ENABLE_V1_MULTIPROCESSING")] = "1"
    os.environ[variable("WORKER_MULTIPROC_METHOD")] = "fork" if forks else "spawn"
    if forks:  # Thread pools do not survive a fork.
        os.environ.update(TOKENIZERS_PARALLELISM="false", OMP_NUM_THREADS="1")
    if not own_worker:  # The kit's workers need no device, no hub and none of the user's caches.
        os.environ.update(HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="1")
        # The same functions then run as they are written, and no start has to trace them first.
        os.environ["TORCHDYNAMO_DISABLE"] = "1"
        os.environ[variable("CACHE_ROOT")] = str(scratch / "cache")
        os.environ[variable("CONFIG_ROOT")] = str(scratch / "config")
