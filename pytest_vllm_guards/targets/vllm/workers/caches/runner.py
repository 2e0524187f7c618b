"""vLLM's own GPU model runner, with the parts that only a device can run left to the worker.

So the order of a step is the installed code's: when stores are awaited, blocks zeroed and copied,
states moved, loads started and drafts made. A fork that changes that order is seen to.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...compat import release, runner
from . import drift, parts
from .fit import Part, misfit

_source = release.module("v1.worker.gpu.model_runner")
_connectors = release.module("v1.worker.gpu.kv_connector")
_CPU = torch.device("cpu")
_REPLACED = ("gather_batch_req_state", "prepare_inputs", "sample")
_OF_THE_CACHE = {"kv_connector", "kv_caches", "kv_block_zeroer", "block_tables", "encoder_cache"}


class Runner(_source.GPUModelRunner):  # type: ignore[name-defined]
    def __init__(self, config: Any, cache: Any, memory: Any, device: parts.Device) -> None:
        self._like_a_real_one(config, cache)
        self._device = device
        self.kv_caches, self.kv_block_zeroer = list(memory.tensors.values()), memory
        self.kv_caches_by_layer = memory.tensors
        self.req_states = _source.RequestState(
            self.max_num_reqs, self.max_model_len, 1, self.num_speculative_steps, 1, _CPU
        )
        self.req_states.apply_staged_writes = self._drop_staged_writes
        self.block_tables = BlockTables(config, cache)
        self.model_state = parts.StateStandIn(device)
        self.model = parts.ModelStandIn(device)
        self.speculator = parts.SpeculatorStandIn(device) if self.num_speculative_steps else None
        self.sampler, self.prompt_logprobs_worker = parts.SamplerStandIn(), parts.SamplerStandIn()

    def renew(self, encoder_cache: Any, connector: Any) -> None:
        """For the next schedule. `connector` is the worker's side of one, or None."""
        self.req_states.free_indices.sort()
        self.block_tables.clear()
        self.encoder_cache, self.uses_inputs_embeds = encoder_cache, encoder_cache is not None
        self.draft_tokens_handler = _source.DraftTokensHandler(_CPU)
        release.module("distributed.kv_transfer.kv_transfer_state")._KV_CONNECTOR_AGENT = connector
        given = {
            "kv_cache_config": self.kv_cache_config,
            "kv_caches_dict": self.kv_caches_by_layer,
            "output_copy_stream": self.output_copy_stream,
        }
        _, *wanted = _parameters(_connectors.get_kv_connector)
        self.kv_connector = _connectors.get_kv_connector(self._config, *map(given.get, wanted))

    def gather_batch_req_state(self, scheduler_output: Any, dummy_run: bool) -> tuple[Any, None]:
        count = scheduler_output.total_num_scheduled_tokens
        return Part(num_tokens=count, decode_graph_eligible=False), None

    def prepare_inputs(self, scheduler_output: Any, *_: Any) -> Any:
        requests = list(scheduler_output.num_scheduled_tokens)
        count = scheduler_output.total_num_scheduled_tokens
        return Part(
            **dict.fromkeys(("input_ids", "positions", "is_padding", "query_start_loc")),
            req_ids=requests,
            num_reqs=len(requests),
            num_reqs_after_padding=len(requests),
            idx_mapping=parts.tensor_of(
                *map(self.req_states.req_id_to_index.__getitem__, requests)
            ),
            num_tokens=count,
            num_tokens_after_padding=count,
            num_draft_tokens_per_req=None,
            has_structured_output_reqs=False,
        )

    def sample(self, *_: Any) -> tuple[Any, None, None]:
        return Part(sampled_token_ids=self._device.sample()), None, None

    def draft_context(self) -> Any:
        return contextlib.nullcontext()

    def _like_a_real_one(self, config: Any, cache: Any) -> None:
        """Whatever else a release or a fork keeps in its runner is as its own start leaves it."""
        for name, value in vars(_real_runner(config, cache)).items():
            self.__dict__[name] = (
                copy.copy(value) if isinstance(value, dict | list | set) else value
            )
            if name.endswith("_config") and hasattr(config, name):
                self.__dict__[name] = getattr(config, name)
        self._config = self.__dict__[f"{release.package()}_config"] = config
        self.kv_cache_config, self.max_model_len = cache, config.model_config.max_model_len
        self.max_num_reqs = config.scheduler_config.max_num_seqs
        self.num_speculative_steps = config.num_speculative_tokens

    def _drop_staged_writes(self) -> None:
        """The worker keeps each request's tokens itself."""
        states = self.req_states
        for each in (states.total_len, states.all_token_ids, states.num_computed_tokens):
            each.clear_staged_writes()


