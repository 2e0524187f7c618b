"""A cache that also copies each full block to the host, and loads it back for a hit."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Mapping, Sequence

from ...contract.copying import Copier
from ...contract.oracle import OracleModel
from ...contract.stepping import PAGE, Setup
from .cache import PagedCache
from .jobs import Job
from .layouts import Layout, Page


@dataclasses.dataclass(eq=False)
class Store:
    job: Job
    name: Hashable
    block: int
    copy: memoryview


@dataclasses.dataclass(eq=False)
class Load:
    job: Job
    blocks: dict[Hashable, int]
    """By name."""


class Offloading(PagedCache):
    def __init__(self, setup: Setup, layouts: Sequence[Layout], model: OracleModel) -> None:
        super().__init__(setup, layouts)
        self.model, self.copier = model, Copier(setup, model)
        self.capacity = setup.offload_bytes // PAGE or math.inf
        self.host: dict[Hashable, memoryview] = {}  # The first is the next to be evicted.
        self.stores: dict[Hashable, Store] = {}

    def has(self, name: Hashable) -> bool:
        return super().has(name) or name in self.host

    def fetch(self, job: Job, wanted: Mapping[Page, Hashable]) -> None:
        away = {page: name for page, name in wanted.items() if name not in self.published}
        super().fetch(job, {page: name for page, name in wanted.items() if page not in away})
        if away:
            if job.blocks:
                self.model.note("load behind a hit", job.request.name)
            job.blocks |= {page: self.allocate() for page in away}
            self.load(job, {name: job.blocks[page] for page, name in away.items()})

    def load(self, job: Job, blocks: dict[Hashable, int]) -> None:
        """The load holds its blocks too, because its job may leave before it has ended."""
        job.load = load = Load(job, blocks)
        pairs = []
        for name, block in blocks.items():
            self.host[name] = self.host.pop(name)
            pairs.append((self.host[name], self.contents(self.take(block))))
        is_sync = self.setup.sync_loads
        self.copier.start("sync load" if is_sync else "load", load, pairs, job.request.name)
        if is_sync:
            self.copier.wait([load])
            self.settle()

    def loaded(self, load: Load, is_done: bool) -> None:
        if load.job.load is load and is_done:
            load.job.load = None
            for name, block in load.blocks.items():
                self.offer(name, block)
        elif load.job.load is load:  # It begins again, and does not ask for these twice.
            self.drop(load.job)
            for name in load.blocks:
                self.host.pop(name, None)
        self.release(load.blocks.values())

    def publish(self, job: Job, start: int) -> None:
        super().publish(job, start)
        most = job.computed if self.setup.offload_output else job.request.prompt_length
        for page, block in job.blocks.items():
            if start < page.stop <= min(job.computed, most) and page.layout.ends(page):
                self.store(job, self.name(job, page.layout, page.stop), block)

    def store(self, job: Job, name: Hashable, block: int) -> None:
        if name in self.host or name in self.stores:
            return
        if len(self.host) + len(self.stores) >= self.capacity:
            if not self.host:
                return
            del self.host[next(iter(self.host))]
        copy = memoryview(bytearray(8 * self.width)).cast("q")
        store = self.stores[name] = Store(job, name, block, copy)
        self.copier.start("store", store, [(self.contents(block), copy)], job.request.name)

    def stored(self, store: Store, is_done: bool) -> None:
        del self.stores[store.name]
        if is_done:
            self.host[store.name] = store.copy

    def evict(self, block: int) -> None:
        """It is about to be written, so no store may still read it."""
        super().evict(block)
        self.copier.wait([each for each in self.stores.values() if each.block == block])

    def tick(self) -> None:
        self.copier.tick()
        self.settle()

    def settle(self) -> None:
        for transfer, is_done in self.copier.take_ended():
            if isinstance(transfer, Store):
                self.stored(transfer, is_done)
            elif isinstance(transfer, Load):
                self.loaded(transfer, is_done)

    def is_idle(self) -> bool:
        return self.copier.is_idle

    def reset(self, fully: bool) -> None:
        super().reset(fully)
        if fully:
            self.copier.wait(list(self.stores.values()))
            self.settle()
            self.host.clear()
