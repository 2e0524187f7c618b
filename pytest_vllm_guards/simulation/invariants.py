"""What must hold of every simulated schedule. Each raises `Unmet`, or returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..checks.log import Completion, Fate, Log
from ..checks.scenario import Severity, Unmet, expect
from ..contract.oracle import END, right_answer
from ..contract.stepping import Ask, Schedule

PATIENCE = 200
"""So many steps with no new token and no new position computed are a stall."""


def gives_possible_work(schedule: Schedule, log: Log) -> None:
    expect(not log.impossible, "work that a worker can do", log.impossible)


def serves(schedule: Schedule, log: Log) -> None:
    for name, fate in log.fates.items():
        expect(fate.id_in_use or not fate.refusal, f"{name} is served", f"refused: {fate.refusal}")


def stops_at_the_end(schedule: Schedule, log: Log) -> None:
    """One more step is allowed, which an engine may have had in flight."""
    for name, fate in log.fates.items():
        if fate.ended is not None:
            expected, more = f"nothing for {name} after its end", fate.last_run - fate.ended
            expect(more <= 1, expected, f"it is still run {more} steps later", "lax")
            expect(not fate.late_outputs, expected, "it gets more output")


def ends_once(schedule: Schedule, log: Log) -> None:
    for name, fate in log.fates.items():
        ends = [each.endings for each in fate.completions.values()]
        expect(all(len(each) < 2 for each in ends), f"{name} ends once", f"the endings {ends}")


def equals_the_oracle(schedule: Schedule, log: Log) -> None:
    severity: Severity = "corruption" if schedule.asks[1:] else "wrong_reply"
    for ask in (each for each in schedule.asks if each.name in log.fates):
        fate = log.fates[ask.name]
        for index, completion in fate.completions.items():
            if completion.endings[:1] == ["error"] and _may_fail(schedule, fate):
                completion = dataclasses.replace(completion, endings=[])
            for part, right, got in _compared(ask, index, completion):
                if got != (right if completion.endings else right[: len(got)]):
                    words = f"request {ask.name} generates the {part}"
                    expected = f"{words} {right!r}, as it does alone with no cache"
                    raise Unmet(expected, f"{words} {got!r}", severity)
        if ask.prompt_logprobs and any(each.endings for each in fate.completions.values()):
            right, got = list(right_answer(ask).prompt_logprobs), fate.prompt_logprobs or []
            expect(got == right, f"{ask.name}'s prompt logprobs {right}", str(got), severity)


def drafts_from_its_own_cache(schedule: Schedule, log: Log) -> None:
    """A wrong slot there changes no reply. It spoils the drafts, and so the engine's speed."""
    expect(not log.spoilt_drafts, "the drafter reads what it wrote", log.spoilt_drafts, "lax")


def makes_progress(schedule: Schedule, log: Log) -> None:
    waiting = ", ".join(name for name, fate in log.fates.items() if fate.ended is None)
    got = f"no progress in {PATIENCE} steps" + (f", and no end for {waiting}" if waiting else "")
    expect(not log.stalled, "every request ends, and the engine comes to rest", got, "hang")


def frees_everything(schedule: Schedule, log: Log) -> None:
    expect(not log.held, "all is free when the engine is idle", f"it holds {log.held}", "lax")


# A cause comes before what may follow from it.
INVARIANTS = (
    gives_possible_work,
    serves,
    equals_the_oracle,
    ends_once,
    stops_at_the_end,
    makes_progress,
    frees_everything,
    drafts_from_its_own_cache,
)


def all_hold(schedule: Schedule, log: Log) -> bool:
    try:
        for invariant in INVARIANTS:
            invariant(schedule, log)
    except Unmet:
        return False
    return True


def _may_fail(schedule: Schedule, fate: Fate) -> bool:
    return "failed load" in fate.states and not schedule.setup.recompute


def _compared(ask: Ask, index: int, got: Completion) -> list[tuple[str, Sequence[Any], Any]]:
    """An engine may leave the end token out, and a stop string or stop token in the text."""
    right = right_answer(ask, index)
    tokens = right.tokens if got.tokens.endswith(END) else right.tokens.removesuffix(END)
    whole = right.tokens.removesuffix(END)
    return [
        ("tokens", tokens, got.tokens),
        ("text", whole if len(got.text) > len(right.text) else right.text, got.text),
        ("logprobs", list(right.logprobs[: len(tokens)]) if ask.logprobs else [], got.logprobs),
        ("finish reason", [right.finish_reason], got.endings[:1]),
    ]