class BlockTables(_source.BlockTables):  # type: ignore[name-defined]
    """The engine's own, but for the kernels that write and gather."""

    def __init__(self, config: Any, cache: Any) -> None:
        groups, length = cache.kv_cache_groups, config.model_config.max_model_len
        widths = [each.block_table_width(config, length) for each in groups]
        sizes, seats = [each.block_size for each in groups], config.scheduler_config.max_num_seqs
        super().__init__(sizes, seats, 1, widths, _CPU)
        self.rows = [each.gpu.numpy() for each in self.block_tables]
        """For each group and seat, its blocks. Past a request's last are an earlier one's."""
        self._staged: list[tuple[Any, int, int, Sequence[int]]] = []
        for table, rows in zip(self.block_tables, self.rows, strict=True):
            table.stage_write = functools.partial(self._stage, rows)

    def apply_staged_writes(self) -> None:
        for rows, seat, start, blocks in self._staged:
            rows[seat, start : start + len(blocks)] = blocks
        self._staged.clear()

    def gather_block_tables(self, *_: Any, **__: Any) -> tuple[()]:
        return ()

    def compute_slot_mappings(self, *_: Any, **__: Any) -> tuple[()]:
        return ()

    def clear(self) -> None:
        for rows in self.rows:
            rows.fill(0)

    def _stage(self, rows: Any, seat: int, start: int, blocks: Sequence[int]) -> None:
        if len(blocks):
            self._staged.append((rows, seat, start, list(blocks)))


@functools.cache
def fields_read() -> set[str]:
    """The names in the runner's code that does run. A message's field among them is acted on."""
    connector = _connectors.ActiveKVConnector
    own = drift.names_in(Runner, "execute_model", taking="scheduler_output")
    return own | drift.names_in(connector, *vars(connector))


_REAL: list[Any] = []


def _real_runner(config: Any, cache: Any) -> Any:
    """One for the process, made for the plainest form of the first configuration."""
    if not _REAL:
        drift.require_methods(_source.GPUModelRunner, _REPLACED)
        drift.require_methods(_source.BlockTables, ["apply_staged_writes"])
        drift.require_methods(parts.StateStandIn.__bases__[0], vars(parts.StateStandIn))
        for name in _REPLACED:
            if uses := drift.names_in(_source.GPUModelRunner, name) & _OF_THE_CACHE:
                reason = f"its {name}, which needs a device, now uses {', '.join(sorted(uses))}"
                raise misfit(reason)
        plain = copy.copy(config)
        plain.speculative_config = plain.kv_transfer_config = None
        plain.parallel_config = type(config.parallel_config)()
        plain.scheduler_config = copy.copy(config.scheduler_config)
        plain.scheduler_config.max_num_seqs = plain.scheduler_config.max_num_batched_tokens = 256
        release.module("distributed.kv_transfer.kv_transfer_state")._KV_CONNECTOR_AGENT = None
        real = runner.load(plain, _CPU)
        runner.initialize_without_cache(real, plain, cache)
        # The process plays schedules, and has no runner but these.
        _source.AsyncOutput, _source.post_update = parts.OutputStandIn, parts.nothing
        _connectors.time = Part(
            monotonic=float
        )  # Polls are then due, whatever the machine's speed.
        _REAL.append(real)
    return _REAL[0]


@functools.cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)
