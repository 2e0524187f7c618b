"""Hands routing rows to the engine, which slices them in its scheduler or in its worker."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from . import release


def for_config(config: Any, cache_config: Any) -> ForScheduler | ForConnector | None:
    if hasattr(config, "aux_output_config"):
        return ForConnector(config, cache_config) if config.aux_output_config.enabled else None
    wanted = getattr(config.model_config, "enable_return_routed_experts", False)
    return ForScheduler(config.cache_config.block_size) if wanted else None


class ForScheduler:
    def __init__(self, block_size: int) -> None:
        self._size = block_size

    def begin_step(self, scheduled: Any) -> None:
        pass

    def output(self, rows: Any, steps: Mapping[str, Any]) -> dict[str, Any]:
        slots = [
            step.sequence.blocks[at // self._size] * self._size + at % self._size
            for step in steps.values()
            for at in step.positions
        ]
        lists = release.module("v1.outputs").RoutedExpertsLists
        return {"routed_experts": lists(rows, np.array(slots))}


class ForConnector:
    def __init__(self, config: Any, cache_config: Any) -> None:
        source = release.module("distributed.aux_output_connector.worker")
        source.get_tp_group = lambda: SimpleNamespace(is_first_rank=True)
        source.bind_routed_experts_capturer = lambda *_: None  # There are no layers to bind it to.
        make = source.get_aux_output_connector  # As the runner does.
        arguments = {f"{release.package()}_config": config, "model": None}
        if "kv_cache_config" in inspect.signature(make).parameters:
            self._connector = make(**arguments, kv_cache_config=cache_config)
        else:
            self._connector = make(**arguments)
            self._connector.initialize_output_storage(cache_config)

    def begin_step(self, scheduled: Any) -> None:
        self._connector.begin_step(scheduled.aux_output_connector_metadata)

    def output(self, rows: Any, steps: Mapping[str, Any]) -> dict[str, Any]:
        self._connector._capturer.device_buffer[: len(rows)] = torch.from_numpy(rows)
        batch = SimpleNamespace(
            req_ids=list(steps),
            num_computed_tokens_np=np.array([step.positions.start for step in steps.values()]),
            query_start_loc_np=np.cumsum([0, *(len(step.positions) for step in steps.values())]),
        )
        pending = self._connector.prepare_output(batch)
        pending.enqueue_cpu_copy(
            np.array([len(step.sampled) for step in steps.values()]),
            np.array([step.rejected for step in steps.values()]),
        )
        return {"aux_output_connector_output": pending.process_output()}
