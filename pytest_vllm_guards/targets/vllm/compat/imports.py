"""Imports the engine once, before any start is forked."""

from __future__ import annotations

from ...weightless import warm
from . import release

# Whatever an engine would otherwise import afresh at each start. A release may lack any of them.
_IMPORTED_LATE = (
    "entrypoints.common.cli_args",
    "entrypoints.launchers.cli_args",
    "entrypoints.openai.cli_args",
    "entrypoints.serve",
    "model_executor.layers.quantization.online.base",
    "v1.engine.async_llm",
    "v1.engine.core",
    "v1.engine.llm_engine",
    "v1.core.sched.async_scheduler",
    "v1.executor.uniproc_executor",
    "v1.worker.worker_base",
)
_FOR_SERVING = tuple(
    f"entrypoints.cli.{each}"
    for each in ("benchmark.main", "collect_env", "launch", "openai", "run_batch", "serve")
)


def import_engine(*, serving: bool = False) -> None:
    with warm.importing():
        _ = release.module().LLM
        # Plugins patch classes here. A module imported sooner would keep the unpatched ones.
        release.module("platforms").current_platform.pre_register_and_update()
        release.module("plugins").load_general_plugins()
        for name in (*_IMPORTED_LATE, *(_FOR_SERVING if serving else ())):
            release.optional_module(name)
