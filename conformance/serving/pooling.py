"""The `pooling` guard: each everyday input gets its result, and any other does no harm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_vllm_guards.checks.plans import Plan

from ..cases import shapes
from ..cases.bodies import WHOLE_BODIES, on_its_route
from ..cases.entries import MISSING, Changes, Entry, Variation
from ..cases.kinds import IDS
from ..cases.retries import NEW_TEXT, Retry, after_a_refusal, retries
from ..cases.route_fields import route_fields
from ..cases.subject import Subject
from ..cases.suite import Rows, Suite

suite = Suite("pooling")

ENTRIES = EMBED, SCORE, RERANK = [Entry(each) for each in ("embeddings", "score", "rerank")]
SIXTEEN = [f"a {number}" for number in range(16)]  # Some servers take at most 32.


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
    # Some servers cut a long input unasked.
    "short-then-too-long": {"input": ["a", LENGTHS["words"]["context+1"]]},
    "empty-and-bare": {"input": "", "add_special_tokens": False},
}
PAIRS: dict[str, Changes] = {
    f"{left}-by-{right}": {"text_1": ["a"] * left, "text_2": ["b"] * right}
    for left, right in ((0, 0), (0, 1), (1, 2), (2, 1), (2, 2), (2, 3))
}


def everyday_inputs(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES:
        yield from entry.each("input", {"plain": {}})
        yield from entry.each("text", shapes.PROSE, *entry.shape.texts)
        yield from entry.each("batch", {"size-16": SIXTEEN}, entry.shape.batch)
    yield from EMBED.each("option", {"float": {"encoding_format": "float", "input": ["a", "b"]}})
    yield from RERANK.each("option", {"top_n": {"documents": ["a", "b", "c"], "top_n": 2}})


def no_inputs(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES:
        yield from entry.each("input", {"true": True}, entry.shape.batch)
        yield from shapes.rewritten(entry, shapes.NOT_JSON)


def any_inputs(engine: Subject) -> Rows[Variation]:
    for entry in ENTRIES:
        shape = entry.shape
        yield from shapes.rewritten(entry, shapes.BODIES)
        yield from shapes.reshaped(entry, shape.probe)
        yield from entry.each("text", shapes.TEXTS, *shape.texts, everyday=shapes.EVERYDAY_TEXTS)
        batches = shapes.TEXT_BATCHES if entry is RERANK else shapes.BATCHES
        yield from entry.each("batch", batches, shape.batch, everyday=shapes.EVERYDAY_BATCHES)
        yield from shapes.truncated_batches(entry)
        yield from route_fields(engine, entry)
    for name, lengths in LENGTHS.items():
        yield from EMBED.each(name, lengths, "input")
    yield from RERANK.each("letters", LENGTHS["letters"], "documents.1")
    yield from EMBED.each("id", {each.label: [each.value] for each in IDS}, "input")
    yield from EMBED.each("option", OPTIONS, everyday=["base64"])  # OpenAI's client asks for it.
    yield from SCORE.each("pairs", PAIRS, everyday=["1-by-2", "2-by-2"])


@suite.check("POO-1", cases=everyday_inputs, needs=WHOLE_BODIES)
@suite.check("POO-2", cases=no_inputs, needs=WHOLE_BODIES)
@suite.check("POO-3", cases=any_inputs, needs=WHOLE_BODIES)
def an_input_is_served_or_rejected_by_its_class(engine: Subject, case: Variation) -> Plan:
    return on_its_route(engine, case)


def mended_inputs(engine: Subject) -> Rows[Retry]:
    for entry in ENTRIES:
        shared = {entry.shape.batch: NEW_TEXT if entry is EMBED else [NEW_TEXT]}
        yield from retries(entry, "input", shared, more=shapes.too_long_second(entry, NEW_TEXT))


@suite.check("POO-3", cases=mended_inputs, needs=WHOLE_BODIES)
def a_refusal_does_not_spoil_its_input(engine: Subject, case: Retry) -> Plan:
    return after_a_refusal(engine, case)
