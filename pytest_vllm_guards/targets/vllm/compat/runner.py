"""The engine's GPU model runner, on a CPU."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import tempfile
from collections.abc import Iterable
from typing import Any
from unittest import mock

import torch

from . import release


def load(config: Any, device: Any) -> Any:
    """The runner that this configuration gets on a GPU, with its model and with no drafter."""
    _use_host_buffers()
    distributed = release.module("distributed")
    if release.picks_older_runner(config):
        source, drafter = release.module("v1.worker.gpu_model_runner"), "NgramProposerGPU"
    else:
        source, drafter = release.module("v1.worker.gpu.model_runner"), "init_speculator"
    zeros = torch.zeros
    with (
        _current_config(config),
        mock.patch.object(source, drafter, return_value=None, create=True),
        mock.patch("torch.zeros", lambda *args, pin_memory=False, **more: zeros(*args, **more)),
        # The runner collects garbage to measure a device's memory, for most of a restart's time.
        mock.patch("gc.collect"),
    ):
        store = f"file://{tempfile.mkdtemp()}/store"
        distributed.init_distributed_environment(1, 0, store, 0, "gloo")
        distributed.ensure_model_parallel_initialized(1, 1)
        runner = source.GPUModelRunner(config, device)
        runner.load_model()
    return runner


def initialize_cache(runner: Any, cache_config: Any) -> None:
    runner.initialize_kv_cache(cache_config)
    tables: Any = getattr(runner, "block_tables", None)
    if getattr(tables, "num_kv_cache_groups", None) == 0:
        # There is nothing to write. Some releases take "not one group" for several, and assert.
        tables.apply_staged_writes = lambda: None


def initialize_without_cache(runner: Any, config: Any, cache_config: Any) -> None:
    """For a model with no attention, under a scheduler that has blocks all the same."""
    empty = dataclasses.replace(cache_config, kv_cache_groups=[], kv_cache_tensors=[])
    with _current_config(config):
        initialize_cache(runner, empty)


def _current_config(config: Any) -> Any:
    return getattr(release.module("config"), f"set_current_{release.package()}_config")(config)


def _use_host_buffers() -> None:
    """Apply the engine's own patches for a CPU: no-op streams and events, and plain buffers."""
    release.module("v1.worker.cpu.shm")
    if buffers := release.optional_module("v1.worker.cpu.buffer_utils"):
        buffers.is_uva_available = lambda: True  # Some releases ask, and know only their own CPU.


def skip_device_copies() -> None:
    """Staged writes are still made into tensors, but no kernel copies them: none reads them."""

    class NoKernel:
        def __getitem__(self, grid: Any) -> Any:
            return lambda *_, **__: None

    for name, kernel in (
        ("buffer_utils", "_apply_write_kernel"),
        ("sample.penalties", "_bincount_kernel"),
    ):
        if source := release.optional_module(f"v1.worker.gpu.{name}"):
            setattr(source, kernel, NoKernel())


def without_blocks(requests: Iterable[Any]) -> list[Any]:
    """Copies of new requests, for a runner that has no cache."""
    copies = [copy.copy(each) for each in requests]
    for each in copies:
        each.block_ids = ()
    return copies


def admit_and_release(runner: Any, scheduled: Any, kept: Iterable[str]) -> None:
    """One step of the runner in which the new requests arrive, and one in which they have gone.

    The first also has the step's fields that `kept` names.
    """
    new = without_blocks(scheduled.scheduled_new_reqs)
    names = {each.req_id for each in new}
    arrival, departure = type(scheduled).make_empty(), type(scheduled).make_empty()
    for name in kept:
        setattr(arrival, name, getattr(scheduled, name))
    arrival.scheduled_new_reqs = new
    arrival.num_scheduled_tokens = {each: scheduled.num_scheduled_tokens[each] for each in names}
    departure.finished_req_ids = names
    if hasattr(runner, "add_requests"):
        runner.add_requests(arrival)
        runner.finish_requests(departure)
    else:
        runner._update_states(arrival)
        runner._update_states(departure)


def rename_config_argument(function: Any) -> None:
    """The loader reads the signature, and passes no configuration under a name it does not find."""
    signature = inspect.signature(function)
    renamed = [
        each.replace(name=f"{release.package()}_config") if each.name == "vllm_config" else each
        for each in signature.parameters.values()
    ]
    function.__signature__ = signature.replace(parameters=renamed)
