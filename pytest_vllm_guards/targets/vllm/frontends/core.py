"""The stepped engine core, with no front end. It plays the schedules that are about the cache."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ....contract import Unsupported
from ....contract.oracle import END, LETTERS, OracleModel
from ....contract.stepping import CONTEXT, Ask, Output, Schedule, Setup, changes
from ...weightless.model import ARCHITECTURE
from .. import switches
from ..compat import in_process, release
from ..compat.cores import Core
from ..workers.caches import connectors
from ..workers.caches.worker import CacheWorker
from ..workers.oracle import NAME
from ..workers.stand_in import StandInModel
from .stepped import SteppedEngine, starting

_TOKEN_IDS = {letter: number for number, letter in enumerate(LETTERS + END, 10)}
_OF_A_REQUEST = {"max_tokens", "salt", "stop_token", "priority", "stream"}
_MOST_MORE_BLOCKS = 8
_MOST_IDLE = 32
_idle: dict[str, Core] = {}
"""The cores that came to rest, by their arguments."""


class SteppedCore(SteppedEngine):
    """`transfer` is a connector's settings, in place of those that the schedule gives."""

    token_ids = _TOKEN_IDS

    def __init__(
        self,
        schedule: Schedule,
        engine_args: Mapping[str, Any],
        transfer: Mapping[str, Any] | None = None,
    ) -> None:
        setup = self._setup = schedule.setup
        if more := {name for ask in schedule.asks for name in changes(ask)} - _OF_A_REQUEST:
            raise Unsupported(f"with core_only a request cannot have: {', '.join(sorted(more))}")
        self._key = repr((dataclasses.replace(setup, lag=0, failing=""), transfer))
        idle = _idle.pop(self._key, None)
        self._made = idle or _least_core(schedule, engine_args, transfer)
        self._made.renew(images=bool(setup.encoder_cache))
        self._core, self._worker = self._made.engine, self._made.worker
        self.model = OracleModel(self.token_ids, setup)
        images = self._core.scheduler.encoder_cache_manager.cache_size
        self._worker.renew(setup, self.model, {it.name: it for it in schedule.asks}, images)
        self._is_at_rest = False

    def add(self, ask: Ask, **extra_args: Any) -> None:
        params = release.module().SamplingParams(
            seed=0,
            max_tokens=min(ask.max_tokens, CONTEXT - len(ask.prompt)),
            stop_token_ids=self.model.encode(ask.stop_token) or None,
            extra_args={
                NAME: ask.name,
                **switches.OF_A_REQUEST.get(self._setup.switch, {}),
                **extra_args,
            },
        )
        self._worker.names[ask.name] = ask.name
        self._core.add_request(
            release.module("v1.request").Request(
                ask.name,
                self.model.encode(ask.prompt),
                params,
                None,
                arrival_time=float(len(self._worker.names)),
                mm_features=[_image(*each) for each in ask.images],
                cache_salt=ask.salt or None,
                priority=ask.priority,
                block_hasher=self._core.request_block_hasher,
            )
        )

    def step(self) -> Sequence[Output]:
        return [self.output_of(each) for each in self.step_the_core()]

    def step_the_core(self) -> list[Any]:
        """One turn of its busy loop, and the engine's own outputs."""
        self._worker.copier.tick()
        outputs, has_run = self._core.step_fn()
        self._core.post_step(has_run)
        if len(self._core.batch_queue or ()) > (0 if has_run else 1):
            self.model.note("steps in flight")
        return [each for batch in (outputs or {}).values() for each in batch.outputs]

    def output_of(self, output: Any) -> Output:
        reason, tokens = output.finish_reason, output.new_token_ids
        return Output(
            name=output.request_id,
            token_ids=tokens,
            text=self.model.spell(tokens),
            finish_reason=None if reason is None else str(reason),
        )

    def held(self) -> str:
        held = super().held()
        self._is_at_rest = not held
        return held

    def reset_cache(self, force: bool) -> bool:
        return self._reset(force, False)

    def reset_fully(self, force: bool) -> bool:
        return self._reset(force, True)

    def close(self) -> None:
        if self._is_at_rest:
            _idle[self._key] = self._made
        if len(_idle) > _MOST_IDLE:
            del _idle[next(iter(_idle))]

    def _forgotten(self, ask: Ask) -> list[str]:
        return [ask.name]

    def _counts(self) -> dict[str, int]:
        images = self._core.scheduler.encoder_cache_manager
        held = {"tokens of images": images.cache_size - images.num_freeable_slots}
        return super()._counts() | held | {"requests in the worker": self._worker.held()}

    def _reset(self, force: bool, with_the_connector: bool) -> bool:
        try:
            return bool(self._core.reset_prefix_cache(force, with_the_connector))
        except RuntimeError:
            if force and self._setup.transfers:
                return False  # vLLM's way to refuse it. Its caller gets the error, and no one else.
            raise


def _least_core(schedule: Schedule, *how: Any) -> Core:
    """An engine may refuse a cache that is too small for it. It then gets the least it takes."""

    def having(more: int) -> Core:
        size = schedule.setup.cache_tokens + more * schedule.setup.block_size
        setup = dataclasses.replace(schedule.setup, cache_tokens=size)
        return _new_core(dataclasses.replace(schedule, setup=setup), *how)

    with contextlib.suppress(Unsupported):
        return having(0)
    having(_MOST_MORE_BLOCKS)  # It raises if the size was not the reason.
    for more in range(1, _MOST_MORE_BLOCKS):
        with contextlib.suppress(Unsupported):
            return having(more)
    return having(_MOST_MORE_BLOCKS)


def _new_core(
    schedule: Schedule, engine_args: Mapping[str, Any], transfer: Mapping[str, Any] | None
) -> Core:
    setup = CacheWorker.setup = schedule.setup
    with starting(engine_args, CacheWorker) as given:
        own = in_process.arguments(schedule) | _cache_arguments(setup, given["model"])
        own["kv_transfer_config"] = transfer or connectors.transfer_config(setup)
        return Core(given | own | {"skip_tokenizer_init": True})


def _cache_arguments(setup: Setup, model: str) -> dict[str, Any]:
    """Each is one that a user can pass to `vllm serve`. A release may lack those left alone."""
    names = {
        "match_unit": "prefix_match_unit",
        "shared_checkpoints": "enable_mamba_shared_prefix_checkpoint",
        "retention": "prefix_cache_retention_interval",
        "encoder_cache": "encoder_cache_size",
        "stages": "pipeline_parallel_size",
        "async_depth": "async_scheduling_depth",
        "loads_at_once": "max_num_inflight_kv_loads",
    }
    found = {names[name]: value for name, value in changes(setup).items() if name in names}
    if setup.switch and setup.switch not in switches.offered():
        raise Unsupported(f"the target has no switch named {setup.switch!r}")
    found |= switches.ARGUMENTS.get(setup.switch, {})
    if setup.drafter_cache and setup.draft_length:
        kind = "DFlash" if setup.drafter_window else "Eagle"
        release.module().ModelRegistry.register_model(kind + ARCHITECTURE, StandInModel)
        drafts = {"num_speculative_tokens": setup.draft_length}
        found["speculative_config"] = {"method": kind.lower(), "model": model, **drafts}
    return found


def _image(offset: int, letters: str) -> Any:
    inputs = release.module("multimodal.inputs")
    place = inputs.PlaceholderRange(offset, len(letters))
    return inputs.MultiModalFeatureSpec({"letters": letters}, "image", letters, place)
