"""Draws random schedules, and finds the simpler neighbours of one that failed."""

from __future__ import annotations

import dataclasses
import random
import string
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from ..contract.oracle import LETTERS, right_answer
from ..contract.stepping import CONTEXT, Ask, Move, Schedule, Setup, changes

_FEATURES: dict[str, Sequence[Any]] = {
    "n": (2, 3),
    "grammar": (1, 3, 6),
    "stop": ("a", "ce"),
    "stop_token": "bd",
    "logprobs": [True],
    "prompt_logprobs": [True],
}
_IDENTITY: dict[str, Sequence[Any]] = {"salt": "xy", "adapter": (1, 2), "embeddings": [True]}


class Leaning(NamedTuple):
    """The chances of an abort at each step, of each feature, and of a tight cache."""

    aborts: float = 0.07
    features: float = 0.15
    pressure: float = 0.7


def drawn(
    dice: random.Random,
    leaning: Leaning = Leaning(),  # noqa: B008
    without: Collection[str] = (),
    backends: Sequence[str] = (),
) -> Schedule:
    """`without` names the fields of `Setup` and `Ask` to leave at their defaults."""
    size: Any = dice.choice([2, 4, 4, 8])
    spare = dice.choice([0, 0, 1, 3]) if dice.random() < leaning.pressure else 12
    setup = Setup(
        block_size=size,
        cache_tokens=CONTEXT + spare * size,
        seats=dice.choice([3, 6]),
        step_tokens=dice.choice([12, 16, 24, 64]),
        chunk=dice.choice([0, 0, 4, 5]),
        draft_length=dice.choice([0, 0, 2, 3]),
        async_scheduling=dice.random() < 0.5,
        priorities=dice.random() < 0.5,
        overcommit=dice.random() < 0.5,
        grammar_backend=dice.choice(backends or [""]),
    )
    asks: list[Ask] = []
    moves = []
    for name in string.ascii_uppercase[: dice.randint(3, 9)]:
        asks.append(stripped(_ask(dice, name, asks, leaning.features), without))
        moves.append(Move("send", asks[-1]))
        for _ in range(dice.choice([0, 0, 2, 6, 14])):
            if (roll := dice.random()) < leaning.aborts:
                verb: Any = dice.choice(["abort", "abort", "abort-mid-step"])
                moves.append(Move(verb, name=dice.choice(asks[-4:]).name))
            elif roll > 0.99:
                moves.append(Move("force-reset" if roll > 0.995 else "reset"))
            elif moves[-1].verb == "step":
                moves[-1] = Move("step", count=moves[-1].count + 1)
            else:
                moves.append(Move("step"))
    return Schedule(tuple(moves), stripped(setup, without))


def _ask(dice: random.Random, name: str, earlier: Sequence[Ask], chance: float) -> Ask:
    def some(table: dict[str, Sequence[Any]], chance: float) -> dict[str, Any]:
        return {k: dice.choice(values) for k, values in table.items() if dice.random() < chance}

    prompt = "".join(dice.choices(LETTERS[:2], k=dice.randint(1, 18)))
    fields = some(_FEATURES, chance) | some(_IDENTITY, 0.12)
    if earlier and dice.random() < 0.75:  # It goes on with an earlier conversation, or nearly.
        base = dice.choice(earlier)
        fields |= {each: getattr(base, each) for each in _IDENTITY if dice.random() < 0.8}
        history = base.prompt + right_answer(base).text
        letters = [*history[: dice.randint(1, len(history))], *prompt[: dice.randint(0, 4)]]
        if dice.random() < 0.3:
            letters[dice.randrange(len(letters))] = dice.choice(LETTERS)
        prompt = "".join(letters[: CONTEXT - 1])
    if earlier and dice.random() < 0.1:
        fields["request_id"] = dice.choice(earlier).name
    if "grammar" in fields:
        fields["compile_steps"] = dice.choice([0, 1, 4])
        fields.pop("stop_token", None)  # Engines differ, with reason, on which of the two wins.
    if fields.get("embeddings"):  # They have no token whose probability could be given.
        fields.pop("prompt_logprobs", None)
    how: Any = {"priority": dice.randrange(3), "stream": dice.random() < 0.5}
    return Ask(name, prompt, dice.randint(1, 20), **fields, **how)


def stripped(record: Any, names: Collection[str]) -> Any:
    """A `Setup` or an `Ask`, with these fields at their defaults."""
    fields = (each for each in dataclasses.fields(record) if each.name in names)
    return dataclasses.replace(record, **{each.name: each.default for each in fields})


def simpler(schedule: Schedule) -> Iterator[Schedule]:
    """The larger changes first: a request less, a move less, an option less, then less of each."""
    moves = schedule.moves

    def having(place: int, *new: Move) -> Schedule:
        return Schedule((*moves[:place], *new, *moves[place + 1 :]), schedule.setup)

    for ask in reversed(schedule.asks if schedule.asks[1:] else ()):
        others = (each for each in moves if each.ask is not ask and each.name != ask.name)
        yield Schedule(tuple(others), schedule.setup)
    yield from (having(place) for place, each in enumerate(moves) if not each.ask)
    for name in changes(schedule.setup):
        yield Schedule(moves, stripped(schedule.setup, [name]))
    for place, move in enumerate(moves):
        if move.ask:
            yield from (having(place, Move("send", each)) for each in _smaller(move.ask))
        elif move.verb == "abort-mid-step":
            yield having(place, Move("abort", name=move.name))
        elif move.verb == "step" and move.count > 1:
            yield having(place, Move("step", count=move.count // 2))


def _smaller(ask: Ask) -> Iterator[Ask]:
    yield from (stripped(ask, [name]) for name in changes(ask) if name != "max_tokens")
    if ask.max_tokens > Ask.max_tokens:
        yield stripped(ask, ["max_tokens"])
    if ask.prompt[1:]:
        yield dataclasses.replace(ask, prompt=ask.prompt[: len(ask.prompt) // 2])


def as_json(schedule: Schedule) -> dict[str, Any]:
    """Without defaults, so that it fits in a command. `schedule_of` reads it."""
    moves = [{"verb": each.verb, **changes(each)} for each in schedule.moves]
    for move in moves:
        if ask := move.get("ask"):
            move["ask"] = {"name": ask.name, "prompt": ask.prompt, **changes(ask)}
    return {"setup": changes(schedule.setup), "moves": moves}
