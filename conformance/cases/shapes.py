"""The kinds that every route has: a JSON body, a place in one, a long text, and a batch."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_vllm_guards.checks.scenario import Words
from pytest_vllm_guards.contract import Request
from pytest_vllm_guards.contract.routes import MODEL

from .entries import MISSING, Changes, Costly, Entry, Variation, Verbatim, field_of, in_words
from .kinds import SURROGATE
from .subject import Subject
from .suite import Rows

DEEP = 200_000
"""Twice what has overflowed a native parser's stack."""


def nested(before: str, after: str, depth: int = DEEP, core: str = "1") -> Callable[..., Verbatim]:
    return lambda _: Verbatim(before * depth + core + after * depth)


def _with_field(text: str) -> Callable[[str], str]:
    return lambda body: f'{body[:-1]}, "x": {text}}}'


def _with_model(text: str) -> Callable[[str], str]:
    return lambda body: body.replace(MODEL, f'"model": {text}')


# By what is odd about it, each from the text of a legal body. U+DCFF stands for the byte 0xFF.
Bodies = Mapping[str, Mapping[str, Callable[[str], str]]]
NOT_JSON: Bodies = {
    "syntax": {"cut": lambda body: body[:-4], "words": lambda _: "hello"},
    "encoding": {"binary": lambda _: "\0\udcff\udcfe\1"},
}
BODIES: Bodies = {
    "syntax": {"empty": lambda _: "", "twice": lambda body: body * 2},
    "fields": {"no-fields": lambda _: "{}", "model-alone": lambda _: f"{{{MODEL}}}"},
    "type": {
        "null": lambda _: "null",
        "number": lambda _: "5",
        "text": json.dumps,
        "empty-list": lambda _: "[]",
        "in-a-list": lambda body: f"[{body}]",
    },
    "keys": {
        "keys-twice": lambda body: f"{body[:-1]}, {body[1:]}",
        "odd-keys": lambda body: f'{body[:-1]}, "": 1, "\\ud800": 1, "__class__": 1}}',
    },
    "encoding": {
        "bom": lambda body: f"\ufeff{body}",
        "not-utf-8": lambda body: _with_field('"\udcff"')(body.replace("hello", "h\udcc3")),
    },
    "number": {
        "nan": _with_field("NaN"),
        "long-number": _with_field("9" * 5000),
        "huge-exponent": _with_field("1e999"),
    },
    "depth": {
        "depth-1500": _with_field("[" * 1500 + "]" * 1500),
        "deep-lists": lambda body: _with_field("[" * DEEP + "]" * DEEP)(body),
        "deep-objects": lambda body: _with_field('{"a":' * DEEP + "1" + "}" * DEEP)(body),
        "deep-unclosed": lambda _: "[" * DEEP,
    },
    "model": {
        "model-null": _with_model("null"),
        "model-list": _with_model("[]"),
        "model-surrogate": _with_model('"\\ud800"'),
    },
}
TEXTS: dict[str, Any] = {
    "blank": " ",
    "line-break": "\n",
    "controls": "a\0b\x1b\x7f\r",
    "surrogate": SURROGATE,
    "astral": "\U0001f468\u200d\U0001f469 \u202e\ufffd\uffff",
    "combining": "a" + "\u0301" * 2000,
    "templates": "{{ a }} {% b %} %s {0} \\",
    "special-tokens": "<s></s><|endoftext|><|im_end|><|end|><|im_start|>[CLS][SEP]",
    "past-the-context": Costly(lambda engine: engine.text(engine.context + 1)),
    "one-word": lambda _: "a" * 2**16,
    "spaces": lambda _: " " * 2**16 + "a",
    "megabyte": lambda _: "ab c " * (2**20 // 5),
}
PROSE = {
    "not-ascii": "Gr\u00fc\u00dfe, \u4e16\u754c! \u041f\u0440\u0438\u0432\u0435\u0442",
    "lines": 'Fix it, please:\n\n\tprint("a")  # 2 + 2\r\nThanks!',
}
EVERYDAY_TEXTS = ("astral", "templates")


def _ids(*lengths: int) -> Callable[[Subject], Any]:
    return lambda engine: list(map(engine.tokens, lengths))


TEXT_BATCHES: dict[str, Any] = {
    "one": ["a"],
    "two": ["a", "b c"],
    "twins": ["a b", "a b"],
    "empty-text": [""],
    "empty-first": ["", "a"],
    "empty-last": ["a", ""],
    "null-last": ["a", None],
    "nested": [["a"], ["b"]],
    "objects": [{"text": "a"}, {}],
    "size-33": ["a"] * 33,
    "size-257": Costly(["a"] * 257),
    "size-2049": Costly(["a"] * 2049),
    "too-long-last": Costly(["a", lambda engine: engine.text(engine.context + 1)]),
}
BATCHES: dict[str, Any] = {
    **TEXT_BATCHES,
    "ids": lambda engine: engine.tokens(2),
    "rows": _ids(1, 9),
    "empty-row": _ids(0),
    "empty-rows": _ids(0, 0),
    "empty-row-first": _ids(0, 2),
    "empty-row-last": _ids(2, 0),
    "text-then-row": ["a", lambda engine: engine.tokens(2)],
    "row-then-text": [lambda engine: engine.tokens(2), "a"],
    "id-then-text": [lambda engine: engine.token, "a"],
    "three-levels": [_ids(1)],
    "minus-1-last": [lambda engine: engine.tokens(2), [-1]],
    "rows-last": [lambda engine: engine.tokens(2), [lambda engine: engine.rows]],
    "2e63-last": [lambda engine: engine.tokens(2), [2**63]],
}
EVERYDAY_BATCHES = ("one", "two", "twins")
_WRONG: dict[str, Any] = {
    "missing": MISSING,
    "null": None,
    "number": 5,
    "list": [],
    "object": {},
}


def _too_long(engine: Subject) -> str:
    return engine.text(engine.context + 1)


def too_long_second(entry: Entry, first: str) -> dict[str, Changes]:
    """A mistake in a batch, which an engine may find when it has begun on the first input."""
    return {"too-long-second": {entry.shape.batch: Costly([first, _too_long])}}


def truncated_batches(entry: Entry) -> Rows[Variation]:
    """Only one input is cut. No case is costly, because one that is given up shows no hang."""
    orders = {"short-then-long": ["a", _too_long], "long-then-short": [_too_long, "a"]}
    table = {
        f"{order}.{label}": {entry.shape.batch: inputs, "truncate_prompt_tokens": limit}
        for order, inputs in orders.items()
        for label, limit in {"to-16": 16, "to-the-context": -1}.items()
    }
    return entry.each("truncated", table)


def rewritten(entry: Entry, table: Bodies) -> Rows[Variation]:
    def one(odd: str, label: str, change: Callable[[str], str]) -> tuple[str, Variation]:
        def request(engine: Subject) -> Request:
            text = f"{{{MODEL}, {json.dumps(entry.body(engine))[1:]}"
            return Request(change(text), form="raw", route=entry.route)

        about = {f"body-{odd}": Words(f"an odd body ({odd}: {label.replace('-', ' ')})")}
        return entry.row(f"body.{label}", request=request, about=about)

    return (one(odd, *row) for odd, rows in table.items() for row in rows.items())


def reshaped(entry: Entry, whole: Changes, text: str = "a") -> Rows[Variation]:
    """Each place in these values is left out, emptied, and given each other type, `text` too."""

    def one(place: str, label: str, value: Any) -> tuple[str, Variation]:
        # The change comes last, because to take an item out moves those after it.
        changes = {key: each for key, each in whole.items() if key != place} | {place: value}
        if place in entry.shape.texts:
            changes |= dict.fromkeys(entry.shape.texts, value)
        return entry.row(
            f"shape.{place}.{label}",
            request=lambda engine: entry.request(engine, changes),
            about={field_of(place): lambda _: in_words({place: value}, label)},
        )

    for place, sound in _places(whole):
        is_text = isinstance(sound, str) or callable(sound)
        wrong = {**_WRONG, "text": "" if is_text else text}
        if place not in entry.shape.texts[1:]:
            yield from (one(place, *row) for row in wrong.items())


def _places(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield f"{prefix}{key}", value
        if isinstance(value, list | dict):
            inner = value if isinstance(value, dict) else dict(enumerate(value))
            yield from _places(inner, f"{prefix}{key}.")
