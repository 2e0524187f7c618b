"""The `pooling` guard: any input to embed, score or rerank is served or rejected."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pytest_vllm_guards.checks.plans import Check

from ..cases.entries import MISSING, Changes, Entry
from ..cases.kinds import IDS
from ..cases.route_fields import route_field_checks
from ..cases.shapes import (
    BATCHES,
    BODIES,
    NOT_JSON,
    TEXT_BATCHES,
    TEXTS,
    body_checks,
    shape_checks,
)
from ..cases.subject import Subject
from ..cases.suite import Suite

EMBED, SCORE, RERANK = map(Entry, ("embeddings", "score", "rerank"))
# Each entry, the field that takes a batch, and the batches that it can have.
ENTRIES = [
    (EMBED, "input", BATCHES),
    (SCORE, "text_2", BATCHES),
    (RERANK, "documents", TEXT_BATCHES),
]


def near_the_context(make: Callable[[Subject, int], Any]) -> dict[str, Any]:
    """The server may add up to three tokens of its own."""

    def of_length(more: int) -> Callable[[Subject], Any]:
        return lambda engine: make(engine, engine.context + more)

    return {f"context{more:+}" if more else "context": of_length(more) for more in range(-3, 2)}


def letters(engine: Subject, count: int) -> str:
    """A token for each, with a tokenizer of bytes."""
    return engine.text(count).replace(" ", "")


LENGTHS = {
    "ids": near_the_context(Subject.tokens),
    "words": near_the_context(Subject.text),
    "letters": near_the_context(letters),
}
OPTIONS: dict[str, Changes] = {
    "base64": {"encoding_format": "base64"},
    "bytes-of-a-batch": {"encoding_format": "base64", "input": ["a", "b"], "dimensions": 2},
    "stream": {"stream": True},
    "messages": {"input": MISSING, "messages": [{"role": "user", "content": "a"}]},
    "no-messages": {"input": MISSING, "messages": []},
    "truncated": {"input": LENGTHS["ids"]["context+1"], "truncate_prompt_tokens": -1},
    "empty-and-bare": {"input": "", "add_special_tokens": False},
}
PAIRS: dict[str, Changes] = {
    f"{left}-by-{right}": {"text_1": ["a"] * left, "text_2": ["b"] * right}
    for left, right in ((0, 0), (0, 1), (1, 2), (2, 1), (2, 2), (2, 3))
}


def any_input_is_served_or_rejected(engine: Subject) -> Iterator[Check]:
    for entry, batch, batches in ENTRIES:
        yield from entry.each("POO-1.input", {"plain": {}})
        yield from entry.each("POO-2.input", {"true": True}, batch)
        yield from body_checks(entry, "POO-2.body", NOT_JSON)
        yield from body_checks(entry, "POO-3.body", BODIES)
        yield from shape_checks(entry, "POO-3", entry.shape.probe)
        yield from entry.each("POO-3.text", TEXTS, *entry.shape.texts)
        yield from entry.each("POO-3.batch", batches, batch)
        yield from route_field_checks(engine, entry, "POO-3")
    for name, lengths in LENGTHS.items():
        yield from EMBED.each(f"POO-3.{name}", lengths, "input")
    yield from RERANK.each("POO-3.letters", LENGTHS["letters"], "documents.1")
    yield from EMBED.each("POO-3.id", {each.label: [each.value] for each in IDS}, "input")
    yield from EMBED.each("POO-3.option", OPTIONS)
    yield from SCORE.each("POO-3.pairs", PAIRS)


suite = Suite("pooling", any_input_is_served_or_rejected)
