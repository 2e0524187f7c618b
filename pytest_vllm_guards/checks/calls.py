"""The four things that a check can send. Each says what it needs, and what is suspect in it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..contract import STEPPED, Capability, Description, Request
from ..contract.stepping import Schedule, changes
from ..support.text import brief

_INCIDENTAL = {"max_tokens": range(1, 1025), "temperature": (0, 0.5, 1)}
"""With these values they only make a request show its fault."""
STEERING = ("drafts", "logits", "logit_rows")
_SMALL_CHARACTERS, _SMALL_OUTPUT = 1000, 16
_COUNTS = ("n", "best_of")
_BATCHES = ("prompts", "prompt", "input", "documents", "text_1", "text_2")
_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
FEATURES = {
    "window": "sliding windows",
    "local_chunk": "chunked local attention",
    "state": "Mamba layers",
    "checkpoints": "prefill checkpoints",
    "match_unit": "partial hits",
    "encoder_cache": "images",
    "drafter_cache": "a drafter's own cache",
    "drafter_window": "a drafter's sliding window",
    "stages": "pipeline parallelism",
    "offload_bytes": "offloading",
    "handover": "disaggregated prefill",
    "own_connector": "the named connector",
    "sync_loads": "synchronous loads",
    "failing": "failed transfers",
    "failed_blocks": "invalid_block_ids",
    "switch": "the setting {}",
    "full-reset": "a reset of the connector",
}
"""What tells the cache's faults apart. Any other setting only brings on the moment of one."""


@dataclass(frozen=True)
class DrawPrompts:
    generator: str
    per_entry: int


@dataclass(frozen=True)
class HandToGrammar:
    backend: str
    token_ids: Sequence[int]


Call = Request | DrawPrompts | HandToGrammar | Schedule


def as_request(call: Call) -> Request:
    """For questions about a request's fields. Any other call answers as a blank request."""
    return call if isinstance(call, Request) else Request(())


def is_small(call: Call) -> bool:
    """Whether it asks for about as little work as a plain request: one short sequence."""
    if not isinstance(call, Request) or call.costly:
        return False
    params = call.params
    if len(repr((call.prompt, params))) > _SMALL_CHARACTERS:
        return False
    if not isinstance(call.prompt, str) and len(call.prompt) > _SMALL_OUTPUT:
        return False
    if any(isinstance(params.get(each), list) and len(params[each]) > 1 for each in _BATCHES):
        return False
    limits = dict.fromkeys(_COUNTS, 1) | dict.fromkeys(_LENGTHS, _SMALL_OUTPUT)
    numbers = {name: each for name, each in params.items() if isinstance(each, int | float)}
    return not any(numbers.get(name, 0) > limit for name, limit in limits.items())


@functools.singledispatch
def needs(call: Any, engine: Description) -> set[Capability]:
    return set()


@functools.singledispatch
def in_words(call: Any) -> str:
    """As text, which keeps 2**127 and NaN whole for every JSON reader."""
    return "  ".join(f"{name}={brief(value)}" for name, value in vars(call).items())


@functools.singledispatch
def suspect_in(call: Any, legal: Sequence[Call]) -> dict[str, Any]:
    """Its suspect fields with their values, given the legal calls that were sent before it."""
    name, value = next(iter(vars(call).items()))
    return {name: value}


@needs.register
def _needs_of_a_request(request: Request, engine: Description) -> set[Capability]:
    truncates = "truncate_prompt_tokens" in request.params.keys() - engine.fields.keys()
    needed = {
        Capability.CHAT: request.form == "chat",
        Capability.EMBEDDINGS: request.form == "embeddings",
        Capability.TEXT: isinstance(request.prompt, str) and request.form == "plain",
        Capability.ROUTES: request.is_body,
        Capability.SAYS: request.says,
        Capability.EMITS: request.emits,
        Capability.PACE: request.pace,
        Capability.PARSERS: request.parser,
        Capability.SAMPLING: request.logit_rows,
        Capability.TOKENS: not isinstance(request.prompt, str),
        Capability.STREAMING: request.stream,
        Capability.HANG_UP: request.hang_up,
        Capability.LOGITS: request.logits,
        Capability.DRAFTS: request.drafts,
        Capability.TRUNCATION: truncates and not request.is_body,
    }
    return {capability for capability, holds in needed.items() if holds}


