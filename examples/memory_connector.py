"""A small KV connector for vLLM, to try the option `connector` with. See docs/exact/connectors.md.

It keeps each full block of a prompt in a dictionary that all its instances in a process share, so
it serves one engine that loads its own prompts again, or a prefiller and a decoder.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorMetadata,
)

Key = tuple[str | None, tuple[int, ...]]
"""A request's salt, and its tokens up to a block's end."""

STORE: dict[Key, dict[str, torch.Tensor]] = {}
"""For each block, its contents in each layer."""


@dataclasses.dataclass
class Copies(KVConnectorMetadata):
    """What the worker does in one step: each a key, and a block of the engine's cache."""

    loads: list[tuple[Key, int]] = dataclasses.field(default_factory=list)
    saves: list[tuple[Key, int]] = dataclasses.field(default_factory=list)


class MemoryConnector(KVConnectorBase_V1):
    def __init__(self, vllm_config: Any, role: Any, kv_cache_config: Any) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        self.size: int = vllm_config.cache_config.block_size
        self.requests: dict[str, Any] = {}
        self.hits: dict[str, int] = {}
        self.copies = Copies()

    # The scheduler's side.

    def key(self, request: Any, place: int) -> Key:
        return request.cache_salt, tuple(request.prompt_token_ids[: (place + 1) * self.size])

    def get_num_new_matched_tokens(self, request: Any, computed: int) -> tuple[int, bool]:
        """The last token is left to the model, which must sample after it."""
        place = self.hits[request.request_id] = computed // self.size
        most = (request.num_prompt_tokens - 1) // self.size
        while place < most and self.key(request, place) in STORE:
            place += 1
        return place * self.size - computed, False

    def update_state_after_alloc(self, request: Any, blocks: Any, external: int) -> None:
        self.requests[request.request_id] = request
        first = self.hits.pop(request.request_id, 0)
        places = range(first, first + external // self.size)
        self.copies.loads += self.blocks_at(request, places)

    def build_connector_meta(self, scheduled: Any) -> Copies:
        for name, count in scheduled.num_scheduled_tokens.items():
            request = self.requests[name]
            start = request.num_computed_tokens
            stop = min(start + count, request.num_prompt_tokens)
            places = range(start // self.size, stop // self.size)
            self.copies.saves += self.blocks_at(request, places)
        copies, self.copies = self.copies, Copies()
        return copies

    def request_finished(self, request: Any, block_ids: Any) -> tuple[bool, None]:
        self.requests.pop(request.request_id, None)
        self.hits.pop(request.request_id, None)
        return False, None

    def blocks_at(self, request: Any, places: range) -> Iterator[tuple[Key, int]]:
        (blocks,) = self._kv_cache_manager.get_block_ids(request.request_id)
        return ((self.key(request, place), blocks[place]) for place in places)

    # The worker's side.

    def register_kv_caches(self, kv_caches: dict[str, torch.Tensor]) -> None:
        self.caches = kv_caches

    def start_load_kv(self, forward_context: Any, **_: Any) -> None:
        """Each layer is loaded when the model comes to it."""

    def wait_for_layer_load(self, layer_name: str) -> None:
        for key, block in self._get_connector_metadata().loads:
            self.caches[layer_name][block] = STORE[key][layer_name]

    def save_kv_layer(self, layer_name: str, kv_layer: torch.Tensor, *_: Any, **__: Any) -> None:
        for key, block in self._get_connector_metadata().saves:
            STORE.setdefault(key, {})[layer_name] = kv_layer[block].clone()

    def wait_for_save(self) -> None:
        """Each save has ended by the time it returns."""
