"""The simpler neighbours of a failed schedule that is about the cache. Each setup can exist."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from ..checks.calls import FEATURES
from ..contract.oracle import LETTERS
from ..contract.stepping import IMAGES, Ask, Move, Schedule, Setup, changes
from . import setups
from .schedules import stripped

_OF_ANY_TRANSFER = ("lag", "failing", "failed_blocks", "recompute", "loads_at_once")
_OF_OFFLOADING = ("offload_chunk", "offload_output", "offload_policy", "sync_loads")
_MEANINGLESS_WITHOUT = {
    "window": ("unequal_blocks",),
    "state": ("checkpoints", "shared_checkpoints"),
    "drafter_cache": ("drafter_window",),
    "failing": ("failed_blocks",),
    "offload_bytes": _OF_OFFLOADING + _OF_ANY_TRANSFER,
    "handover": _OF_ANY_TRANSFER,
    "own_connector": _OF_ANY_TRANSFER,
}
_MILDER: dict[str, Any] = {
    "abort-mid-step": "abort",
    "force-reset": "reset",
    "full-reset": "reset",
    "force-full-reset": "full-reset",
}


def without_a_feature(schedule: Schedule) -> Iterator[Schedule]:
    """What is left of these says which fault it is."""
    moves, setup = schedule.moves, schedule.setup
    for name in filter(FEATURES.__contains__, changes(setup)):
        yield from _without(schedule, [name])
    if setup.stages > 1:  # It may need only as many steps in flight.
        depth = setup.stages - 1 + (setup.async_depth if setup.async_scheduling else 1)
        deep = dataclasses.replace(setup, stages=1, async_scheduling=True, async_depth=depth)
        yield from _resized(schedule, deep)
    if any("full" in each.verb for each in moves):
        milder = (Move("reset") if "full" in each.verb else each for each in moves)
        yield Schedule(tuple(milder), setup)


def with_fewer_moves(schedule: Schedule) -> Iterator[Schedule]:
    for ask in reversed(schedule.asks if schedule.asks[1:] else ()):
        others = (it for it in schedule.moves if it.ask is not ask and it.name != ask.name)
        yield Schedule(tuple(others), schedule.setup)
    for place, move in reversed([*enumerate(schedule.moves)]):
        if not move.ask:
            yield _having(schedule, place)


def with_fewer_settings(schedule: Schedule) -> Iterator[Schedule]:
    setup = schedule.setup
    names = [each for each in changes(setup) if each not in ("core_only", "cache_tokens")]
    yield from _without(schedule, [each for each in names if each not in FEATURES])
    for name in names:
        yield from _without(schedule, [name])
    if setup.cache_tokens != Setup.cache_tokens:
        if _spare(roomy := stripped(setup, ["cache_tokens"])) >= 0:
            yield Schedule(schedule.moves, roomy)
        if _spare(setup) > 0:
            yield Schedule(schedule.moves, setups.sized(setup))


def with_less_of_each(schedule: Schedule) -> Iterator[Schedule]:
    setup, size = schedule.setup, schedule.setup.block_size
    if all(each.prompt[size:] for each in schedule.asks):  # What they share stays shared.
        moves = (_with_prompt(it, it.ask.prompt[size:]) if it.ask else it for it in schedule.moves)
        yield Schedule(tuple(moves), setup)
    for place, move in enumerate(schedule.moves):
        yield from (_having(schedule, place, each) for each in _milder(move, size))
    less: dict[str, Any] = {
        "lag": setup.lag // 2,
        "window": setup.window - size,
        "draft_length": 1,
        "stages": 2,
    }
    for name, value in less.items():
        if 0 < value < getattr(setup, name) and (name, value) != ("window", 1):
            yield from _resized(schedule, dataclasses.replace(setup, **{name: value}))


WAYS = (
    with_fewer_moves,
    with_fewer_settings,
    with_less_of_each,
    with_fewer_moves,
    without_a_feature,
)
"""In this order the trials soon become cheap."""


def _milder(move: Move, block_size: int) -> Iterator[Move]:
    if ask := move.ask:
        yield from (Move("send", stripped(ask, [it])) for it in changes(ask) if it != "max_tokens")
        for count in sorted({1, ask.max_tokens // 2} - {0, ask.max_tokens}):
            yield Move("send", dataclasses.replace(ask, max_tokens=count))
        length = len(ask.prompt)
        for end in sorted({length // 2, length - block_size, length - 1}):
            if end > 0:
                yield _with_prompt(move, ask.prompt[:end])
    elif move.verb in _MILDER:
        yield dataclasses.replace(move, verb=_MILDER[move.verb])
    elif move.count > 1:
        yield Move("step", count=move.count // 2)


def _with_prompt(move: Move, prompt: str) -> Move:
    assert isinstance(move.ask, Ask)
    return Move("send", dataclasses.replace(move.ask, prompt=prompt))


def _having(schedule: Schedule, place: int, *new: Move) -> Schedule:
    return Schedule((*schedule.moves[:place], *new, *schedule.moves[place + 1 :]), schedule.setup)


def _without(schedule: Schedule, names: Sequence[str]) -> Iterator[Schedule]:
    others = [each for name in names for each in _MEANINGLESS_WITHOUT.get(name, ())]
    if "encoder_cache" in names:
        moves = (_with_prompt(it, _as_text(it.ask)) if it.ask else it for it in schedule.moves)
        schedule = Schedule(tuple(moves), schedule.setup)
    return _resized(schedule, stripped(schedule.setup, [*names, *others]))


def _as_text(ask: Ask) -> str:
    return ask.prompt.translate(str.maketrans(IMAGES, LETTERS[-len(IMAGES) :]))


def _resized(schedule: Schedule, setup: Setup) -> Iterator[Schedule]:
    """A tight cache stays as tight, or a setting would seem needed for the blocks that it takes."""
    setup = setups.realistic(setup)
    if not (setup.window or setup.local_chunk or setup.state):
        setup = stripped(setup, ["full_attention"])
    if setup == schedule.setup:
        return
    if setup.cache_tokens == Setup.cache_tokens and _spare(setup) >= 0:
        yield Schedule(schedule.moves, setup)
        return
    for spare in dict.fromkeys([max(_spare(schedule.setup), 0), 0]):
        yield Schedule(schedule.moves, setups.sized(setup, spare))


def _spare(setup: Setup) -> int:
    return (setup.cache_tokens - setups.sized(setup).cache_tokens) // setup.block_size
