"""Whether a schedule is one that a sound engine can play. A user may have typed it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import msgspec

from ..contract import STEPPED, Description, Unsupported
from ..contract.oracle import LETTERS
from ..contract.stepping import CONTEXT, IMAGES, LARGEST_IMAGE, PAGE, Ask, Move, Schedule, Setup

# The least and the most, where those are not 0 and `_MOST`. Longer waits would look like a stall.
_RANGES = {
    "cache_tokens": (CONTEXT, 2**16),
    "seats": (1, 256),
    "step_tokens": (1, 1024),
    "draft_length": (0, 8),
    "stages": (1, 8),
    "async_depth": (1, 8),
    "offload_bytes": (0, 2**14 * PAGE),
    "offload_chunk": (1, 8),
    "lag": (0, 80),
    "max_tokens": (1, 1024),
    "n": (1, 8),
    "compile_steps": (0, 32),
}
_MOST = 1024


def replayed(data: Any, engine: Description) -> Schedule:
    """From the JSON of --vllm-guards-replay. It raises `Unsupported` with the first fault."""
    try:
        schedule = msgspec.convert(data, Schedule)
        fault = next(_unknown_fields(data), "") or fault_of(schedule)
    except msgspec.ValidationError as error:
        fault = str(error)
    if fault:
        raise Unsupported(f"--vllm-guards-replay is no schedule: {fault}")
    lacking = {name for name, needed in STEPPED.items() if needed not in engine.capabilities}
    if lacking := schedule.options & {*lacking, *engine.unstepped}:
        raise Unsupported(f"the stepped engine lacks: {', '.join(sorted(lacking))}")
    if schedule.setup.grammar_backend not in ("", *engine.grammar_backends):
        raise Unsupported(f"the engine has no grammar backend {schedule.setup.grammar_backend!r}")
    if schedule.setup.switch not in ("", *engine.stepping_switches):
        raise Unsupported(f"the target has no switch named {schedule.setup.switch!r}")
    return schedule


def fault_of(schedule: Schedule) -> str:
    """In words. Empty if it has none."""
    return next(_faults(schedule), "")


def _unknown_fields(data: Any) -> Iterator[str]:
    parts: list[tuple[Any, Any]] = [(Schedule, data), (Setup, data.get("setup", {}))]
    for move in data["moves"]:
        parts += [(Move, move), (Ask, move.get("ask") or {})]
    for kind, part in parts:
        for name in sorted(part.keys() - {each.name for each in dataclasses.fields(kind)}):
            yield f"{kind.__name__} has no field {name!r}"


def _faults(schedule: Schedule) -> Iterator[str]:
    for record in (schedule.setup, *schedule.moves, *schedule.asks):
        for name, value in vars(record).items():
            least, most = _RANGES.get(name, (0, _MOST))
            if type(value) is int and not least <= value <= most:
                yield f"{name} must be from {least} to {most}, not {value}"
    yield from _of_the_setup(schedule.setup)
    sent: set[str] = set()
    for move in schedule.moves:
        if (move.verb == "send") != bool(move.ask):
            yield "each send needs an ask, and no other move has one"
        elif move.ask:
            if not move.ask.name or move.ask.name in sent:
                yield f"each request needs a name of its own, which {move.ask.name!r} is not"
            sent.add(move.ask.name)
            yield from _of_a_request(move.ask, schedule.setup)
        elif move.verb.startswith(("wait", "abort")) and move.name not in sent:
            yield f"{move.verb} names {move.name!r}, which has not been sent"
    if not sent:
        yield "it sends no request"


def _of_the_setup(setup: Setup) -> Iterator[str]:
    if 0 < setup.encoder_cache < LARGEST_IMAGE:
        yield f"encoder_cache must hold the largest image, of {LARGEST_IMAGE} tokens"
    if setup.match_unit and setup.block_size % setup.match_unit:
        yield "match_unit must divide block_size"
    if setup.offload_bytes % PAGE:
        yield f"offload_bytes must be a multiple of {PAGE}"


def _of_a_request(ask: Ask, setup: Setup) -> Iterator[str]:
    if not 0 < len(ask.prompt) < CONTEXT:
        yield f"{ask.name}'s prompt must have 1 to {CONTEXT - 1} letters, not {len(ask.prompt)}"
    text = [each for each in ask.prompt if each not in IMAGES]
    for letter in (*text, *ask.stop, *ask.stop_token):
        if letter not in LETTERS:
            yield f"{ask.name} has the letter {letter!r}, and the tokens are {LETTERS}"
    if ask.stop_token[1:]:
        yield f"{ask.name}'s stop_token must be one letter"
    if ask.images and not setup.encoder_cache:
        yield f"{ask.name} has an image, and the setup has no encoder_cache"
    if ask.embeddings and (ask.images or ask.prompt_logprobs):
        yield f"{ask.name}'s prompt of embeddings can have no image and no prompt_logprobs"
    if ask.grammar and ask.stop_token:
        yield f"{ask.name} has a grammar and a stop_token, and engines differ on which wins"
