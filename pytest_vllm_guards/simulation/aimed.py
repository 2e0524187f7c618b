"""Random moves that aim at the cache: at its edges, at reuse, and at transfers in flight."""

from __future__ import annotations

import random
import string
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..contract.oracle import LETTERS, right_answer
from ..contract.stepping import CONTEXT, Ask, Move, Setup
from .schedules import stripped

_IMAGES = ("PPP", "QQQ", "RRRRR", "SSSSS")


def moves(
    dice: random.Random, setup: Setup, resets: Sequence[str], without: Collection[str] = ()
) -> tuple[Move, ...]:
    """`resets` has the verbs of those that may be drawn."""
    asks: list[Ask] = []
    found: list[Move] = []
    for name in string.ascii_uppercase[: dice.randint(3, 5)]:
        asks.append(stripped(_ask(dice, setup, name, asks), without))
        found.append(Move("send", asks[-1]))
        if setup.transfers and asks[1:] and dice.random() < 0.25:
            found += [Move("wait", name=name, phase="loading"), _abort(dice, name)]
        if name == "A" and setup.offload_bytes and dice.random() < 0.5:  # Only the host keeps it.
            found += [Move("wait", name=name), Move("step", count=setup.lag + 2), Move("reset")]
        found += _pause(dice, setup, asks, resets)
    return tuple(found)


def _ask(dice: random.Random, setup: Setup, name: str, earlier: Sequence[Ask]) -> Ask:
    pieces = [*LETTERS[:2] * 4, *(_IMAGES if setup.encoder_cache else ())]
    prompt = "".join(dice.choices(pieces, k=CONTEXT))
    length = _near_an_edge(dice, setup, 24)
    if earlier and dice.random() < 0.7:  # It goes on with an earlier conversation, or nearly.
        base = dice.choice(earlier)
        history = base.prompt + right_answer(base).tokens
        edge = _near_an_edge(dice, setup, len(history))
        shared = dice.choice([len(base.prompt), len(history), edge])
        prompt, length = history[:shared] + prompt, shared + dice.choice([0, 1, 1, 2, 5])
        if dice.random() < 0.2:
            old = dice.choice(prompt[:length])
            prompt = prompt.replace(old, "Q", 5) if old.isupper() else prompt.replace(old, "c", 1)
    features: Any = {"priority": dice.randrange(3)} if setup.priorities else {}
    if dice.random() < 0.25:  # An end that the scheduler cannot foresee.
        features["stop_token"] = dice.choice(LETTERS)
    max_tokens = dice.choice([1, 2, 3, dice.randint(1, 10)])
    return Ask(name, prompt[: min(length, CONTEXT - 1)], max_tokens, **features)


def _near_an_edge(dice: random.Random, setup: Setup, most: int) -> int:
    """A length at, just before or just after the end of a block, a window or a chunk."""
    chunk = setup.block_size * setup.offload_chunk
    windows = (setup.window, setup.local_chunk, setup.drafter_window)
    units = (setup.block_size, setup.match_unit, chunk, *windows)
    unit = dice.choice([each for each in units if each])
    length = unit * dice.randint(1, most // unit + 1) + dice.choice([-1, 0, 1, 1, 2])
    return length if 0 < length <= most else dice.randint(1, most)


def _pause(
    dice: random.Random, setup: Setup, asks: Sequence[Ask], resets: Sequence[Any]
) -> Iterator[Move]:
    for _ in range(dice.choice([0, 1, 1, 2])):
        yield Move("step", count=dice.choice([1, 1, 1, 2, 3 + setup.lag // 2]))
        if (roll := dice.random()) < 0.15:
            yield _abort(dice, dice.choice(asks[-2:]).name)
        elif roll < (0.45 if setup.transfers else 0.2) and resets:  # After one, hits are loads.
            yield Move(dice.choice(resets))


def _abort(dice: random.Random, name: str) -> Move:
    return Move("abort" if dice.random() < 0.7 else "abort-mid-step", name=name)
