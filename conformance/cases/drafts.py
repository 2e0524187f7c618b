"""Speculative drafts under a grammar, and what the grammar may be handed.

A draft is written as four characters: a letter is that letter's token, "0" is ID 0, "-" is padding.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, Send, expect, rule
from pytest_vllm_guards.contract import Config, Request, Unsupported

from .subject import Subject
from .suite import dotted

PADDING = -1
UNPADDED = "abcd"


def schedulers(engine: Subject) -> dict[str, Config]:
    return {
        dotted(backend, mode): Config(
            draft_length=len(UNPADDED),
            grammar_backend=backend or None,
            async_scheduling=mode == "async",
        )
        for backend in engine.described.grammar_backends or [""]
        for mode in ("sync", "async")
    }


def row_of(engine: Subject, draft: str, padding: int = PADDING) -> list[int]:
    if "0" in draft and 0 not in engine.described.characters:
        raise Unsupported("ID 0 is no ordinary token here, so no grammar allows it")
    return [padding if each == "-" else 0 if each == "0" else engine.letter(each) for each in draft]


def drafting(engine: Subject, draft: str, padding: int = PADDING, **params: Any) -> Request:
    """The grammar allows every draft, and the model says only "x": what a call holds is plain."""
    zero = engine.described.characters.get(0)
    letter = f"([a-z]|{re.escape(zero)})" if zero else "[a-z]"
    params = {"regex": letter + "{16}", "max_tokens": 4, **params}
    request = engine.request(engine.prompt(3), engine.favouring("x"), **params)
    return dataclasses.replace(request, drafts=[row_of(engine, draft, padding)] if draft else ())


def drafts_arrive(engine: Subject) -> Send:
    whole = row_of(engine, UNPADDED)
    return Send(drafting(engine, UNPADDED), "control", evidence=[grammar_gets(whole)])


def _handed(answer: Answer) -> tuple[list[int], str]:
    """Async drafts may arrive one token a call, so calls are read as one stream."""
    calls = dict.fromkeys(f"{call.method}({call.token_ids})" for call in answer.grammar_calls)
    stream = [token for call in answer.grammar_calls for token in call.token_ids]
    return stream, "the grammar got " + (", ".join(calls) or "no call")


@rule
def grammar_gets(answer: Answer, run: list[int]) -> None:
    stream, got = _handed(answer)
    found = any(stream[n : n + len(run)] == run for n in range(len(stream) + 1))
    expect(found, f"the grammar gets {run}", got)


@rule
def grammar_gets_only(answer: Answer, allowed: Sequence[int]) -> None:
    stream, got = _handed(answer)
    expect(set(stream) <= set(allowed), "the grammar gets nothing from the padding on", got)


@rule
def grammar_gets_no_padding(answer: Answer) -> None:
    stream, got = _handed(answer)
    expect(min(stream, default=0) >= 0, "no negative ID in any call to the grammar", got)
