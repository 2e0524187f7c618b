"""The engine under test, as a suite sees it: its edges, and harmless requests for it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.scenario import Formula, Role, Scenario, Send, Step
from pytest_vllm_guards.contract import Capability, Description, Request, Unsupported

LONGEST_PROMPT = 2**22
# A favoured ID outweighs the runner-up by e**50, and that one all the rest.
FAVOURED, RUNNER_UP = 100.0, 50.0


class Subject:
    """What the engine does not tell makes the check that needs it `unsupported`."""

    def __init__(self, described: Description) -> None:
        self.described = described
        self._letters = {text: token for token, text in described.characters.items()}

    def can(self, capability: Capability) -> bool:
        return capability in self.described.capabilities

    @property
    def prefers_text(self) -> bool:
        """An engine that a legal probe can harm gets the form of prompt that its canary proves."""
        harmed = any(each.repeated for each in self.described.harm)
        return not self.can(Capability.TOKENS) or (harmed and self.can(Capability.TEXT))

    def knows(self, *fields: str) -> bool:
        return all(
            each in self.described.fields or each in ("max_tokens", "temperature")
            for each in fields
        )

    def letter(self, text: str) -> int:
        if text not in self._letters:
            raise Unsupported(f"the target names no token for {text!r}")
        return self._letters[text]

    @property
    def token(self) -> int:
        """Any ordinary one."""
        return self._letters.get("a", 5)

    @property
    def rows(self) -> int:
        if self.described.vocab_size is None:
            raise Unsupported("the size of the vocabulary is not known")
        return self.described.vocab_size

    @property
    def last_assigned(self) -> int:
        missing = set(self.described.unassigned)
        return next(each for each in reversed(range(self.rows)) if each not in missing)

    @property
    def input_only(self) -> tuple[int, str]:
        if not self.described.input_only:
            raise Unsupported("the tokenizer has no token that the logits lack")
        return max(self.described.input_only.items())

    @property
    def context(self) -> int:
        if self.described.context_length is None:
            raise Unsupported("the context length is not known")
        return self.described.context_length

    def distinct(self, count: int) -> list[int]:
        """Assigned IDs, which repeat only when the vocabulary has run out."""
        missing = set(self.described.unassigned)
        ids = (each for each in range(self.described.vocab_size or count) if each not in missing)
        return list(itertools.islice(itertools.cycle(ids), count))

    def tokens(self, length: int) -> list[int]:
        return [self.token] * _bounded(length)

    def text(self, least_tokens: int) -> str:
        return " ".join("qzxj"[n % 4] for n in range(_bounded(least_tokens)))

    def prompt(self, length: int, variant: int = 0) -> list[int] | str:
        """Harmless token IDs, or else a text of about that length. Variants share no prefix."""
        if self.prefers_text:
            return " ".join("abcdefgh"[(variant + n) % 8] for n in range(length))
        usable = list(self.described.characters)[1:] or list(range(1, 64))
        return [usable[(variant + n) % len(usable)] for n in range(length)]

    def request(
        self,
        prompt: Sequence[int] | str | None = None,
        logits: Mapping[int, float] | None = None,
        /,
        **params: Any,
    ) -> Request:
        if prompt is None:
            prompt = "a b c" if self.prefers_text else self.tokens(3)
        if logits and not self.can(Capability.LOGITS):
            raise Unsupported("the target does not offer: logits")
        return Request(prompt, {"max_tokens": 2, "temperature": 0, **params}, logits=logits or {})

    def plain(self) -> Send:
        return Send(self.described.plain or self.request(), "control")

    def favouring(self, letters: str) -> dict[int, float]:
        """Logits that put the first of these letters ahead of the others, and those of the rest."""
        first, *others = map(self.letter, letters)
        return {first: FAVOURED, **dict.fromkeys(others, RUNNER_UP)}

    def leaning_to(self, letter: str) -> dict[int, float]:
        """Logits that a request's own bias can outweigh. None where the model cannot be steered."""
        return {self.letter(letter): 20.0} if self.can(Capability.LOGITS) else {}


def single(
    engine: Subject,
    request: Request,
    role: Role,
    ordinary: Sequence[Request],
    rules: Sequence[Formula] = (),
    evidence: Sequence[Formula] = (),
    controls: Sequence[Step] = (),
) -> Scenario:
    """One request with one suspect thing in it, after its controls.

    `ordinary` holds the same request with harmless values: if all are refused, it is lacking.
    """
    steps = [engine.plain(), *(Send(each, "ordinary") for each in ordinary), *controls]
    steps.append(Send(request, role, rules, evidence))
    return Scenario(steps, caveat=engine.described.admission_caveat)


def _bounded(length: int) -> int:
    if length > LONGEST_PROMPT:
        raise Unsupported(f"the kit sends no prompt of more than {LONGEST_PROMPT} tokens")
    return length
