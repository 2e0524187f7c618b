"""A simulated schedule in the engine's words: its flags, its requests' fields, and its steps."""

from __future__ import annotations

import dataclasses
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
    "shared_checkpoints": "checkpoints where prompts part",
    "match_unit": "hits at each {match_unit} tokens",
    "retention": "a retention interval of {retention}",
    "encoder_cache": "an encoder cache of {encoder_cache} tokens",
    "drafter_cache": "a drafter with a cache, for {draft_length} speculative tokens",
    "stages": "a pipeline of {stages} stages",
    "async_depth": "{async_depth} steps in flight",
    "offload_bytes": "offloading to {offload_bytes} bytes",
    "offload_chunk": "offloading in chunks of {offload_chunk} blocks",
    "offload_output": "offloading of generated tokens",
    "offload_policy": "the eviction policy {offload_policy}",
    "sync_loads": "synchronous loads",
    "handover": "one engine that prefills and one that decodes",
    "own_connector": "the user's connector",
    "loads_at_once": "{loads_at_once} load(s) at once",
    "recompute": "recomputing after a failed load",
}
_OF_THE_MODEL = {
    "window": "a sliding window of {window} tokens",
    "unequal_blocks": "window layers that take twice the memory a token",
    "local_chunk": "local attention in chunks of {local_chunk} tokens",
    "state": "Mamba layers",
    "checkpoints": "prefill checkpoints",
    "full_attention": "no full attention",
}
_OF_THE_HARDWARE = {
    "lag": "let each transfer take up to {lag} steps",
    "failing": "let {failing} fail",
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
    options = {name for ask in schedule.asks for name in changes(ask)} - {"max_tokens", "priority"}
    words = f"one of {len(schedule.asks)} requests" if schedule.asks[1:] else "a request"
    if options:
        words += f" with {' and '.join(sorted(_FIELDS.get(each, each) for each in options))}"
    if model := _model(schedule):
        words += f" to a model with {model}"
    for verb, event in (("abort", "an abort"), ("reset", "a reset of the prefix cache")):
        if any(verb in each.verb for each in schedule.moves):
            words += f", after {event},"
    return words


def conditions(schedule: Schedule, engine: Description) -> str:
    """The settings that matter: as flags, if the target knows them and they are short."""
    names = [each for each in _settings(schedule) if each in _SETTINGS]
    as_flags = engine.stepping_flags and not schedule.setup.core_only
    words = _SETTINGS | (dict(engine.stepping_flags) if as_flags else {})
    needed = [_filled(words[each], schedule) for each in names]
    return f" under {(' ' if as_flags else ', ').join(needed)}" if needed else ""


def flags(schedule: Schedule, engine: Description) -> list[str]:
    names = dict.fromkeys(["context", "block_size", *_settings(schedule)])
    known = engine.stepping_flags
    return [_filled(known[each], schedule) for each in names if each in known]


def steps(schedule: Schedule, engine: Description) -> list[str]:
    used, model = changes(schedule.setup), _model(schedule)
    found = [f"use a model with {model}"] if model else []
    found += (_filled(words, schedule) for name, words in _OF_THE_HARDWARE.items() if name in used)
    found += [*map(_step, schedule.moves), "run the engine until it is idle"]
    if copies := [words for name, words in engine.stepping_copies.items() if name in used]:
        found.append(f"(this rests on the kit's copy of: {'; '.join(copies)})")
    return found


def _settings(schedule: Schedule) -> list[str]:
    """A drafter's own words say how many tokens it drafts."""
    names = changes(schedule.setup)
    return [each for each in names if each != "draft_length" or "drafter_cache" not in names]


def _model(schedule: Schedule) -> str:
    used = changes(schedule.setup)
    return " and ".join(_filled(it, schedule) for name, it in _OF_THE_MODEL.items() if name in used)


def _filled(template: str, schedule: Schedule) -> str:
    setup = schedule.setup
    blocks = setup.cache_tokens // setup.block_size + 1
    values = dataclasses.asdict(setup) | {"failing": _FAILING.get(setup.failing)}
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
