"""What the guards `layouts` and `transfers` share: kinds of model, moves, and a search."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario
from pytest_vllm_guards.contract import STEPPED, Capability, Unsupported
from pytest_vllm_guards.contract.oracle import right_answer
from pytest_vllm_guards.contract.stepping import Ask, Move, Schedule, Setup, changes
from pytest_vllm_guards.simulation import aimed, setups
from pytest_vllm_guards.simulation.schedules import stripped

from . import stepped
from .stepped import LONG, send, wait
from .subject import Subject
from .suite import Row

Fields = dict[str, Any]
"""Of a `Setup`."""
Plays = Sequence[Sequence[Move]]

OTHER = LONG[::-1]
ABORTS: list[Any] = ["abort", "abort-mid-step"]
ROOMY = 40
"""So many spare blocks that nothing is evicted."""
SCHEDULES_A_SETUP, MOST_A_SETUP = 12, 48
"""A target may keep one engine for them all. A long search stays longer with each setup."""
EXAMPLES_EACH = 4
FAST: Fields = {"async_scheduling": True, "draft_length": 2}
PLAIN: Fields = {"retention": None}
_OPTIONAL = {"async_scheduling", "draft_length", "retention", "overcommit", "chunk", "priorities"}
"""Without one of these a schedule still plays. Its evidence says whether it shows anything."""


def in_modes(
    engine: Subject, modes: Iterable[Fields], plays: Plays, spare: int = ROOMY, **fields: Any
) -> list[Schedule]:
    """Each sequence of moves in each mode, less the settings that the engine does not have."""
    unstepped = set(engine.described.unstepped)
    optional = unstepped & _OPTIONAL
    wanted = (stripped(Setup(core_only=True, **{**mode, **fields}), optional) for mode in modes)
    found = list(dict.fromkeys(setups.sized(setups.realistic(each), spare) for each in wanted))
    if lacking := unstepped.intersection(changes(found[0])):
        raise Unsupported(f"the stepped engine lacks: {', '.join(sorted(lacking))}")
    return [Schedule(tuple(moves), setup) for setup, moves in itertools.product(found, plays)]


def in_each_mode(
    engine: Subject, plays: Plays, spare: int = ROOMY, **fields: Any
) -> list[Schedule]:
    """Sync and async, with and without drafts."""
    return in_modes(engine, stepped.MODES, plays, spare, **fields)


def with_room(engine: Subject, plays: Plays, **fields: Any) -> list[Schedule]:
    """With only the expected ends of a prompt kept, and with all; in one step, and in chunks."""
    return in_modes(engine, [FAST, PLAIN | {"step_tokens": 6}], plays, **fields)


def in_a_full_cache(engine: Subject, plays: Plays, **fields: Any) -> list[Schedule]:
    """It holds one long request, and three blocks more."""
    fields = {"step_tokens": 12, "overcommit": True, **fields}
    return in_modes(engine, [FAST, PLAIN], plays, 3, **fields)


def reaching(
    engine: Subject, played: Sequence[Schedule], *states: str, each: Sequence[Formula] = ()
) -> Scenario:
    """Some schedule must reach each of the `states`. `each` is evidence that all must give."""
    scenario = stepped.simulated(engine, played, *each, somewhere="schedule")
    sends: list[Any] = list(scenario.steps)
    last = sends.pop()
    more = [stepped.any_reached(state, *sends[2:]) for state in states]
    sends.append(dataclasses.replace(last, evidence=[*last.evidence, *more]))
    return dataclasses.replace(scenario, steps=sends)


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
        for drawn_so_far in itertools.count():
            setup = setups.drawn(dice, aim.choices, without)
            for _ in range(min(SCHEDULES_A_SETUP + drawn_so_far**2 // 8, MOST_A_SETUP)):
                yield Schedule(aimed.moves(dice, setup, aim.resets, without), setup)

    return stepped.search_among(engine, drawn, EXAMPLES_EACH, aim.state)
