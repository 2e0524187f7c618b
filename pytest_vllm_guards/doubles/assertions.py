"""Assertions that hold for real engine code and for the doubles alike, under `python -O` too."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from ..checks.scenario import Unmet
from ..contract import GrammarCall
from ..contract.stepping import Schedule, Stepper
from ..simulation.invariants import INVARIANTS
from ..simulation.playing import simulate
from ..targets.weightless.errors import is_client_error
from .inputs import OFFSET


def assert_offset_checked(
    processor: Any, length: int, offset: int, *, params: Callable[..., Any] = SimpleNamespace
) -> None:
    """An offset in 0..length reaches the core unchanged; any other is a client error naming it.

    `params` makes the sampling parameters: for a real processor, pass vLLM's `SamplingParams`.
    """
    __tracebackhide__ = True
    if length < 1:
        raise ValueError(f"a prompt has at least 1 token, not {length}")
    legal = 0 <= offset <= length
    case = f"{OFFSET}={offset} with a prompt of {length} tokens"
    prompt = {"type": "token", "prompt_token_ids": [1] * length}
    try:
        request = processor.process_inputs("0", prompt, params(**{OFFSET: offset}), ("generate",))
    except Exception as error:
        if legal:
            raise AssertionError(f"{case} is legal, and got {error!r}") from error
        if not is_client_error(error):
            raise AssertionError(f"{case} must be a client error, not {error!r}") from error
        if getattr(error, "parameter", None) != OFFSET and OFFSET not in str(error):
            raise AssertionError(f"{case} got an error that does not name it: {error!r}") from error
        return
    arrived = getattr(request.sampling_params, OFFSET)
    if not legal:
        raise AssertionError(f"{case} must be rejected, and reached the core as {arrived}")
    if arrived != offset:
        raise AssertionError(f"{case} must be left alone, and reached the core as {arrived}")


def assert_draft_trimmed(
    validate: Callable[[list[int]], Iterable[int]], draft: Sequence[int]
) -> None:
    """`validate` keeps exactly what precedes the first negative ID. Its grammar must allow that."""
    __tracebackhide__ = True
    expected = list(itertools.takewhile(lambda token: token >= 0, draft))
    try:
        kept = list(validate(list(draft)))
    except Exception as error:
        raise AssertionError(f"the draft {draft} raised {error!r}") from error
    if kept != expected:
        raise AssertionError(f"the draft {draft} must be trimmed to {expected}, not {kept}")


def assert_no_padding_seen(calls: Sequence[GrammarCall]) -> None:
    """No negative ID is in the calls, and some ID is: an idle grammar proves nothing."""
    __tracebackhide__ = True
    for call in calls:
        if min(call.token_ids, default=0) < 0:
            raise AssertionError(f"padding reached the grammar: {call.method}({call.token_ids})")
    if not any(call.token_ids for call in calls):
        raise AssertionError("no token reached the grammar, so this shows nothing about padding")


def assert_schedule_holds(schedule: Schedule, stepper: Stepper) -> None:
    """Play the schedule on a fresh stepper, and hold it to every invariant of the simulation."""
    __tracebackhide__ = True
    log = simulate(schedule, stepper)
    try:
        for invariant in INVARIANTS:
            invariant(schedule, log)
    except Unmet as unmet:
        raise AssertionError("\n".join([str(unmet), str(schedule), *log.story])) from None
