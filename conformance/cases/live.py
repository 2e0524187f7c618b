"""The shape of a check on a running engine: its cases are sent among requests that must not notice.

A real model's arithmetic depends on its batch. So a difference fails a check only if a batch
without the case shows none, and if it comes again with each of several other prompts.
"""

from __future__ import annotations

import dataclasses
import random
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, FirstOf, Plan
from pytest_vllm_guards.checks.scenario import (
    Answer,
    Missed,
    Scenario,
    Send,
    Step,
    expect,
    overlap,
    rule,
)
from pytest_vllm_guards.contract import Capability, Request

from .rules import differs_from, output_of, same_as
from .subject import FAVOURED, RUNNER_UP, Subject

_T = TypeVar("_T")
VARIANTS = 8
_SHARES = 5


class Manner(NamedTuple):
    """One way to play a check."""

    engine: Subject
    voice: str
    """free: the model says what it likes. letters: any letter. steered: the letter it is told."""
    length: int = 4
    variant: int = 0

    def prompt(self, label: str, length: int) -> list[int] | str:
        """Labels share no prefix, so that one check leaves nothing in the cache for another."""
        dice = random.Random(f"{label} {self.voice} {self.length} {self.variant}")
        letters = dice.choices(string.ascii_lowercase, k=length)
        if self.engine.prefers_text:
            return " ".join(letters)
        known = {text: token for token, text in self.engine.described.characters.items()}
        return [known.get(each, ord(each) - ord("a") + 1) for each in letters]

    def request(self, prompt: Sequence[int] | str, says: str = "a", /, **params: Any) -> Request:
        engine, logits = self.engine, {}
        if self.voice == "steered":
            logits = {engine.letter(says): FAVOURED, engine.letter("b"): RUNNER_UP}
        elif self.voice == "letters":
            logits = dict.fromkeys(map(engine.letter, string.ascii_lowercase), 10.0)
        elif engine.knows("ignore_eos"):
            params = {"ignore_eos": True, **params}
        request = engine.request(prompt, logits, **{"max_tokens": self.length, **params})
        return dataclasses.replace(request, stream=engine.can(Capability.STREAMING))


def is_exact(engine: Subject) -> bool:
    """Whether the kit decides the logits, so that there is no noise."""
    return engine.can(Capability.LOGITS) and not engine.described.steers_by_bias


def room(engine: Subject) -> int:
    """The tokens that each of several running requests may take.

    Some servers share one context among four slots. CAC-4 alone is about overfilling that.
    """
    context = engine.described.context_length or 512
    return context if is_exact(engine) else context // _SHARES


def output_lengths(engine: Subject) -> tuple[int, ...]:
    """The longer is tried only if the engine is too quick for the shorter."""
    return 16, max(20, min(100, room(engine) - 20))


def offered(table: Mapping[str, _T], *needs: Capability) -> Callable[[Subject], Mapping[str, _T]]:
    return lambda engine: table if all(map(engine.can, needs)) else {}


def voices(engine: Subject) -> list[str]:
    """The freer, the more of a corrupt cache shows in the output."""
    if not engine.can(Capability.LOGITS):
        return ["free"]
    return ["steered"] if is_exact(engine) else ["free", "letters", "steered"]


def in_some_manner(
    engine: Subject,
    build: Callable[[Manner], Sequence[Step]],
    lengths: Sequence[int] = (),
    among: Sequence[str] = (),
) -> Plan:
    """Each manner is tried in turn, until one shows something."""
    count = 1 if is_exact(engine) else VARIANTS
    return FirstOf(
        *(
            Varied([Scenario(build(Manner(engine, voice, length, n))) for n in range(count)])
            for voice in among or voices(engine)
            for length in lengths or output_lengths(engine)
        )
    )


@dataclasses.dataclass(frozen=True)
class Varied:
    """One scenario with several prompts. A wrong reply counts only if each of them shows it."""

    scenarios: Sequence[Scenario]

    def run(self, attempt: Attempt) -> Judgement:
        first, *others = self.scenarios
        if not (found := attempt.glance(first)).rule:
            return attempt(first) if found.status == "failed" and found.confirmed is None else found
        for other in map(attempt.glance, others):
            if other.confirmed is not None:
                return other
            if other.status != "failed":
                return Judgement("unsupported", "a reply differed, but that may be noise")
        return attempt(first)


def company(manner: Manner, requests: Sequence[Request]) -> tuple[list[Step], list[Send]]:
    """The controls for these requests, and each as a bystander that must get what it got alone."""
    alone = [Send(each, "control") for each in requests]
    controls: list[Step] = []
    if manner.voice != "steered":
        # Plain requests of one length, which show how far a batch alone is noisy.
        quiet = [Send(manner.request(manner.prompt(each, 6)), "control") for each in "uvw"]
        # Where all replies are alike, a steered voice shows more.
        varied = [differs_from(quiet[0])] * manner.engine.can(Capability.LOGITS)
        quiet[1] = dataclasses.replace(quiet[1], evidence=varied)
        again = (Send(each.call, "control", evidence=[same_as(each)]) for each in quiet)
        controls = [*quiet, tuple(again)]
    return [*controls, *alone], [Send(each.call, "bystander", [as_alone(each)]) for each in alone]


@rule
def as_alone(answer: Answer, alone: Answer) -> None:
    def shown(each: Answer) -> tuple[object, ...]:
        reply = each.reply
        counts = (bool(reply.logprobs), bool(reply.prompt_logprobs), reply.completions)
        return reply.text, list(reply.token_ids or ()), *counts

    def told(each: Answer) -> str:
        more = "".join(
            f", {it}" for it in ("logprobs", "prompt_logprobs") if getattr(each.reply, it)
        )
        return f"{each.reply.text or each.reply.token_ids!r}{more}, n={each.reply.completions}"

    output_of(alone)
    expect(shown(answer) == shown(alone), f"{told(alone)}, as before", told(answer), "corruption")


@rule
def ran_beside(answer: Answer, one: Answer, *others: Answer) -> None:
    """`one` overlapped this request, or any of the others."""
    if not any(overlap(one, each) for each in (answer, *others) if each is not one):
        raise Missed("the request was not seen to run side by side with another")
