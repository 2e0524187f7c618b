"""Which worker a start gets."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...contract import Capability, Config, Unsupported
from ...errors import GuardsError
from ..weightless import model
from .compat import release
from .options import Options

_CLASSES = {
    "scripted": f"{__package__}.workers.scripted.ScriptedWorker",
    "adapted": f"{__package__}.workers.adapted.AdaptedWorker",
}
_MOST_INTERPRETED_ROWS = 1024  # A real vocabulary is so slow there that it looks like a hang.
_CROWDED = {
    "enable_prefix_caching": True,  # The adapted worker then declares a cache.
    "max_num_batched_tokens": 64,
    "max_model_len": 128,
    "block_size": 16,
    "num_gpu_blocks_override": 256 // 16 + 1,  # One is null.
}


class Worker(NamedTuple):
    kind: str
    """One of the words that the option `worker` takes. A subclass has that of its base."""
    name: str | None
    """Its class, if the kit is to name one."""
    users_modules: Sequence[str] = ()


def named(worker: str) -> Worker:
    """By the option alone."""
    if "." not in worker:
        return Worker(worker, _CLASSES.get(worker))
    try:
        found = pkgutil.resolve_name(worker)
    except (ImportError, AttributeError) as error:
        raise GuardsError(f"{sys.executable} finds no worker {worker}: {error}") from None
    ancestors = [release.qualified(each) for each in getattr(found, "__mro__", ())]
    for kind, base in _CLASSES.items():
        if base in ancestors:
            users = found.__mro__[: ancestors.index(base)]
            return Worker(kind, ancestors[0], sorted({each.__module__ for each in users}))
    raise GuardsError(
        f"{worker} is no subclass of the kit's ScriptedWorker or AdaptedWorker. For a worker that "
        f'runs a model, pass worker=own and engine_args={{"worker_cls": "{worker}"}}'
    )


def for_config(config: Config, given: Options) -> Worker:
    worker = named(given.worker)
    if worker.kind == "auto":
        if config.sampler and given.platform == "own":
            raise Unsupported("this platform's sampler runs only with worker=own")
        worker = named("adapted" if config.sampler else "scripted")
    if worker.kind == "scripted" and config.sampler:
        raise Unsupported("a scripted worker has no sampler to judge; try worker=own")
    is_adapted = worker.kind == "adapted"
    if is_adapted and given.model and model.rows_of(given.model) > _MOST_INTERPRETED_ROWS:
        raise Unsupported("this vocabulary is too large for Triton's interpreter; try worker=own")
    return worker


def can_script(given: Options) -> bool:
    """Under `auto`, each start brings whichever worker its checks need."""
    return named(given.worker).kind in ("auto", "scripted")


def sampler_capabilities(given: Options) -> set[Capability]:
    """Only the adapted worker gives each request its own logits."""
    kind = named(given.worker).kind
    if kind == "adapted" or (kind == "auto" and given.platform != "own"):
        return {Capability.SAMPLING, Capability.LOGPROBS_MODES, Capability.TOKEN_ROUTE}
    return {Capability.LOGPROBS_MODES, Capability.TOKEN_ROUTE} if kind == "own" else set()


def sampler_arguments(config: Config, given: Options, worker: Worker) -> dict[str, Any]:
    """For the checks of the sampler. They go over all others."""
    found: dict[str, Any] = {}
    if config.logprobs_mode:
        found["logprobs_mode"] = config.logprobs_mode
    if config.sampler and config.task and given.model:  # A check names each parameter it wants.
        found["generation_config"] = release.package()
    if config.crowded and worker.kind == "adapted" and given.model is None:
        found |= _CROWDED
    return found


def documented_sampling(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As `SamplingParams`, `ModelConfig` and the sampler's pipeline state it. A fork may differ."""
    if release.package() != "vllm":
        return {}
    stage, _, kind = arguments.get("logprobs_mode", "raw_logprobs").partition("_")
    return {
        **dict.fromkeys(("repeats_prompt", "bias_first", "temperature_first"), True),
        "repetition_first": True,
        "counts_prompt": False,
        "filter_order": ["min_p", "top_k", "top_p"],
        "logprobs": stage,
        "normalized": kind == "logprobs",
    }


def adds_embeddings(given: Options) -> bool:
    """Elsewhere they are for the user to turn on: not every platform and worker has them."""
    return can_script(given) and given.platform != "own" and given.frontend != "rust"
