"""How each kind of layer uses the cache's blocks. A model has one layout or several."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...contract.stepping import CONTEXT, Setup


class Page(NamedTuple):
    """The positions that one block holds for a request."""

    layout: Layout
    start: int
    stop: int


class Layout:
    """Full attention. The other kinds differ from it."""

    layers: Sequence[str] = ("full",)
    """Those that live in its blocks."""
    lookahead = 0
    """On how many of the tokens after it a position depends."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.size = setup, largest_block(setup)

    def first_read(self, start: int) -> int:
        return 0

    def read(self, start: int) -> Iterable[Page]:
        """What a step that begins there needs of the earlier ones."""
        return self.pages(self.first_read(start), start)

    def cut(self, start: int, stop: int) -> int:
        """Where a step must end that could go as far as `stop`."""
        return stop

    def written(self, start: int, stop: int, drafts: int) -> Iterable[Page]:
        return self.pages(start, stop + drafts)

    def ends(self, page: Page) -> Iterable[int]:
        """The lengths of the prefixes that can be found in this page."""
        unit = self.setup.match_unit or self.size
        return range(page.start + unit, page.stop + 1, unit)

    def is_spent(self, page: Page, computed: int) -> bool:
        return page.stop <= self.first_read(computed)

    def pages(self, start: int, stop: int) -> Iterable[Page]:
        starts = range(start - start % self.size, stop, self.size) if start < stop else ()
        return (Page(self, each, each + self.size) for each in starts)


class Window(Layout):
    layers = ("window",)

    def __init__(self, setup: Setup) -> None:
        self.setup, self.size = setup, setup.block_size

    def first_read(self, start: int) -> int:
        return max(0, start + 1 - self.setup.window)


class Local(Layout):
    layers = ("local",)

    def first_read(self, start: int) -> int:
        return start - start % self.setup.local_chunk


class Recurrent(Layout):
    """A block holds the state after one position, and each step writes new blocks."""

    layers = ("state",)

    def __init__(self, setup: Setup) -> None:
        self.setup, self.size = setup, 1

    def first_read(self, start: int) -> int:
        return max(0, start - 1)

    def cut(self, start: int, stop: int) -> int:
        """Without checkpoints, only a step that ends where a hit can end leaves a state there."""
        edge = self.last_edge(stop)
        return edge if edge > start and not self.setup.checkpoints else stop

    def written(self, start: int, stop: int, drafts: int) -> Iterable[Page]:
        if self.setup.checkpoints and (edge := self.last_edge(stop)) > start:
            yield Page(self, edge - 1, edge)
        yield from self.pages(stop - 1, stop + drafts)

    def ends(self, page: Page) -> Iterable[int]:
        return [] if page.stop % hit_unit(self.setup) else [page.stop]

    def is_spent(self, page: Page, computed: int) -> bool:
        return page.stop != computed

    def last_edge(self, stop: int) -> int:
        return stop - 1 - (stop - 1) % hit_unit(self.setup)


class Drafter(Layout):
    """The drafter's layer shares the blocks of full attention, if the model has that."""

    lookahead = 1

    def __init__(self, setup: Setup, beside: Sequence[str]) -> None:
        super().__init__(setup)
        self.layers = (*beside, "drafter")

    def written(self, start: int, stop: int, drafts: int) -> Iterable[Page]:
        return self.pages(start, stop + drafts + guesses(self.setup, stop + drafts))


class WindowDrafter(Drafter):
    lookahead = 0

    def first_read(self, start: int) -> int:
        return max(0, start + 1 - self.setup.drafter_window)


def guesses(setup: Setup, computed: int) -> int:
    """How many positions the drafter writes beyond those that the model has computed."""
    return max(0, min(setup.draft_length, CONTEXT - computed))


def largest_block(setup: Setup) -> int:
    return setup.block_size * 2 if setup.unequal_blocks else setup.block_size


def hit_unit(setup: Setup) -> int:
    """A hit ends at a multiple of this."""
    return setup.match_unit or largest_block(setup)
