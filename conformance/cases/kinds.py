"""The values to try in a field, by its kind. One that depends on the engine is a function."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_vllm_guards.contract import Expectation, Unsupported

from .subject import Subject

SURROGATE = "a\ud800"
ORDINARY_SIZES = (2, 3, 4)  # OpenAI's API takes four stop strings.


@dataclasses.dataclass(frozen=True)
class Value:
    guard: str
    label: str
    expectation: Expectation
    value: Any

    def at(self, engine: Subject) -> Any:
        return self.value(engine) if callable(self.value) else self.value


def _values(guard: str, expectation: Expectation, table: Mapping[str, Any]) -> list[Value]:
    return [Value(guard, label, expectation, value) for label, value in table.items()]


def _inside(
    values: list[Value], shape: Callable[[Subject, Any], Any], prefix: str = ""
) -> list[Value]:
    def shaped(inner: Value) -> Value:
        return dataclasses.replace(
            inner, label=prefix + inner.label, value=lambda engine: shape(engine, inner.at(engine))
        )

    return list(map(shaped, values))


def _sizes(shape: Callable[[Subject, int], Any], *sizes: int) -> Iterator[Value]:
    def sized(size: int) -> Value:
        expectation: Expectation = "valid" if size in ORDINARY_SIZES else "either"
        return Value("limits", f"size-{size}", expectation, lambda engine: shape(engine, size))

    return map(sized, (0, *ORDINARY_SIZES, *sizes))


def _distinct_keys(engine: Subject, size: int) -> dict[str, float]:
    keys = dict.fromkeys(map(str, engine.distinct(size)), 1.0)
    if len(keys) < size:
        raise Unsupported("the vocabulary has too few tokens for so many entries")
    return keys


def _words(engine: Subject, size: int) -> list[str]:
    return [f"w{number}" for number in range(size)]


OUTSIDE = {
    "rows": lambda engine: engine.rows,
    "minus-1": -1,
    "2e31-1": 2**31 - 1,
    "2e31": 2**31,
    "2e63": 2**63,
    # Each of these is an ordinary token once it is counted from the end, or cut to that many bits.
    "from-the-end": lambda engine: engine.token - engine.rows,
    "wraps-32": lambda engine: 2**32 + engine.token,
    "wraps-64": lambda engine: 2**64 + engine.token,
}
IDS = [
    *_values("token_ids", "valid", {"zero": 0, "last-token": lambda engine: engine.last_assigned}),
    Value("token_ids", "middle", "valid", lambda engine: engine.distinct(engine.rows // 2)[-1]),
    Value(
        "token_ids", "past-the-tokenizer", "either", lambda e: min(e.last_assigned + 1, e.rows - 1)
    ),
    Value("token_ids", "last-row", "either", lambda engine: engine.rows - 1),
    *_values("token_ids", "invalid", OUTSIDE),
    Value("token_ids", "input-only", "invalid", lambda engine: engine.input_only[0]),
    Value("numbers", "fraction", "invalid", 1.5),
    Value("numbers", "true", "either", True),
]
WIDTHS = _values(
    "numbers",
    "either",
    {
        "2e31": 2**31,
        "2e63": 2**63,
        "2e64": 2**64,
        "minus-2e63": -(2**63),
        "fraction": 1.5,
        "whole-float": 1.0,
        "true": True,
        "text": "a",
    },
)
FLOATS = [
    *_values("numbers", "invalid", {"nan": math.nan}),
    *_values(
        "numbers",
        "either",
        {
            "inf": math.inf,
            "minus-inf": -math.inf,
            "over-float32": 1e39,
            "under-float32": 1e-46,
            "2e1024": 2**1024,
            "zero": 0.0,
            "minus-1": -1.0,
            "text": "a",
        },
    ),
]
TEXTS = [
    *_values("numbers", "either", {"surrogate": SURROGATE, "nul": "a\0b", "number": 5}),
    *_values("numbers", "either", {"slash": "/", "bracket": "(", "blank": " "}),
    *_values("limits", "either", {"empty": "", "long": lambda engine: "ab" * 2**15}),
]
COUNTS = {"zero": 0, "minus-1": -1, "minus-2": -2, "21": 21, "129": 129, "million": 10**6}
LENGTHS = {
    "zero": 0,
    "minus-1": -1,
    "minus-2": -2,
    "prompt": 3,
    "prompt+1": 4,
    "context-1": lambda engine: engine.context - 1,
    "context": lambda engine: engine.context,
    "context+1": lambda engine: engine.context + 1,
    "2e31-1": 2**31 - 1,
}
NULL_ITEM = Value("numbers", "null-item", "either", [None])
CAPS = (128, 129, 1024, 1025)

KINDS: dict[str, list[Value]] = {
    "token_id": IDS,
    "token_ids": [
        *_inside(IDS, lambda engine, token: [engine.token, token]),
        *_sizes(Subject.distinct, *CAPS, 65537),
        Value("limits", "vocabulary", "either", lambda engine: engine.distinct(engine.rows)),
        Value("numbers", "ragged", "either", [[1], [1, 2]]),
        NULL_ITEM,
    ],
    "token_map": [
        *_inside(IDS, lambda engine, token: {str(token): 1.0}),
        *_inside(FLOATS, lambda engine, bias: {str(engine.last_assigned): bias}, "value-"),
        *_sizes(_distinct_keys, 300, 301, 1024, 1025),
    ],
    "count": [
        Value("limits", "one", "valid", 1),
        *_values("limits", "either", COUNTS),
        Value("limits", "rows", "either", lambda engine: engine.rows),
        Value("limits", "rows+1", "either", lambda engine: engine.rows + 1),
        *WIDTHS,
    ],
    "length": [
        Value("lengths", "one", "valid", 1),
        *_values("lengths", "either", LENGTHS),
        *WIDTHS,
    ],
    "integer": [
        Value("numbers", "zero", "valid", 0),
        *_values("numbers", "either", {"minus-1": -1, "minus-2": -2, "2e31-1": 2**31 - 1}),
        *WIDTHS,
    ],
    "float": [Value("numbers", "whole", "valid", 1), *FLOATS],
    "boolean": _values("numbers", "either", {"true": True, "false": False}),
    "text": TEXTS,
    "texts": [
        *_inside(TEXTS, lambda engine, text: [text]),
        *_sizes(_words, 17, 129, 1025),
        NULL_ITEM,
    ],
    "object": [
        *_values("numbers", "either", {"empty": {}, "2e64": {"a": 2**64}, "text": "a"}),
        *_values("numbers", "either", {"2e63": {"a": 2**63}, "nan": {"a": math.nan}}),
    ],
    "constraint": [],  # Each language has its own, in constraints.py.
}


def ordinary_values(engine: Subject, kind: str) -> list[Any]:
    """For a field whose meaning is not known. If it takes any value, it takes one of these."""
    by_kind: dict[str, list[Any]] = {
        "token_id": [engine.token],
        "token_ids": [[engine.token], [engine.token] * 2],
        "token_map": [{str(engine.token): 1.0}],
        "float": [1.0, 0.5, 0.0],
        "boolean": [False, True],
        "text": ["a", "auto"],
        "texts": [["zz"]],
        "object": [{}, {"a": 1}],
    }
    return by_kind.get(kind, [1, 0, 2, 64])
