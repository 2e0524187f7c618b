"""The guards, their numbered requirements, and the profiles that group them."""

from __future__ import annotations

from typing import NamedTuple

from . import caches, calls, harm, replies, sampling, streams, text
from .requirement import Requirement as Requirement

CORE = ("offsets", "padding", "unassigned", "vocab_cost")
HARDENED = ("token_ids", "lengths", "limits", "numbers", "grammars", "neighbours")
TRAFFIC = ("cancellation", "batching", "caching")
API = ("bodies", "chat", "tools", "media", "pooling")
SERVING = TRAFFIC + API
OF_REPLIES = ("replies", "streams", "text", "sampling", "calls")
OF_CACHES = ("layouts", "transfers")
EXACT = OF_REPLIES + OF_CACHES
PROFILES = {
    "core": CORE,
    "hardened": CORE + HARDENED,
    "serving": CORE + HARDENED + SERVING,
    "exact": CORE + HARDENED + SERVING + EXACT,
}
OPTIONAL = SERVING + EXACT
"""An engine that refuses each legal request of such a guard does not offer it."""


class Stall(NamedTuple):
    ratio: int
    seconds: float


STALL = Stall(20, 0.5)
"""A request is held up if it takes this many times as long as alone, and at least this long."""


_ALL = (*harm.ALL, *replies.ALL, *streams.ALL, *text.ALL, *sampling.ALL, *calls.ALL, *caches.ALL)
REQUIREMENTS = {each.id: each for each in _ALL}

_OF_THE_RUN = (
    Requirement("RUN-1").worded(
        "The legal requests that find out what the engine offers do it no harm."
    ),
    Requirement("RUN-2").worded(
        "The engine goes on serving when it is sent only legal requests, or none."
    ),
    Requirement("RUN-3").worded("The engine does not fail at random."),
)
INCIDENTS = {each.id: each for each in _OF_THE_RUN}
"""No check is about these. Harm that breaks one fails the guard that was running."""
