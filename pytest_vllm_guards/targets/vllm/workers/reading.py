"""What the kit's workers know of the messages that vLLM sends a worker, in every release.

A field is listed only if the worker acts on it, or if it cannot change what the worker returns.
Any other makes checks `unsupported` once it carries a value: see docs/vllm.md.
"""

from __future__ import annotations

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from ...weightless.messages import Reader, named, unknown
from ..compat import release
from ..compat.worker import DevicelessWorker

ACTED_ON = (
    named(
        "SchedulerOutput",
        "scheduled_new_reqs scheduled_cached_reqs num_scheduled_tokens total_num_scheduled_tokens "
        "scheduled_spec_decode_tokens finished_req_ids",
    )
    | named(
        "NewRequestData",
        "req_id prompt_token_ids prefill_token_ids prompt_embeds prompt_embeds_offset "
        "sampling_params block_ids num_computed_tokens lora_request",
    )
    | named("CachedRequestData", "req_ids new_block_ids num_computed_tokens num_output_tokens")
    | named("GrammarOutput", "structured_output_request_ids grammar_bitmask num_acceptable_drafts")
)

HARMLESS = (
    # The engine core's notes to itself, and its statistics.
    named(
        "SchedulerOutput",
        "has_structured_output_requests has_structured_output_spec_decode "
        "pending_structured_output_tokens num_invalid_spec_tokens iteration_details "
        "scheduled_encoder_input_stats encoder_cache_events encoder_cache_epoch",
    )
    # These only save work. A draft that is proposed in spite of them is checked like any other.
    | named("SchedulerOutput", "num_common_prefix_blocks num_spec_tokens_to_schedule skip_drafts")
    # For a runner that has dropped a request's tokens. The kit's workers keep them.
    | named("CachedRequestData", "all_token_ids")
    # How the cache lies in a device's memory, and how the scheduler reuses it.
    | named(
        "KVCacheConfig",
        "num_blocks kv_cache_tensors kv_cache_groups global_kv_cache_groups kv_cache_layout "
        "kv_tp_replicas pipeline_stages hash_block_size cache_hit_alignment_tokens "
        "prefix_cache_retention_interval",
    )
    # Calls that a worker with no device, weights or images has nothing to do for.
    | named("Worker", "check_health reset_mm_cache shutdown")
)

OF_PREEMPTION = frozenset(
    {"SchedulerOutput.preempted_req_ids", "CachedRequestData.resumed_req_ids"}
)
OF_ROUTING = named("SchedulerOutput", "aux_output_connector_metadata")
OF_CACHE_CONTENTS = named("SchedulerOutput", "new_block_ids_to_zero kv_cache_block_copies")
# Only the engine's own runner gets these, in the guards `media` and `pooling`.
_OF_OTHER_TASKS = named(
    "SchedulerOutput", "scheduled_encoder_inputs free_encoder_mm_hashes encoder_input_updates"
) | named("NewRequestData", "mm_features pooling_params prompt_is_token_ids")
_ALL = ACTED_ON | HARMLESS | OF_PREEMPTION | OF_ROUTING | OF_CACHE_CONTENTS | _OF_OTHER_TASKS


class ReadingWorker(DevicelessWorker):
    """A worker that stands in for the runner, and so reads the scheduler's messages itself."""

    has_cache = True
    known_fields: ClassVar[Iterable[str]] = ()
    """More fields, as "Message.field", that a subclass acts on or may ignore."""

    def init_device(self) -> None:
        super().init_device()
        own = (each for base in type(self).__mro__ for each in vars(base).get("known_fields", ()))
        self.reader = Reader({*ACTED_ON, *HARMLESS, *own})
        self._is_serving = False
        speculation = self.config.speculative_config
        self._draft_length = speculation.num_speculative_tokens if speculation else 0
        _watch_calls()

    def initialize_from_config(self, cache_config: Any) -> None:
        self.reader.receive_settings("KVCacheConfig", cache_config)

    def read_step(self, scheduled: Any) -> None:
        self._is_serving = True
        for name, message in _messages(scheduled):
            self.reader.receive(name, message)
        if scheduled.total_num_scheduled_tokens:
            self.reader.work()

    def read_masks(self, grammar_output: Any) -> None:
        if grammar_output is not None:
            self.reader.receive("GrammarOutput", grammar_output)
            self.reader.work()

    def call(self, method: str, run: Callable[[], Any]) -> Any:
        """A method that the worker has no code for is a message too, and so is a new argument."""
        kind: Any = type(self)
        is_known = _has_code_for(kind, method)
        if self._is_serving and not is_known:
            self.reader.ignore([f"Worker.{method}"])
        try:
            return run()
        except Exception as error:
            if not is_known or (isinstance(error, TypeError) and f".{method}() " in str(error)):
                self.reader.ignore([f"Worker.{method}"])
                self.reader.work()
            raise


@contextlib.contextmanager
def passed_on(scheduled: Any) -> Iterator[None]:
    """For a step that the engine's own runner gets with its cache blocks left out.

    The runner's exceptions are the engine's, unless the code that raised reads an unknown field.
    That field may be about what was left out.
    """
    try:
        yield
    except Exception as error:
        codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
        names = {name for each in codes for name in (*each.co_names, *each.co_consts)}
        raised_by_the_kit = codes[-1].co_filename.startswith(str(Path(__file__).parents[1]))
        reader = Reader(_ALL)
        for name, message in _messages(scheduled):
            fields = unknown(name, message, _ALL)
            reader.ignore(f"{name}.{it}" for it in fields if raised_by_the_kit or it in names)
        reader.work()
        raise


def unknown_in(scheduled: Any) -> list[str]:
    """The fields of a step that only the engine's own runner can read."""
    return unknown("SchedulerOutput", scheduled, _ALL)


def _messages(scheduled: Any) -> Iterator[tuple[str, Any]]:
    yield "SchedulerOutput", scheduled
    yield "CachedRequestData", scheduled.scheduled_cached_reqs
    yield from (("NewRequestData", each) for each in scheduled.scheduled_new_reqs)


@functools.cache
def _has_code_for(worker: type, method: str) -> bool:
    classes = worker.__mro__[: worker.__mro__.index(DevicelessWorker) + 1]
    return any(method in vars(each) for each in classes)


@functools.cache
def _watch_calls() -> None:
    executor = release.optional_module("v1.executor.uniproc_executor")
    if not hasattr(executor, "run_method"):
        return
    run = executor.run_method

    def watched(wrapper: Any, method: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(wrapper.worker, ReadingWorker):
            return run(wrapper, method, *args, **kwargs)
        name = method if isinstance(method, str) else "function"
        return wrapper.worker.call(name, lambda: run(wrapper, method, *args, **kwargs))

    executor.run_method = watched
