"""Imports SGLang once, on the CPU and on loopback, so that each start is a fork."""

from __future__ import annotations

import importlib
import importlib.util
import multiprocessing
import os
import sys
from pathlib import Path
from typing import Any

from ..http.address import is_loopback
from ..weightless import model, warm
from . import tokenizer
from .stand_ins import absent

_VARIABLES = {
    "SGLANG_USE_CPU_ENGINE": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "SGLANG_HOST_IP": "127.0.0.1",  # Or it probes an outside address to learn its own.
    "GLOO_SOCKET_IFNAME": "lo",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    # With a package of models named, its own 250 are imported only if one is needed.
    "SGLANG_EXTERNAL_MODEL_PACKAGE": "vllm_guards_no_models",
    "SGLANG_KILLPG_ON_SCHEDULER_EXCEPTION": "1",  # Or a dying server lingers for seconds.
    "TORCHDYNAMO_DISABLE": "1",  # Or its sampling helpers are compiled on first use.
    "OMP_NUM_THREADS": "1",  # Thread pools do not survive a fork.
    "TOKENIZERS_PARALLELISM": "false",
}
_EACH_START_NEEDS = (
    "entrypoints.http_server",
    "managers.scheduler",
    "managers.tp_worker",
    "managers.detokenizer_manager",
    "constrained.xgrammar_backend",
    "model_executor.model_runner",
)


def set_variables(scratch: Path) -> None:
    os.environ.update(_VARIABLES, SGLANG_CACHE_DIR=str(scratch), OUTLINES_CACHE_DIR=str(scratch))
    sys.addaudithook(_stay_on_loopback)


def import_engine() -> None:
    with warm.importing():
        supply_what_is_absent()
        importlib.import_module("sglang.srt.plugins").load_plugins()
        tokenizer.remember()
        for name in _EACH_START_NEEDS:
            importlib.import_module(f"sglang.srt.{name}")
        from sglang.srt.mem_cache.pool_host import common as host_memory
        from sglang.srt.models.registry import ModelRegistry

        from .stand_ins.model import StandIn

        ModelRegistry.models[model.ARCHITECTURE] = StandIn
        host_memory._cuda_host_register = lambda *_: None  # It pins the routing rows with CUDA.
    # SGLang asks for spawned processes, each of which would import it again.
    multiprocessing.set_start_method("fork", force=True)
    multiprocessing.set_start_method = lambda *_, **__: None


def supply_what_is_absent() -> None:
    from transformers.utils import is_torchvision_available

    from .stand_ins import kernels

    kernels.install()
    absent.supply(_VARIABLES["SGLANG_EXTERNAL_MODEL_PACKAGE"], {})
    if not is_torchvision_available():  # It keeps this answer, and so never meets the stand-in.
        absent.supply("torchvision", {})
        absent.supply("sglang.srt.multimodal.exact_gpu_image_preprocess", {})


def _stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    address = arguments[1] if event in ("socket.connect", "socket.sendto") else None
    if isinstance(address, tuple) and not is_loopback(str(address[0])):
        raise PermissionError(f"the kit keeps the engine on loopback, and {address[0]} is not")
