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
    """From one block to the next. This, `first` and `width` count words."""
    width: int
    """Of a slot."""


class _Scattered:
    """The slots of a layer that has padding or other layers between its blocks."""

    def __init__(self, words: memoryview, home: Home) -> None:
        self._words, self._home = words, home

    def __getitem__(self, slot: int) -> int:
        return self._words[self._place(slot)]

    def __setitem__(self, slot: int, value: int) -> None:
        self._words[self._place(slot)] = value

    def _place(self, slot: int) -> int:
        block, place = divmod(slot, self._home.slots)
        return self._home.first + block * self._home.stride + place * self._home.width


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

    def views(self) -> dict[str, Any]:
        """For `OracleModel.memory`."""
        return {name: self._view(home) for name, home in self.homes.items()}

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
                size = home.slots * home.width * WORD
                self._bytes[first * WORD : first * WORD + size] = bytes(size)

    def _view(self, home: Home) -> Any:
        if home.stride != home.slots * home.width:
            return _Scattered(self._words, home)
        return self._words[home.first :: home.width][: self._blocks * home.slots]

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
            return Home(group, 1, first, stride, stride)
        if not tensor[0].is_contiguous():
            raise Misfit("the kit cannot address a cache whose blocks are not in one piece")
        return Home(group, block_size, first, stride, tensor[0].nbytes // WORD // block_size)
