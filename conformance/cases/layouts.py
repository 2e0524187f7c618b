"""What the guards `layouts` and `transfers` share: kinds of model, moves, and a search."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.contract import STEPPED, Capability, Unsupported
from pytest_vllm_guards.contract.oracle import right_answer
from pytest_vllm_guards.contract.stepping import Ask, Move, Schedule, Setup, changes
from pytest_vllm_guards.simulation import aimed, setups

from . import stepped
from .stepped import LONG, send, wait
from .subject import Subject
from .suite import Row

Fields = dict[str, Any]
"""Of a `Setup`."""

OTHER = LONG[::-1]
ROOMY = 40
"""So many spare blocks that nothing is evicted."""
SCHEDULES_A_SETUP = 8
"""A target may keep one engine for them all."""
EXAMPLES_EACH = 4


def in_each_mode(
    engine: Subject, plays: Iterable[Sequence[Move]], spare: int = ROOMY, **fields: Any
) -> list[Schedule]:
    """Each sequence of moves, sync and async, with and without drafts, as far as the engine can."""
    wanted = (Setup(core_only=True, **{**mode, **fields}) for mode in stepped.MODES)
    found = list(dict.fromkeys(setups.sized(setups.realistic(each), spare) for each in wanted))
    unstepped = set(engine.described.unstepped)
    offered = [each for each in found if unstepped.isdisjoint(changes(each))]
    if not offered:
        lacking = sorted(unstepped.intersection(changes(found[0])))
        raise Unsupported(f"the stepped engine lacks: {', '.join(lacking)}")
    return [Schedule(tuple(moves), setup) for setup, moves in itertools.product(offered, plays)]


def in_turn(*prompts: str, max_tokens: int = 3) -> list[Move]:
    """Requests A, B and so on, each sent when the last has ended."""
    named = zip("ABCDEFGHIJKLMNOP", prompts, strict=False)
    return [move for name, each in named for move in (send(name, each, max_tokens), wait(name))]


def near_repeats(length: int, ends: Iterable[int]) -> list[Move]:
    """A prompt, and then one that parts from it at each of these lengths."""
    return in_turn(LONG[:length], *(LONG[:end] + "ff" for end in ends), LONG[:length])


def next_turns(length: int, output: int, ends: Iterable[int]) -> list[Move]:
    """A conversation goes on from what was generated, in blocks that have held rejected drafts."""
    first = Ask("A", LONG[:length], output)
    history = first.prompt + right_answer(first).tokens
    later = in_turn(first.prompt, *(history[:end] + "ab" for end in ends))[2:]
    return [Move("send", first), wait("A"), *later]


def crowd(length: int = 11) -> list[Move]:
    """Three long requests at once, of which two share a beginning."""
    prompts = {"A": LONG[: length + 2], "B": OTHER[:length], "C": LONG[: length - 2] + "ff"}
    return [send(name, prompt, 16) for name, prompt in prompts.items()]


def needs_of(fields: Iterable[str]) -> tuple[Capability, ...]:
    return (Capability.STEPPING, *(STEPPED[each] for each in fields if each in STEPPED))


def cases(table: dict[str, Fields], **common: Any) -> dict[str, Layout]:
    merged = {label: common | each for label, each in table.items()}
    return {label: Layout(fields=it, needs=needs_of(it)) for label, it in merged.items()}


def searches(table: dict[str, Aim]) -> dict[str, Search]:
    return {label: Search(aim=it, needs=needs_of(it.choices)) for label, it in table.items()}


class Aim(NamedTuple):
    choices: setups.Choices
    state: str
    """What some schedule must reach, or the search shows nothing."""
    resets: Sequence[str] = ("reset", "force-reset")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout(Row):
    fields: Fields


@dataclasses.dataclass(frozen=True, kw_only=True)
class Search(Row):
    aim: Aim


def search(engine: Subject, aim: Aim) -> Plan:
    def drawn(dice: random.Random) -> Iterator[Schedule]:
        without = engine.described.unstepped
        while True:
            setup = setups.drawn(dice, aim.choices, without)
            for _ in range(SCHEDULES_A_SETUP):
                yield Schedule(aimed.moves(dice, setup, aim.resets, without), setup)

    return stepped.search_among(engine, drawn, EXAMPLES_EACH, aim.state)
