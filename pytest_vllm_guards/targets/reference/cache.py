"""The KV cache's blocks. A full one is kept after its last user, until its place is needed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from ...contract.stepping import Setup
from .jobs import Job
from .layouts import Layout, Page, hit_unit, largest_block
from .wire import CoreRequest


class PagedCache:
    def __init__(self, setup: Setup, layouts: Sequence[Layout]) -> None:
        self.setup, self.layouts = setup, layouts
        self.size = setup.cache_tokens // setup.block_size
        self.free = dict.fromkeys(range(self.size))  # The first is the next to be evicted.
        self.users: Counter[int] = Counter()
        self.published: dict[Hashable, int] = {}
        self.names: dict[int, list[Hashable]] = {}
        self.width = 2 * largest_block(setup)  # Two layers can share a block.
        self.memory = memoryview(bytearray(8 * self.width * self.size)).cast("q")

    def contents(self, block: int) -> memoryview:
        return self.memory[block * self.width : (block + 1) * self.width]

    def views(self) -> dict[str, memoryview]:
        """Each layer's slots. All lie in the one memory, so a block's next user overwrites it."""
        return {
            layer: self.memory[offset :: self.width // each.size]
            for each in self.layouts
            for offset, layer in enumerate(each.layers)
        }

    def key(self, request: CoreRequest, tokens: Sequence[int]) -> Hashable:
        """All that the block which ends with these tokens depends on, or must not be shared by."""
        embedded = min(len(request.prompt_embeddings or ()), len(tokens))
        images = tuple(each for each in request.images if each[0] < len(tokens))
        return request.salt, request.adapter, embedded, images, *tokens

    def name(self, job: Job, layout: Layout, end: int) -> Hashable:
        return layout.layers, self.key(job.request, job.tokens[: end + layout.lookahead])

    def has(self, name: Hashable) -> bool:
        return name in self.published

    def reuse(self, job: Job) -> bool:
        """Give it the longest prefix of which each layer has all that it reads, if that has room.

        The last token is always computed, because its logits are needed.
        """
        unit = hit_unit(self.setup)
        ends = reversed(range(0, len(job.tokens), unit))
        end = next(it for it in ends if all(self.has(name) for _, name in self.read(job, it)))
        wanted = dict(self.read(job, end))
        if has_room := self.cost(wanted, end) <= len(self.free):
            job.computed = end
            self.fetch(job, wanted)
        return has_room

    def read(self, job: Job, end: int) -> Iterator[tuple[Page, Hashable]]:
        for layout in self.layouts:
            for page in layout.read(end):
                yield page, self.name(job, layout, min(page.stop, end))

    def cost(self, wanted: Mapping[Page, Hashable], end: int) -> int:
        """How many free blocks a hit takes."""
        found = [self.published.get(name) for name in wanted.values()]
        copies = sum(page.stop > end for page in wanted)
        return copies + sum(block is None or block in self.free for block in found)

    def fetch(self, job: Job, wanted: Mapping[Page, Hashable]) -> None:
        job.blocks = {page: self.take(self.published[name]) for page, name in wanted.items()}
        for page in wanted:
            if page.stop > job.computed:  # It will write the rest of this block.
                job.blocks[page] = self.copy(job.blocks[page])

    def copy(self, shared: int) -> int:
        own = self.allocate()
        self.contents(own)[:] = self.contents(shared)
        self.release([shared])
        return own

    def allocate(self) -> int:
        block = next(iter(self.free))
        self.evict(block)
        return self.take(block)

    def take(self, block: int) -> int:
        self.free.pop(block, None)
        self.users[block] += 1
        return block

    def publish(self, job: Job, start: int) -> None:
        """What it has computed since `start`. None of that is a draft."""
        for page, block in job.blocks.items():
            for end in page.layout.ends(page) if page.stop > start else ():
                if start < end <= job.computed:
                    self.offer(self.name(job, page.layout, end), block)

    def offer(self, name: Hashable, block: int) -> None:
        self.published[name] = block
        self.names.setdefault(block, []).append(name)

    def release(self, blocks: Iterable[int]) -> None:
        for block in reversed(list(blocks)):  # A prefix is of more use than what follows it.
            self.users[block] -= 1
            if not self.users[block]:
                self.free[block] = None

    def drop(self, job: Job) -> None:
        self.release(job.blocks.values())
        job.blocks, job.computed, job.load = {}, 0, None

    def evict(self, block: int) -> None:
        for name in self.names.pop(block, ()):
            if self.published.get(name) == block:
                del self.published[name]

    def tick(self) -> None:
        """A step begins."""

    def is_idle(self) -> bool:
        """Whether no transfer is under way."""
        return True

    def reset(self, fully: bool) -> None:
        self.published.clear()
        self.names.clear()
