"""The cache's memory, as vLLM lays it out: real tensors, in which groups overlay each other."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from .....checks.scenario import Misfit
from ...compat import release
from .layers import WORD, oracle_name


class Home(NamedTuple):
    """Where a layer's blocks lie."""

    group: int
    slots: int
    """Of a block."""
    first: int
    stride: int
    """From one block to the next. This and `first` count words."""


class Memory:
    def __init__(self, config: Any, cache: Any) -> None:
        layout = config.cache_config.get_resolved_kv_cache_layout()
        allocate = release.module("v1.worker.utils").allocate_kv_cache
        self.tensors: dict[str, torch.Tensor] = allocate(
            cache, torch.device("cpu"), layout, allocate=self._allocate
        )
        """By vLLM's name for each layer."""
        self.homes = {
            oracle_name(layer): self._home(layer, number, group.block_size)
            for number, group in enumerate(cache.kv_cache_groups)
            for layer in group.layer_names
        }
        self._blocks = cache.num_blocks

    def views(self) -> dict[str, memoryview]:
        """For `OracleModel.memory`."""
        return {
            name: self._words[home.first :: home.stride // home.slots][: self._blocks * home.slots]
            for name, home in self.homes.items()
        }

    def at(self, address: int, size: int) -> memoryview:
        """So many bytes, as words."""
        first = (address - self._buffer.data_ptr()) // WORD
        return self._words[first : first + size // WORD]

    def clear(self) -> None:
        self._buffer.zero_()

    def zero_block_ids(self, blocks: Iterable[int]) -> None:
        """In place of the kernel of `KVBlockZeroer`, which passes over recurrent layers."""
        for name, home in self.homes.items():
            for block in blocks if name != "state" else ():
                first = home.first + block * home.stride
                self._bytes[first * WORD : (first + home.stride) * WORD] = bytes(home.stride * WORD)

    def _allocate(self, size: int) -> torch.Tensor:
        self._bytes = memoryview(bytearray(size))
        self._words = self._bytes.cast("q")
        self._buffer = torch.frombuffer(self._bytes, dtype=torch.int8)
        return self._buffer

    def _home(self, layer: str, group: int, block_size: int) -> Home:
        tensor = self.tensors[layer]
        first = (tensor.data_ptr() - self._buffer.data_ptr()) // WORD
        stride = tensor.stride(0) * tensor.element_size() // WORD
        if oracle_name(layer) == "state":
            return Home(group, 1, first, stride)
        if not tensor.is_contiguous():
            raise Misfit("the kit cannot address a cache whose blocks are padded or interleaved")
        return Home(group, block_size, first, stride)
