"""Rules for a request whose choices each say one letter until, by chance, they end."""

from __future__ import annotations

from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Choice, Unsupported

from .said import choices_of

_LEAST_LENGTHS = 3


def _letters(choice: Choice, letter: int) -> int:
    return list(choice.token_ids or ()).count(letter) or len(choice.text)


@rule
def each_has_its_own_ending(answer: Answer, letter: int, limit: int) -> None:
    """An end token that comes at the limit has either reason."""
    for choice in choices_of(answer):
        count, reason = _letters(choice, letter), choice.finish_reason
        fitting = ["length"] if count == limit else ["stop"]
        holds = 0 < count <= limit and (reason in fitting or (reason and count == limit - 1))
        got = f"choice {choice.index} has {count} of {limit} tokens, and the reason {reason!r}"
        expect(holds, "each choice with its own output and finish reason", got)


@rule
def ended_in_different_steps(answer: Answer, letter: int) -> None:
    """A step yields one token. Two lengths could be those of choices that began a step apart."""
    if len({_letters(each, letter) for each in choices_of(answer)}) < _LEAST_LENGTHS:
        raise Unsupported("the choices were not seen to end in different steps")
