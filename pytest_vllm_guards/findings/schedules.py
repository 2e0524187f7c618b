"""A simulated schedule in the engine's words: its flags, its requests' fields, and its steps."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ..checks.calls import Call, features_of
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
_OF_THE_MODEL = {
    "window": "a sliding window of {window} tokens",
    "unequal_blocks": "window layers that take twice the memory a token",
    "local_chunk": "local attention in chunks of {local_chunk} tokens",
    "state": "Mamba layers",
    "checkpoints": "prefill checkpoints (as Mamba2 has)",
    "encoder_cache": "an image encoder",
    "drafter_window": "a drafter whose window is {drafter_window} tokens",
}
_ALWAYS = ("context", "prefix_caching", "block_size", "cache_tokens", "seats", "step_tokens")
_OF_THE_HARDWARE = {
    "lag": "let each transfer take up to {lag} steps",
    "failing": "let {failing} fail",
    "handover": "run one engine that prefills and one that decodes",
    "failed_blocks": "let the connector report a failed load by its blocks",
    "own_connector": "use the named connector",
}
_FAILING = {"loads": "each load", "stores": "each store", "some": "one transfer in three"}
_MOVES = {
    "step": "run the engine for {count} step(s)",
    "wait": "run the engine until request {name} is {phase}",
    "abort": "abort request {name}",
    "abort-mid-step": "abort request {name} while the model runs",
    "reset": "reset the prefix cache",
    "force-reset": "reset the prefix cache, preempting the running requests",
    "full-reset": "reset the prefix cache and the connector's",
    "force-full-reset": "reset the prefix cache and the connector's, preempting all that runs",
}


def among(calls: Sequence[Call]) -> Schedule | None:
    return next((each for each in calls if isinstance(each, Schedule)), None)


def subject(schedule: Schedule) -> str:
    if schedule.setup.core_only:  # Only its features are the same whichever check found it.
        return "a request"
    options = {name for ask in schedule.asks for name in changes(ask)} - {"max_tokens", "priority"}
    words = f"one of {len(schedule.asks)} requests" if schedule.asks[1:] else "a request"
    if options:
        words += f" with {' and '.join(sorted(_FIELDS.get(each, each) for each in options))}"
    for verb, event in (("abort", "an abort"), ("reset", "a reset of the prefix cache")):
        if any(verb in each.verb for each in schedule.moves):
            words += f", after {event},"
    return words


def conditions(schedule: Schedule, engine: Description) -> str:
    """The features or settings that matter. Settings are flags, if the target knows them."""
    if schedule.setup.core_only:
        features = list(features_of(schedule).values())
        return f", with {_listed(features)}" if features else ""
    names = [each for each in changes(schedule.setup) if each in _SETTINGS]
    words = _SETTINGS | dict(engine.stepping_flags)
    needed = [_filled(words[each], schedule) for each in names]
    return f" under {(' ' if engine.stepping_flags else ', ').join(needed)}" if needed else ""


def flags(schedule: Schedule, engine: Description) -> list[str]:
    """Also for the settings whose default in the kit is not the engine's."""
    setup, known = schedule.setup, engine.stepping_flags
    names = dict.fromkeys([*_ALWAYS, *changes(setup)])
    if not setup.async_scheduling:
        names["sync_scheduling"] = None
    if setup.drafter_cache:  # Its own flag says how many tokens it drafts.
        names.pop("draft_length", None)
    if setup.drafter_window:
        names.pop("drafter_cache", None)
    found = [_filled(known[each], schedule) for each in names if each in known]
    if switch := engine.stepping_switches.get(setup.switch):
        found.append(switch.flags)  # The last of two flags wins.
    return found


def steps(schedule: Schedule, engine: Description) -> list[str]:
    used = changes(schedule.setup)
    layers = [_filled(words, schedule) for name, words in _OF_THE_MODEL.items() if name in used]
    if layers:
        layers.append("full attention" if schedule.setup.full_attention else "no full attention")
    found = [f"use a model with {_listed(layers)}"] if layers else []
    found += (_filled(words, schedule) for name, words in _OF_THE_HARDWARE.items() if name in used)
    return [*found, *map(_step, schedule.moves), "run the engine until it is idle"]


def copies(schedule: Schedule, engine: Description) -> list[str]:
    """What the kit does there as it believes that a device does."""
    used = changes(schedule.setup)
    return [words for name, words in engine.stepping_copies.items() if name in used]


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _filled(template: str, schedule: Schedule) -> str:
    setup = schedule.setup
    blocks = setup.cache_tokens // setup.block_size + 1
    seats = min(setup.seats, setup.step_tokens // (setup.draft_length + 1))
    values = dataclasses.asdict(setup) | {"failing": _FAILING.get(setup.failing), "seats": seats}
    return template.format(context=CONTEXT, blocks=blocks, **values)


def _step(move: Move) -> str:
    return _request(move.ask) if move.ask else _MOVES[move.verb].format(**dataclasses.asdict(move))


def _request(ask: Ask) -> str:
    values = {"max_tokens": ask.max_tokens, **changes(ask)}
    if ask.grammar:
        values["grammar"] = ask.regex
    if ask.images:
        values["images"] = [letters for _, letters in ask.images]
    fields = " ".join(f"{_FIELDS.get(name, name)}={value!r}" for name, value in values.items())
    return f"add request {ask.name}: the {len(ask.prompt)} tokens {ask.prompt!r}, {fields}"
