"""The body of `/v1/decisions`. The model answers a question with the label of one option."""

from __future__ import annotations

import string
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from .bodies import Body
from .media import Values

_LABELS = {"predicate": ("yes", "no"), "choice": string.ascii_uppercase, "score": string.digits}


class Part(Struct):
    text: str


class Input(Struct):
    content: str | list[Part]

    @property
    def text(self) -> str:
        parts = [Part(self.content)] if isinstance(self.content, str) else self.content
        return "\n".join(each.text for each in parts)


class Option(Struct):
    value: str | bool = ""
    label: str = ""
    description: str = ""


class Question(Struct):
    type: Literal["predicate", "choice", "score"]
    instructions: str
    name: str | None = None
    choices: Annotated[list[Option], Meta(max_length=len(_LABELS["choice"]))] = []
    levels: Annotated[list[Option], Meta(max_length=len(_LABELS["score"]))] = []

    @property
    def options(self) -> list[Option]:
        return self.choices or self.levels or [Option(), Option()]

    @property
    def labels(self) -> list[str]:
        return list(_LABELS[self.type][: len(self.options)])

    @property
    def text(self) -> str:
        named = zip(self.labels, self.options, strict=False)
        lines = (f"{label} {it.value}{it.label} {it.description}" for label, it in named)
        return "\n".join([self.instructions, *lines])

    def answer(self, chances: Values) -> dict[str, Any]:
        """From the probability of each label among all tokens."""
        shares, head = (chances / chances.sum()).tolist(), {"type": self.type, "name": self.name}
        if self.type == "predicate":
            return {**head, "probability": shares[0]}
        options: list[dict[str, Any]] = [{"value": each.value} for each in self.options]
        own: dict[str, Any] = {"choice": self.options[chances.argmax()].value}
        if self.type == "score":
            options = [{"value": n, "label": each.label} for n, each in enumerate(self.options)]
            own = {"score": sum(level * share for level, share in enumerate(shares))}
        shown = [{**it, "probability": share} for it, share in zip(options, shares, strict=False)]
        return {**head, **own, "probabilities": shown, "confidence": float(chances.max())}


class Decision(Body, kw_only=True):
    input: str | list[Input]
    questions: Annotated[list[Question], Meta(min_length=1, max_length=64)]

    def prompts(self) -> list[str]:
        messages = [Input(self.input)] if isinstance(self.input, str) else self.input
        state = "\n".join(each.text for each in messages)
        return [f"{state}\n{each.text}" for each in self.questions]
