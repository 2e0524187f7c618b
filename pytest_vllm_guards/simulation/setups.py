"""The setups of the schedules that are about the cache: their least size, and random ones."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..contract.stepping import CONTEXT, PAGE, Setup
from .schedules import stripped

Choices = dict[str, Sequence[Any]]
"""By field of `Setup`, the values to draw from."""

COMMON: Choices = {
    "block_size": (2, 4, 4, 8),
    "seats": (3, 6),
    "step_tokens": (12, 16, 24, 40),
    "chunk": (0, 0, 5),
    "draft_length": (0, 0, 1, 3),
    "async_scheduling": (False, True),
    "async_depth": (2, 2, 3),
    "overcommit": (False, True),
}
WINDOW: Choices = {
    "window": (3, 4, 5, 8, 9),
    "unequal_blocks": (False, False, True),
    "full_attention": (True, True, True, False),
    "retention": (0, None, 16),
}
LOCAL: Choices = {"local_chunk": (8, 16), "retention": (0, None)}
STATE: Choices = {
    "state": [True],
    "full_attention": (True, True, True, False),
    "retention": (0, 0, None),
}
CHECKPOINTS: Choices = {"checkpoints": [True], "shared_checkpoints": (False, True)}
PARTIAL_HITS: Choices = {"block_size": (4, 8), "match_unit": [2], "full_attention": [True]}
IMAGES: Choices = {"encoder_cache": (5, 8, 20)}
DRAFTER: Choices = {"drafter_cache": [True], "draft_length": (1, 2, 3)}
WINDOW_DRAFTER: Choices = DRAFTER | {"drafter_window": (4, 5, 8), "retention": (0, None)}
PIPELINE: Choices = {"stages": (2, 2, 3)}
SLOW: Choices = {
    "lag": (0, 2, 6),
    "failing": ("", "", "some"),
    "recompute": (False, True),
    "loads_at_once": (0, 0, 1),
}
OFFLOADING: Choices = SLOW | {
    "offload_bytes": (6 * PAGE, 20 * PAGE, 200 * PAGE),
    "offload_chunk": (1, 1, 2),
    "offload_output": (False, True),
    "offload_policy": ("lru", "arc"),
}


def drawn(dice: random.Random, choices: Choices, without: Collection[str] = ()) -> Setup:
    """`without` names the fields to leave at their defaults. Most caches are nearly full."""
    values = {name: dice.choice(each) for name, each in (COMMON | choices).items()}
    setup = realistic(stripped(Setup(core_only=True, **values), without))
    return sized(setup, dice.choice([0, 1, 3, 12]))


def realistic(setup: Setup) -> Setup:
    """Without what only tiny blocks make possible, or what means nothing beside the rest."""
    mends: list[tuple[object, Callable[[], dict[str, Any]]]] = [
        # Real blocks of such models hold hundreds of tokens, and so more than any draft.
        (setup.state, lambda: {"draft_length": min(setup.draft_length, setup.block_size - 1)}),
        (setup.state, lambda: {"unequal_blocks": False, "retention": setup.retention and None}),
        (not setup.draft_length, lambda: {"drafter_cache": False, "drafter_window": 0}),
        (not setup.full_attention, lambda: {"unequal_blocks": False}),
        (setup.stages > 1 and setup.draft_length, lambda: {"async_scheduling": True}),
    ]
    for applies, mend in mends:
        if applies:
            setup = dataclasses.replace(setup, **mend())
    return setup if setup.async_scheduling else stripped(setup, ["async_depth"])


def sized(setup: Setup, spare: int = 0) -> Setup:
    """With the blocks that one request can need in a full context, and so many to spare."""
    size = setup.block_size
    in_flight = setup.stages - 1 + (setup.async_depth if setup.async_scheduling else 1)
    whole = CONTEXT // size
    has_groups = setup.window or setup.local_chunk or setup.state
    blocks = whole if setup.full_attention or not has_groups else 0
    if setup.drafter_cache and (has_groups or setup.drafter_window):
        blocks += whole + bool(setup.drafter_window)
    for reach in filter(None, (setup.window, setup.local_chunk)):
        blocks += -(-min(reach + in_flight * setup.step_tokens, CONTEXT) // size) + 1
    if setup.state:
        blocks += 2 + setup.draft_length + setup.checkpoints
    return dataclasses.replace(setup, cache_tokens=max(blocks + spare, whole) * size)
