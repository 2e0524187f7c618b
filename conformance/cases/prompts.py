"""Prompts at the edges of the vocabulary and of the context."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Capability, Config, Expectation, Request

from .fields import EVERYWHERE
from .kinds import IDS, Value
from .subject import Subject, single
from .suite import Row, Rows, Table, on_every_route

Build = Callable[[Subject], Request]
_NULL = Value("numbers", "null-item", "either", None)


def slow(engine: Subject, request: Request, **changes: Any) -> Request:
    return dataclasses.replace(request, costly=not engine.described.cpu_only, **changes)


def of_length(engine: Subject, length: int, **params: Any) -> Request:
    return slow(engine, engine.request(engine.tokens(length), **{"max_tokens": 1, **params}))


def _long_text(engine: Subject, **changes: Any) -> Request:
    return slow(engine, engine.request(engine.text(2 * engine.context)), **changes)


def _embedded(request: Request) -> Request:
    return dataclasses.replace(request, form="embeddings")


LENGTHS: dict[str, tuple[Expectation, Build]] = {
    "one-token": ("valid", lambda e: e.request(e.tokens(1))),
    "one-letter": ("valid", lambda e: e.request("a")),
    "half-the-context": ("valid", lambda e: of_length(e, e.context // 2)),
    # Some engines put a first token before an empty prompt, or keep a few positions for themselves.
    "empty": ("either", lambda e: e.request([])),
    "empty-text": ("either", lambda e: e.request("")),
    "empty-chat": ("either", lambda e: dataclasses.replace(e.request(""), form="chat")),
    "empty-embeddings": ("either", lambda e: _embedded(e.request([]))),
    "context-1": ("either", lambda e: of_length(e, e.context - 1)),
    "context": ("either", lambda e: of_length(e, e.context)),
    "output-to-the-limit": ("either", lambda e: of_length(e, e.context - 4, max_tokens=4)),
    "output-past-the-limit": ("either", lambda e: of_length(e, e.context - 4, max_tokens=5)),
    "context+1": ("invalid", lambda e: of_length(e, e.context + 1)),
    "twice-the-context": ("invalid", lambda e: of_length(e, 2 * e.context)),
    "long-text": ("invalid", _long_text),
    "long-chat": ("invalid", lambda e: _long_text(e, form="chat")),
    "long-stream": ("invalid", lambda e: _long_text(e, stream=True)),
    "long-embeddings": ("invalid", lambda e: _embedded(of_length(e, e.context + 1))),
    "truncated": ("valid", lambda e: of_length(e, e.context + 1, truncate_prompt_tokens=4)),
    "truncated-to-the-limit": (
        "either",
        lambda e: of_length(e, 2 * e.context, truncate_prompt_tokens=e.context),
    ),
}


@dataclasses.dataclass(frozen=True)
class Length(Row):
    build: Build


def lengths(engine: Subject) -> Rows[Length]:
    for label, (expectation, build) in LENGTHS.items():
        config = Config(embeddings=label.endswith("embeddings"))
        case = Length(build, expectation=expectation, config=config)
        if label in ("empty", "context+1"):
            yield from on_every_route(engine, f"prompt.{label}", case, chat=False)
        elif engine.can(Capability.STREAMING) or "stream" not in label:
            yield f"prompt.{label}", case


@dataclasses.dataclass(frozen=True)
class Token(Row):
    value: Value


def tokens(guard: str) -> Table[Token]:
    def rows(engine: Subject) -> Rows[Token]:
        for value in (each for each in (*IDS, _NULL) if each.guard == guard):
            label, case = f"prompt.{value.label}", Token(value, expectation=value.expectation)
            if value.label == "input-only":
                # A model that the target makes up takes only text. Another may read this token.
                role: Expectation = "either" if engine.described.input_only else "invalid"
                case = Token(value, expectation=role, config=Config(narrow=True))
            if value.label in EVERYWHERE:
                yield from on_every_route(engine, label, case, chat=False)
            else:
                yield label, case

    return rows


def with_token(engine: Subject, case: Token) -> Scenario:
    token = case.value.at(engine)
    if case.value.label == "rows":  # A token that only the tokenizer has may stand for an image.
        token = max([token - 1, *engine.described.input_only, *engine.described.added]) + 1
    request = engine.request([engine.token, token, engine.token])
    return single(engine, request, case.role, [engine.request(engine.tokens(3))])
