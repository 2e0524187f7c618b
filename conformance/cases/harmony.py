"""gpt-oss's Harmony format: what its model says, and how to read its prompt."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, Words, expect, rule
from pytest_vllm_guards.contract import Config, Unsupported

from .agreement import document_of
from .lifecycles import final_response
from .subject import Subject

FAMILY = "harmony"
CONFIG = Config(task="chat", family=FAMILY, extras=True, draft_length=15, async_scheduling=False)
"""One start serves all its checks, so it stores responses and can yield several tokens a step."""
AFTER_THE_CHANNEL = "<|channel|>commentary to=functions.{} <|constrain|>json"
AFTER_THE_ROLE = " to=functions.{}<|channel|>commentary json"
"""The two places where a header may name its recipient."""


def is_spoken_by(engine: Subject) -> bool:
    return FAMILY in engine.described.families


def about(words: str, *more: str) -> dict[str, Words]:
    return {"+".join([FAMILY, *more]): Words(f"{words}, with a gpt-oss model")}


@dataclasses.dataclass(frozen=True)
class Turn:
    """What the model says. Before a call, its words are a preamble."""

    thought: str = ""
    words: str = ""
    call: tuple[str, Mapping[str, Any]] | None = None
    header: str = AFTER_THE_CHANNEL

    @property
    def text(self) -> str:
        channel = "commentary" if self.call else "final"
        messages = [("<|channel|>analysis", self.thought), (f"<|channel|>{channel}", self.words)]
        if self.call:
            messages.append((self.header.format(self.call[0]), json.dumps(self.call[1])))
        written = (f"{header}<|message|>{content}" for header, content in messages if content)
        return "<|end|><|start|>assistant".join(written) + ("<|call|>" if self.call else "")


def _messages(answer: Answer) -> list[tuple[str, str]]:
    """Of a detokenized prompt. A header is cut down to its author, channel and recipient."""
    tokens = as_request(answer.request).params["tokens"]
    if not set(tokens).isdisjoint(answer.engine.unassigned):
        raise Unsupported("the prompt has a token that the made-up tokenizer lacks")
    found = []
    for message in (answer.reply.text or "").split("<|start|>")[1:]:
        header, _, content = message.partition("<|message|>")
        names = (r"^[\w.]+", r"(?<=<\|channel\|>)\w+", r"(?<= to=)functions[\w.]*")
        header = " ".join(it for name in names for it in re.findall(name, header))
        found.append((header, re.sub(r"<\|(end|call)\|>$", "", content)))
    return found


@rule
def has_the_turns(answer: Answer, wanted: Sequence[tuple[str, str]]) -> None:
    """White space is open: that between the parts of a message, and that in JSON."""
    got = [each for each in _messages(answer) if each[0] not in ("system", "developer")]
    right = [*wanted, ("assistant", "")]
    own, bare = ([(who, "".join(text.split())) for who, text in it] for it in (got, right))
    expect(own == bare, "a prompt with each message on its channel", f"{got}, and not {right}")


@rule
def is_told_by(answer: Answer, role: str, texts: Sequence[str]) -> None:
    told = "\n".join(content for header, content in _messages(answer) if header == role)
    for text in texts:
        expect(told.count(text) == 1, f"{text!r} once in the {role}'s message", repr(told))


@rule
def scores_the_tokens_of(answer: Answer, text: str) -> None:
    response = document_of(answer) if answer.reply.events is None else final_response(answer)
    messages = (each for each in response["output"] if each["type"] == "message")
    parts = (part for each in messages for part in each["content"])
    tokens = [entry["token"] for each in parts for entry in each.get("logprobs") or ()]
    expect("".join(tokens) == text, "log-probabilities of its text's tokens", f"{tokens}")
