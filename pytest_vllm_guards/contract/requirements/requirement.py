"""A numbered requirement of a guard."""

from __future__ import annotations

import dataclasses

from .. import Expectation


@dataclasses.dataclass(frozen=True)
class Requirement:
    id: str
    guard: str = ""
    expectation: Expectation | None = None
    """The class of its cases, unless one states its own. None if its checks ask other things."""
    main: bool = False
    """The guard cannot pass unless a fixed case of this requirement did."""
    text: str = ""
    fix: str = ""
    """Only where it is about one fault, so that the advice fits each failure."""
    source: str = ""
    """What says that a reply must be so: a published schema, an engine's docs, or arithmetic."""

    def worded(self, text: str, fix: str = "") -> Requirement:
        return dataclasses.replace(self, text=text, fix=fix)

    @property
    def defence_in_depth(self) -> bool:
        """Only the kit's own calls are known to reach what it is about."""
        return self.id in ("GRA-5", "GRA-6")

    @property
    def unseen_by_clients(self) -> bool:
        """To break its rule changes no reply by itself."""
        return self.id in ("PAD-1", "PAD-2", "UNA-2")