@in_words.register
def _request_in_words(request: Request) -> str:
    words = [f"{name}={brief(value)}" for name, value in values_of(request).items()]
    if request.logits:
        groups = itertools.groupby(request.logits, key=request.logits.__getitem__)
        logits = ", ".join(f"{brief(list(tokens))}: {logit:g}" for logit, tokens in groups)
        words.append(f"logits={{{logits}}}")
    if request.logit_rows:
        words.append(f"logit_rows={brief(request.logit_rows)}")
    if request.drafts:
        words.append(f"drafts={brief(request.drafts)}")
    return "  ".join(words)


@suspect_in.register(Request)
def _suspect_in_a_request(request: Request, legal: Sequence[Call]) -> dict[str, Any]:
    """The fields in which it differs from the legal request that is most like it."""
    if request.hang_up:  # Whatever else is odd about it only makes the moment come.
        return {"hang_up": request.hang_up}
    ours = values_of(request, *STEERING)
    others = [values_of(each, *STEERING) for each in legal if isinstance(each, Request)]
    if request.drafts and not others:  # Even a control is odd in that.
        return {"drafts": request.drafts}
    incidental = {name for name, usual in _INCIDENTAL.items() if _is_among(ours.get(name), usual)}
    differences = [{k for k in ours if repr(ours[k]) != repr(each.get(k))} for each in others]
    names = min(
        filter(None, differences),
        key=lambda some: (len(some - incidental), len(some)),
        default=set[str](),
    )
    steering = [each for each in STEERING if each in names][:1]
    return {name: ours[name] for name in sorted(steering or names - incidental or names)}


def _is_among(value: Any, usual: Sequence[float]) -> bool:
    return type(value) in (int, float) and value in usual


def values_of(request: Request, *more: str) -> dict[str, Any]:
    """Its prompt, its parameters, and whatever is unusual in how it is sent."""
    names = (*more, "stream", "route", "adapter", "hang_up", "says", "emits", "pace")
    how = {it: getattr(request, it) for it in names}
    how["form"] = request.form in ("chat", "embeddings") and request.form
    prompt = {"json": {}, "raw": {"body": request.prompt}}.get(
        request.form, {"prompt": request.prompt}
    )
    return {**prompt, **request.params, **{k: v for k, v in how.items() if v}}


@needs.register
def _needs_of_a_schedule(schedule: Schedule, engine: Description) -> set[Capability]:
    used = changes(schedule.setup)
    return {Capability.STEPPING, *(each for name, each in STEPPED.items() if name in used)}


in_words.register(Schedule, str)


@suspect_in.register(Schedule)
def _suspect_in_a_schedule(schedule: Schedule, legal: Sequence[Call]) -> dict[str, Any]:
    """What a shrunk schedule still needs, and so what its fault has to do with."""
    words = {"cache_tokens": "small cache", "step_tokens": "chunks", "chunk": "chunks"}
    verbs = {each.verb.removeprefix("force-").removesuffix("-mid-step") for each in schedule.moves}
    if schedule.setup.core_only:
        return dict.fromkeys(features_of(schedule), True)
    incidental = {"block_size", "seats", "max_tokens", "priority"}
    found = {words.get(each, each) for each in schedule.options - incidental}
    return dict.fromkeys(sorted(found | (verbs & {"abort", "reset"})), True)


def features_of(schedule: Schedule) -> dict[str, str]:
    """Those of `FEATURES` that it uses, in words. A switch goes by its own name."""
    used = schedule.options | {each.verb.removeprefix("force-") for each in schedule.moves}
    switch = schedule.setup.switch
    return {
        switch if name == "switch" else name: words.format(switch)
        for name, words in FEATURES.items()
        if name in used
    }
