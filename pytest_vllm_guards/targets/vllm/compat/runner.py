"""The engine's GPU model runner, on a CPU."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from unittest import mock

import torch

from . import release

Drafter = Callable[[str, int], Sequence[int]]
"""From a request's ID and the count of its tokens so far, its draft."""


def load(config: Any, device: Any, propose: Drafter | None = None) -> Any:
    """The runner that this configuration gets on a GPU, with its model.

    It has no drafter, unless it is the newer runner and is told what to `propose`.
    """
    _use_host_buffers()
    distributed = release.module("distributed")
    if release.picks_older_runner(config):
        source, drafter = release.module("v1.worker.gpu_model_runner"), "NgramProposerGPU"
    else:
        source, drafter = release.module("v1.worker.gpu.model_runner"), "init_speculator"
    drafts = propose and config.speculative_config and drafter == "init_speculator"
    no_drafter = mock.patch.object(source, drafter, return_value=None, create=True)
    zeros = torch.zeros
    with (
        _current_config(config),
        contextlib.nullcontext() if drafts else no_drafter,
        mock.patch("torch.zeros", lambda *args, pin_memory=False, **more: zeros(*args, **more)),
        # The runner collects garbage to measure a device's memory, for most of a restart's time.
        mock.patch("gc.collect"),
    ):
        store = f"file://{tempfile.mkdtemp()}/store"
        distributed.init_distributed_environment(1, 0, store, 0, "gloo")
        distributed.ensure_model_parallel_initialized(1, 1)
        runner = source.GPUModelRunner(config, device)
        runner.load_model()
    if propose and drafts:
        runner.speculator.propose = functools.partial(_proposed, runner, propose)
    return runner


def _proposed(runner: Any, propose: Drafter, batch: Any, *_: Any, **__: Any) -> Any:
    """In place of the n-gram search. A draft that is too short is filled up with ID 0."""
    lengths = runner.req_states.total_len.gpu[batch.idx_mapping].tolist()
    drafts = torch.zeros_like(runner.req_states.draft_tokens[batch.idx_mapping])
    for row, name, length in zip(drafts, batch.req_ids, lengths, strict=True):
        draft = propose(name, length)[: len(row)]
        row[: len(draft)] = row.new_tensor(draft)
    return drafts


def watch_the_order(runner: Any) -> Callable[[], Sequence[str]]:
    """Gives a function that lists the requests of the step, as the model gets their tokens."""
    if not hasattr(runner, "prepare_inputs"):  # The older runner keeps one batch.
        return lambda: runner.input_batch.req_ids
    prepare, order = runner.prepare_inputs, list[str]()

    def prepare_and_note(*args: Any, **kwargs: Any) -> Any:
        batch = prepare(*args, **kwargs)
        order[:] = batch.req_ids
        return batch

    runner.prepare_inputs = prepare_and_note
    return lambda: order


def pass_over_blocks(runner: Any) -> None:
    """For a runner with no cache, under a scheduler that may have blocks."""
    execute = runner.execute_model

    def execute_without_blocks(scheduled: Any, *args: Any, **kwargs: Any) -> Any:
        step = copy.copy(scheduled)
        step.scheduled_new_reqs = without_blocks(scheduled.scheduled_new_reqs)
        old = step.scheduled_cached_reqs = copy.copy(scheduled.scheduled_cached_reqs)
        old.new_block_ids = [None if each is None else () for each in old.new_block_ids]
        return execute(step, *args, **kwargs)

    runner.execute_model = execute_without_blocks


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
