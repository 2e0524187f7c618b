"""An `EngineCore` in this process with no front end, which serves many schedules of one setup."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import queue
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any
from unittest import mock

from ....contract.stepping import LARGEST_IMAGE
from . import in_process, release

_OF_THEIR_OWN_CLASS = {
    "kv_transfer_config": "KVTransferConfig",
    "kv_events_config": "KVEventsConfig",
}
_OF_THE_MODEL: dict[tuple[str, int], Any] = {}


class OneWorker(release.module("v1.executor.uniproc_executor").UniProcExecutor):  # type: ignore[misc]
    """One worker answers for every stage of a pipeline."""

    supports_pp = True

    def collective_rpc(self, *args: Any, **kwargs: Any) -> Any:
        answer = super().collective_rpc(*args, **kwargs)
        return answer * self.parallel_config.world_size if isinstance(answer, list) else answer


class Core:
    def __init__(self, engine_args: Mapping[str, Any]) -> None:
        given = dict(engine_args, distributed_executor_backend=OneWorker)
        for name in _OF_THEIR_OWN_CLASS.keys() & given.keys():
            if isinstance(given[name], Mapping):
                kind = getattr(release.module("config"), _OF_THEIR_OWN_CLASS[name])
                given[name] = kind(**given[name])
        # Statistics take time, and change nothing unless the cache's own are asked for.
        has_statistics = bool(given.get("kv_cache_metrics"))
        with in_process.shortcuts():
            arguments = release.module().EngineArgs(**given)
            arguments.create_model_config = functools.partial(_model_config, arguments)
            self.config = arguments.create_engine_config()
            kind = self.config.scheduler_config.get_scheduler_cls()

            def noting(**settings: Any) -> Any:
                self._new_scheduler = functools.partial(kind, **settings)
                return self._new_scheduler()

            self.config.scheduler_config.get_scheduler_cls = lambda: noting
            self.engine = release.module("v1.engine.core").EngineCore(
                self.config, OneWorker, has_statistics
            )
        if connector := self.engine.scheduler.get_kv_connector():
            connector.shutdown()  # `renew` makes another, which may want the same port or file.
        self.worker = self.engine.model_executor.driver_worker.worker
        self._at_the_start = {name: _copied(each) for name, each in vars(self.engine).items()}

    def renew(self, *, images: bool) -> None:
        """With a new scheduler, and the core's own counters and queues as at its start."""
        vars(self.engine).update({name: _copied(it) for name, it in self._at_the_start.items()})
        with self._as_a_vision_model() if images else contextlib.nullcontext():
            self.engine.scheduler = self._new_scheduler()

    @contextlib.contextmanager
    def _as_a_vision_model(self) -> Iterator[None]:
        """In place of what such a model's processor tells the scheduler."""
        work_out = release.module("v1.core.encoder_cache_manager").compute_mm_encoder_budget
        each_step, size = work_out(self.config.scheduler_config, {"image": LARGEST_IMAGE})
        budget = SimpleNamespace(
            encoder_compute_budget=each_step,
            encoder_cache_size=size,
            mm_max_toks_per_item={"image": LARGEST_IMAGE},
        )
        scheduler = release.module("v1.core.sched.scheduler")
        with (
            mock.patch.object(type(self.config.model_config), "supports_multimodal_inputs", True),
            mock.patch.object(scheduler, "MultiModalBudget", return_value=budget),
        ):
            yield


def _copied(value: Any) -> Any:
    if isinstance(value, queue.Queue):
        return queue.Queue()
    return copy.copy(value) if isinstance(value, dict | list | set | collections.deque) else value


def _model_config(arguments: Any) -> Any:
    """No other setting of a schedule bears on it, and it is most of a start's time."""
    if (key := (arguments.model, arguments.max_model_len)) not in _OF_THE_MODEL:
        _OF_THE_MODEL[key] = type(arguments).create_model_config(arguments)
    return copy.copy(_OF_THE_MODEL[key])
