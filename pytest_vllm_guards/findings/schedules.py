"""A simulated schedule in the engine's words: its flags, its requests' fields, and its steps."""

from __future__ import annotations

from collections.abc import Sequence

from ..checks.calls import Call
from ..contract import Description
from ..contract.stepping import CONTEXT, Ask, Move, Schedule, changes

_FIELDS = {
    "salt": "cache_salt",
    "adapter": "lora_adapter",
    "embeddings": "prompt_embeds",
    "grammar": "regex",
    "stop_token": "stop_token_ids",
    "compile_steps": "steps_to_compile_the_regex",
}
_SETTINGS = {
    "cache_tokens": "a cache of {cache_tokens} tokens",
    "step_tokens": "{step_tokens} tokens a step",
    "chunk": "prefill in chunks of {chunk}",
    "draft_length": "{draft_length} speculative tokens",
    "async_scheduling": "async scheduling",
    "priorities": "priority scheduling",
    "overcommit": "admission before the whole prompt fits",
}
_MOVES = {
    "step": "run the engine for {count} step(s)",
    "wait": "run the engine until request {name} is {phase}",
    "abort": "abort request {name}",
    "abort-mid-step": "abort request {name} while the model runs",
    "reset": "reset the prefix cache",
    "force-reset": "reset the prefix cache, preempting the running requests",
}


def among(calls: Sequence[Call]) -> Schedule | None:
    return next((each for each in calls if isinstance(each, Schedule)), None)


def subject(schedule: Schedule) -> str:
    options = {name for ask in schedule.asks for name in changes(ask)} - {"max_tokens", "priority"}
    words = f"one of {len(schedule.asks)} requests" if schedule.asks[1:] else "a request"
    if options:
        words += f" with {' and '.join(sorted(_FIELDS.get(each, each) for each in options))}"
    for verb, event in (("abort", "an abort"), ("reset", "a reset of the prefix cache")):
        if any(verb in each.verb for each in schedule.moves):
            words += f", after {event},"
    return words


def conditions(schedule: Schedule, engine: Description) -> str:
    """The settings that matter, as flags if the target knows them."""
    words = {name: engine.stepping_flags.get(name, plain) for name, plain in _SETTINGS.items()}
    needed = [_filled(words[each], schedule) for each in changes(schedule.setup) if each in words]
    return f" under {(' ' if engine.stepping_flags else ', ').join(needed)}" if needed else ""


def flags(schedule: Schedule, engine: Description) -> list[str]:
    names = dict.fromkeys(["context", "block_size", *changes(schedule.setup)])
    known = engine.stepping_flags
    return [_filled(known[each], schedule) for each in names if each in known]


def steps(schedule: Schedule) -> list[str]:
    return [*map(_step, schedule.moves), "run the engine until it is idle"]


def _filled(template: str, schedule: Schedule) -> str:
    setup = schedule.setup
    blocks = setup.cache_tokens // setup.block_size + 1
    return template.format(context=CONTEXT, blocks=blocks, **vars(setup))


def _step(move: Move) -> str:
    return _request(move.ask) if move.ask else _MOVES[move.verb].format(**vars(move))


def _request(ask: Ask) -> str:
    values = {"max_tokens": ask.max_tokens, **changes(ask)}
    if ask.grammar:
        values["grammar"] = ask.regex
    fields = " ".join(f"{_FIELDS.get(name, name)}={value!r}" for name, value in values.items())
    return f"add request {ask.name}: the {len(ask.prompt)} tokens {ask.prompt!r}, {fields}"
