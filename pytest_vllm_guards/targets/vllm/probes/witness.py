"""Sits in the engine core, and writes down what really runs there, whatever was asked for."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from ...weightless import spy
from ...weightless.shared import shared
from ..compat import release
from . import steps


@dataclasses.dataclass(frozen=True)
class Facts:
    platform: str
    scheduler: str
    worker: str
    runner: str
    tokenizer: str
    vocab_size: int
    hidden_size: int
    context_length: int
    speculation: str | None
    """Its method."""
    async_scheduling: bool
    schedules_any_prompt: bool
    has_experts: bool
    random_weights: bool
    model: str = ""
    device: str = ""
    """Where the weights lie. This and `model` are seen only in an engine's own worker."""
    admission: str = ""
    """The runner whose admission code a scripted worker calls."""
    admission_caveat: str = ""
    refusal: str = ""
    """Why that runner would not start with speculation."""
    older_runner: bool = False


def facts() -> Facts:
    """Known once the core has been sent a request."""
    seen: dict[str, Any] = {}
    for file in filter(Path.exists, [shared("core"), shared("worker")]):
        seen |= json.loads(file.read_text())
    return Facts(**seen)


def note(**seen: Any) -> None:
    """Some of the `Facts`, as a worker sees them."""
    shared("worker").write_text(json.dumps(seen))


@functools.cache  # Once is enough, and each step calls it.
def note_drafts_taken() -> None:
    shared("drafts-taken").touch()


def drafts_were_taken() -> bool:
    """Whether the engine has asked its worker for drafts since it started."""
    return shared("drafts-taken").exists()


def note_worker(worker: Any, model: Any) -> None:
    """Called in each worker, which may be a process of its own. The first one speaks for all."""
    if getattr(worker, "rank", 0):
        return
    parts = {"worker": worker, "runner": getattr(worker, "model_runner", None), "model": model}
    note(**{name: release.qualified(each) for name, each in parts.items()}, device=_device(model))


def install() -> None:
    core = release.module("v1.engine.core").EngineCore
    admit = core.preprocess_add_request

    @functools.wraps(admit)
    def observe_first(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "_process_engine_step"):  # It is stepped by hand, and has no loop.
            return admit(self, request, *args, **kwargs)
        if "_guards_steps" not in vars(self):
            self._guards_steps = steps.Recorder(self)
            shared("core").write_text(json.dumps(dataclasses.asdict(_observed(self))))
            spy.install(
                release.module("v1.structured_output.backend_types").StructuredOutputGrammar
            )
        try:
            return admit(self, request, *args, **kwargs)
        except Exception:
            self._guards_steps.arrived(request)  # It gets no further.
            raise

    core.preprocess_add_request = observe_first


def _device(model: Any) -> str:
    """By the weights: a platform names its hardware even while it runs on the CPU."""
    weights = model.parameters() if hasattr(model, "parameters") else ()
    devices = sorted({str(each.device) for each in weights})
    name = ""
    if set(devices) - {"cpu"}:
        with contextlib.suppress(NotImplementedError):
            name = release.module("platforms").current_platform.get_device_name()
    return ", ".join(filter(None, [*devices, name]))


def _observed(core: Any) -> Facts:
    config = release.config_of(core)
    # Out of reach when the workers are processes of their own.
    worker = getattr(getattr(core.model_executor, "driver_worker", None), "worker", None)
    return Facts(
        platform=release.qualified(release.module("platforms").current_platform),
        scheduler=release.qualified(core.scheduler),
        worker=release.qualified(worker) or str(config.parallel_config.worker_cls),
        runner=release.qualified(getattr(worker, "model_runner", None)),
        tokenizer=config.model_config.tokenizer,
        vocab_size=config.model_config.get_vocab_size(),
        hidden_size=config.model_config.get_hidden_size(),
        context_length=config.model_config.max_model_len,
        speculation=config.speculative_config and config.speculative_config.method,
        async_scheduling=bool(config.scheduler_config.async_scheduling),
        schedules_any_prompt=config.scheduler_config.enable_chunked_prefill
        or config.scheduler_config.max_num_batched_tokens >= config.model_config.max_model_len,
        has_experts=bool(getattr(config.model_config.hf_text_config, "num_experts_per_tok", 0)),
        random_weights=config.load_config.load_format == "dummy",
    )
