"""The KV cache's blocks. A full one is kept after its last user, until its place is needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from .wire import CoreRequest


class PagedCache:
    def __init__(self, block_size: int, blocks: int) -> None:
        self.block_size, self.size = block_size, blocks
        self.free = dict.fromkeys(range(blocks))  # The first is the next to be evicted.
        self.users: Counter[int] = Counter()
        self.published: dict[Hashable, int] = {}
        self.keys: dict[int, Hashable] = {}

    def key(self, request: CoreRequest, tokens: Sequence[int]) -> Hashable:
        """All that the block which ends with these tokens depends on, or must not be shared by."""
        embedded = len(request.prompt_embeddings or ())
        return request.salt, request.adapter, min(embedded, len(tokens)), *tokens

    def reuse(self, request: CoreRequest, tokens: Sequence[int]) -> list[int]:
        """The blocks of the longest prefix that is cached."""
        blocks = []
        for end in range(self.block_size, len(tokens) + 1, self.block_size):
            if (block := self.published.get(self.key(request, tokens[:end]))) is None:
                break
            blocks.append(self.take(block))
        return blocks

    def allocate(self) -> int:
        block = next(iter(self.free))
        self.evict(block)
        return self.take(block)

    def take(self, block: int) -> int:
        self.free.pop(block, None)
        self.users[block] += 1
        return block

    def publish(self, request: CoreRequest, tokens: Sequence[int], blocks: Sequence[int]) -> None:
        """These tokens are computed, and none is a draft."""
        for number, block in enumerate(blocks[: len(tokens) // self.block_size], 1):
            if block not in self.keys:
                key = self.keys[block] = self.key(request, tokens[: number * self.block_size])
                self.published[key] = block

    def release(self, blocks: Sequence[int]) -> None:
        for block in reversed(blocks):  # A prefix is of more use than what follows it.
            self.users[block] -= 1
            if not self.users[block]:
                self.free[block] = None

    def evict(self, block: int) -> None:
        if self.published.get(key := self.keys.pop(block, None)) == block:
            del self.published[key]

    def reset(self) -> None:
        self.published.clear()
        self.keys.clear()
