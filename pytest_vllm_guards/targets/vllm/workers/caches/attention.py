"""The oracle's layers as a KV connector meets them: in the forward context, and in its hooks."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from ...compat import release
from .fit import Part, misfit
from .layers import oracle_name

_backends = release.module("v1.attention.backend")
_layers = release.module("model_executor.layers.attention_layer_base")
_HOOKS = {"wait_for_layer_load", "save_kv_layer"}


def show_layers(worker: Any) -> None:
    """Where the engine keeps a real model's."""
    layers = {name: _Layer(name, each) for name, each in worker.memory.tensors.items()}
    worker.config.compilation_config.static_forward_context.update(layers)


class _Backend(_backends.AttentionBackend):  # type: ignore[name-defined]
    @staticmethod
    def get_name() -> str:
        return "ORACLE"


@_layers.AttentionLayerBase.register
class _Layer:
    def __init__(self, name: str, cache: torch.Tensor) -> None:
        self.layer_name, self.kv_cache = name, cache

    def get_attn_backend(self) -> type:
        return _Backend


class Hooks:
    """Gives the runner its slot mappings and attention metadata, and calls the connector as
    attention layers do. The oracle runs all layers at once, so each is awaited before any is saved.
    """

    def __init__(self, worker: Any, connector: Any) -> None:
        _check_the_engines_layers()
        self._worker, self._connector, runner = worker, connector, worker.runner
        self._layers = [each for each in worker.memory.tensors if oracle_name(each) != "state"]
        self._metadata: dict[str, Any] = {}
        runner.block_tables.compute_slot_mappings = self._slot_mappings
        runner.model_state.prepare_attn = lambda *_, **__: self._metadata
        worker.forward = self._forward

    def _slot_mappings(self, *_: Any, **__: Any) -> list[torch.Tensor]:
        groups = self._worker.cache.kv_cache_groups
        found = [self._of_a_group(number, each.block_size) for number, each in enumerate(groups)]
        pairs = zip(groups, found, strict=True)
        self._metadata = {name: it for group, it in pairs for name in group.layer_names}
        return [each.slot_mapping for each in found]

    def _of_a_group(self, group: int, size: int) -> Part:
        """What the metadata of most backends has."""
        worker, runner = self._worker, self._worker.runner
        counts = worker._counts
        rows = runner.block_tables.rows[group][
            [runner.req_states.req_id_to_index[it] for it in counts]
        ]
        starts = [worker.sequences[each].position for each in counts]
        spans = [range(at, at + n) for at, n in zip(starts, counts.values(), strict=True)]
        slots = [
            row[at // size] * size + at % size
            for row, span in zip(rows.tolist(), spans, strict=True)
            for at in span
        ]
        return Part(
            slot_mapping=torch.tensor(slots),
            block_table=torch.from_numpy(rows),
            seq_lens=torch.tensor([each.stop for each in spans]),
            query_start_loc=torch.tensor([0, *itertools.accumulate(counts.values())]),
            num_actual_tokens=len(slots),
        )

    def _forward(self) -> None:
        for layer in self._layers:
            self._connector.wait_for_layer_load(layer)
        type(self._worker).forward(self._worker)
        for layer in self._layers:
            cache = self._worker.memory.tensors[layer]
            self._connector.save_kv_layer(layer, cache, self._metadata[layer])


def _check_the_engines_layers() -> None:
    """They must call the connector's hooks that `Hooks` does, and no other."""

    def attend(layer_name: str) -> None:
        pass

    source = release.module("model_executor.layers.attention.kv_transfer_utils")
    interface = release.module("distributed.kv_transfer.kv_connector.v1.base").KVConnectorBase_V1
    names = source.maybe_transfer_kv_layer(attend).__code__.co_names
    if (called := set(names).intersection(dir(interface)) - {"has_connector_metadata"}) != _HOOKS:
        raise misfit(f"its attention layers call the connector's {', '.join(sorted(called))}")
