"""Where a recurrent layer's state lies, as vLLM's own Mamba code and its kernels decide it.

A request's state lives in a column of its block table, and each draft's in a later one. The runner
moves it before and after a step. The kit asks that code about one request at a time, and remembers
its answers. Only the copying of bytes is the kit's, and what the layer does in its columns.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ...compat import release
from . import drift
from .fit import Part, fitting
from .kernels import Kernel, is_kernel

_COPY = "_copy_mamba_state_block"
_HOOKS = ("add_request", "preprocess_state", "prepare_attn", "postprocess_state")
Moves = tuple[tuple[int, int], ...]
"""Each from a column to a column."""


class Place(NamedTuple):
    column: int
    accepted: int
    """The tokens that the last step gave, counted from `column`. The last has the state."""


class Mover:
    """One serves all engines with the same block size."""

    @fitting(is_proven=False)
    def __init__(self, config: Any) -> None:
        _use_plain_kernels()
        source = release.module("v1.worker.gpu.model_states.mamba_hybrid")
        runner = release.module("v1.worker.gpu.model_runner").GPUModelRunner
        drift.require_no_new_hook(source.MambaHybridModelState, _HOOKS, runner)
        state = source.MambaHybridModelState(config, torch.nn.Module(), None, torch.device("cpu"))
        kind = source.MambaSpecDecodeGPUContext
        unused = dict.fromkeys(each.name for each in dataclasses.fields(kind) if each.init)
        used = {
            "is_initialized": True,
            "num_states": 1,
            "block_size": config.cache_config.mamba_block_size,
            "num_accepted_tokens_snapshot": state.num_accepted_tokens_gpu.clone(),
        }
        state._mamba_ctx = kind(**unused | used)
        self._state, self._row = state, _numbers(0)
        self._columns = state._mamba_state_idx_gpu.numpy()
        self._accepted = state.num_accepted_tokens_gpu.numpy()
        self.before_a_step = functools.cache(self._before_a_step)
        self.after_a_step = functools.cache(self._after_a_step)

    def on_arrival(self, new: Any) -> Place:
        self._columns[0], self._accepted[0] = 0, 2  # As another request may have left them.
        self._state.add_request(0, new)
        return self._result()[0]

    @fitting(is_proven=False)
    def _before_a_step(self, place: Place, start: int, stop: int) -> tuple[Place, Moves]:
        self._columns[0], self._accepted[0] = place
        starts = _numbers(0, stop - start)
        batch = Part(num_reqs=1, idx_mapping=self._row, query_start_loc=starts)
        self._state.preprocess_state(batch, (), None, _numbers(start))
        return self._result()

    @fitting(is_proven=False)
    def _after_a_step(self, place: Place, sampled: int, computed: int) -> tuple[Place, Moves]:
        self._columns[0], self._accepted[0] = place
        self._state.postprocess_state(self._row, _numbers(sampled), _numbers(computed))
        return self._result()

    def _result(self) -> tuple[Place, Moves]:
        moves = tuple(_MOVES)
        _MOVES.clear()
        return Place(int(self._columns[0]), int(self._accepted[0])), moves


_MOVERS: dict[int, Mover] = {}
_MOVES: list[tuple[int, int]] = []


def mover_for(config: Any) -> Mover:
    size = config.cache_config.mamba_block_size
    if size not in _MOVERS:
        _MOVERS[size] = Mover(config)
    return _MOVERS[size]


@functools.cache
@fitting(is_proven=False)
def columns_for(spec: Any, stop: int, drafts: int) -> list[int]:
    """Those that the layer is given in a step that ends there: its state's, then each draft's."""
    pick = release.module("v1.attention.backends.utils").mamba_get_block_table_tensor
    every = torch.arange(stop + drafts + 1, dtype=torch.int32)
    return list(pick(every[None], _numbers(stop), spec, True, drafts)[0].tolist())


class Checkpoints:
    """Asks vLLM's own builder where a prompt's step also saves its state on the way."""

    def __init__(self, config: Any, spec: Any, group: int) -> None:
        self._source, self._group = release.module("model_executor.layers.mamba.checkpoint"), group
        kind = self._source.MambaPrefillCheckpointBuilder
        takes_the_spec = "kv_cache_spec" in inspect.signature(kind).parameters
        self._builder = kind(config, spec, 1) if takes_the_spec else kind(config, 1)

    def of(
        self, scheduled: Any, request: str, span: range, blocks: Sequence[int]
    ) -> dict[int, int]:
        """The block for a position, if the step has a checkpoint."""
        ordered = None
        if hasattr(scheduled, "mamba_prefill_checkpoints"):
            align = self._source.align_mamba_prefill_checkpoints
            if not (ordered := align(scheduled.mamba_prefill_checkpoints, [request])):
                return {}
        starts = _numbers(0, len(span))
        batch = Part(
            query_start_loc=starts,
            query_start_loc_cpu=starts,
            seq_lens_cpu_upper_bound=_numbers(span.stop),
            block_table_tensor=_numbers(*blocks)[None],
            mamba_prefill_checkpoints=ordered and ordered.get(self._group),
        )
        if (found := self._builder.build(batch, [0])) is None:
            return {}
        offset, block = int(found.checkpoint_offsets[0]), int(found.state_indices[0])
        return {span.start + offset - 1: block} if offset and block else {}


def _numbers(*values: int) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.int32)


def _copy(state: int, row: int, source: int, target: int, accepted: int, *_: Any) -> None:
    _MOVES.append((source + accepted, target))


@functools.cache
def _use_plain_kernels() -> None:
    """No model with such layers runs in this process, so the real kernels are not missed."""
    found = [
        (module, name, Kernel(kernel, {_COPY: _copy}))
        for home in ("v1.worker.gpu.model_states.mamba_hybrid", "v1.worker.mamba_utils")
        for module in [release.module(home)]
        for name, kernel in vars(module).items()
        if is_kernel(kernel) and name.endswith("_kernel")
    ]
    for module, name, kernel in found:
        setattr(module, name, kernel)
