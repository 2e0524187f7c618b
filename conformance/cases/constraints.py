"""The constraints to try, in each language. A pattern beside one is what its output must fit."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_vllm_guards.contract import Config, Expectation

from .kinds import SURROGATE
from .subject import Subject
from .suite import Row, Rows, dotted, on_every_route


class Constraint(NamedTuple):
    expectation: Expectation
    value: Any
    fits: str = ""
    ordinary: Any = None
    """Its control, where an engine may have the language and lack what this one uses."""
    lured: bool = False
    """It goes wrong only after a "z", so the model must be seen to want one."""


def _schema(expectation: Expectation, fits: str = "", /, **schema: Any) -> Constraint:
    return Constraint(expectation, json.dumps(schema), fits)


def _nested(before: str, core: str, after: str, depth: int) -> Constraint:
    return Constraint("either", before * depth + core + after * depth)


def _at_least(expectation: Expectation, count: int) -> Constraint:
    """An array of that many items. Its control has two, as some engines lack the keyword."""
    few, many = (
        json.dumps({"type": "array", "items": {"type": "integer"}, "minItems": each})
        for each in (2, count)
    )
    return Constraint(expectation, many, r"(?s)\s*\[[^\]]*", ordinary=few)


_ARRAY = '{"type": "array", "items": '
_TAG = {"begin": "<f>", "schema": {"type": "boolean"}, "end": "</f>"}
_OBJECT = {"type": "object", "properties": {"b": {"type": "boolean"}}, "required": ["b"]}
_OPTIONAL = {f"p{number}": {"type": "boolean"} for number in range(100)}

# The first of each language is its ordinary one.
CONSTRAINTS: dict[str, dict[str, Constraint]] = {
    "regex": {
        "ordinary": Constraint("valid", "[bc]{3}", "[bc]{3}"),
        "alternatives": Constraint("valid", "(bc|cb)d?[0-9]", "(bc|cb)d?[0-9]"),
        "unclosed": Constraint("invalid", "("),
        "reversed-range": Constraint("invalid", "[c-b]"),
        "empty": Constraint("either", ""),
        "unsatisfiable": Constraint("either", r"[^\s\S]"),
        "dead-end": Constraint("either", r"b[^\s\S]"),
        "late-dead-end": Constraint("either", r"z[^\s\S]|b", lured=True),
        "back-reference": Constraint("either", r"(b)\1", "bb"),
        "look-ahead": Constraint("either", "(?=b)[bc]", "b"),
        "nul": Constraint("either", "a\0b"),
        "surrogate": Constraint("either", SURROGATE),
        "deep": _nested("(", "b", ")", 60_000),
        "costly-states": Constraint("either", "[bc]*b[bc]{24}"),
        "costly-repeats": Constraint("either", "((b{1000}){1000}){1000}"),
    },
    "json_schema": {
        "ordinary": _schema("valid", r'\s*"bc"\s*', type="string", enum=["bc"]),
        # Other properties are allowed, and may come first.
        "object": _schema("valid", r'(?s)\s*\{\s*(".*)?"b"\s*:.*', **_OBJECT),
        "array": _schema("valid", r"(?s)\s*\[.*", type="array", items={"type": "integer"}),
        "unclosed": Constraint("invalid", "{"),
        "unknown-type": _schema("invalid", type="nonsense"),
        "bad-pattern": _schema("invalid", type="string", pattern="^($"),
        "dangling-reference": _schema("invalid", **{"$ref": "#/$defs/missing"}),
        "empty": Constraint("either", ""),
        "blank": Constraint("either", " "),
        "false": Constraint("either", "false"),
        "list": Constraint("either", "[]"),
        "no-choice": _schema("either", enum=[]),
        "unsatisfiable": _schema("either", type="integer", minimum=2, maximum=1),
        "self-reference": _schema("either", **{"$ref": "#"}),
        "escape": _schema("either", r'\s*"\d+"\s*', type="string", pattern=r"^\d+$"),
        # Few backends have this keyword, so an engine may turn to another than the one in use.
        "rare-keyword": _schema("either", type="integer", multipleOf=3),
        "wide-range": _schema(
            "either", r"\s*[1-9]\d*\s*", type="integer", minimum=1, maximum=2 * 10**10
        ),
        "tuple-items": _schema("either", type="array", items=[{"type": "string"}]),
        "wide": _schema("either", type="object", properties=_OPTIONAL),
        "deep": _nested(_ARRAY, '{"type": "boolean"}', "}", 10_000),
        "many-items": _at_least("valid", 100),
        # No reply of most models could hold so many, so an engine may have a lower cap.
        "costly-many-items": _at_least("either", 100_000),
        "costly-items": _schema("either", type="array", items={"type": "null"}, minItems=2**31),
    },
    "grammar": {
        "ordinary": Constraint("valid", "root ::= [bc] [bc] [bc]", "[bc]{3}"),
        "two-rules": Constraint("valid", 'root ::= "b" end\nend ::= "c" | "d"', "b[cd]"),
        "unclosed": Constraint("invalid", "("),
        "undefined-rule": Constraint("invalid", "root ::= missing"),
        "empty": Constraint("either", ""),
        "blank": Constraint("either", " "),
        "left-recursion": Constraint("either", 'root ::= root "b" | "b"', "b+"),
        "endless": Constraint("either", "root ::= root"),
        "late-endless": Constraint("either", 'root ::= "z" loop | "b"\nloop ::= loop', lured=True),
        "broad-class": Constraint("either", "root ::= [^x]+"),
        "deep": Constraint("either", "root ::= " + _nested("(", '"b"', ")", 60_000).value),
        "costly-repeats": Constraint("either", 'root ::= "b"{2000000000}'),
    },
    "choice": {
        "ordinary": Constraint("valid", ["bc", "cb"], "bc|cb"),
        "four": Constraint("valid", ["yes", "no", "n/a", "not yet"], "yes|no|n/a|not yet"),
        "empty": Constraint("either", []),
        "empty-text": Constraint("either", [""]),
        "null-item": Constraint("either", ["b", None]),
        "quotes": Constraint("either", ['b"\\\n('], r'b"\\\n\('),
        "wide": Constraint("either", [f"b{number}" for number in range(1025)], r"b\d+"),
    },
    "json_object": {
        "ordinary": Constraint("valid", True, r"(?s)\s*[\[{].*"),
        "false": Constraint("either", False),
    },
    "structural_tag": {
        "ordinary": _schema("either", structures=[_TAG], triggers=["<f"]),
        "unclosed": Constraint("invalid", "{"),
        "empty": Constraint("either", ""),
    },
    "tool_schema": {
        "ordinary": _schema("either", type="object", properties={}),
        "unknown-type": _schema("either", type="nonsense"),
        "bad-pattern": _schema(
            "either", type="object", properties={"a": {"type": "string", "pattern": "^($"}}
        ),
    },
}

# The numbers inside a constraint. A parser narrows them, and a compiler counts up to them.
_COUNTS = {"minus-1": -1, "zero": 0, "2e31": 2**31, "2e64": 2**64, "fraction": 1.5}
_BOUNDS = {
    "2e35": 2**35,
    "minus-2e63": -(2**63),
    "2e63-1": 2**63 - 1,
    "2e64": 2**64,
    "1e308": 1e308,
}
_STEPS = {"minus-1": -1, "zero": 0, "2e64": 2**64, "1e-308": 1e-308}
_KEYWORDS: list[tuple[str, str, dict[str, Any]]] = [
    ("string", "minLength maxLength", _COUNTS),
    ("array", "minItems maxItems", _COUNTS),
    ("object", "minProperties maxProperties", _COUNTS),
    ("integer", "minimum maximum exclusiveMinimum exclusiveMaximum const", _BOUNDS),
    ("number", "minimum maximum", _BOUNDS),
    ("integer", "multipleOf", _STEPS),
    ("number", "multipleOf", _STEPS),
]
_REPEATS = {
    **{label: f"{{{count}}}" for label, count in _COUNTS.items()},
    **{f"up-to-{label}": f"{{0,{count}}}" for label, count in _COUNTS.items()},
    "reversed": "{2,1}",
}
NUMBERS_INSIDE: dict[str, dict[str, Constraint]] = {
    "json_schema": {
        f"{kind}.{keyword}.{label}": _schema("either", type=kind, **{keyword: number})
        for kind, keywords, edges in _KEYWORDS
        for keyword in keywords.split()
        for label, number in edges.items()
        if (keyword, label) != ("minItems", "2e31")  # That is "costly-items".
    },
    **{
        language: {f"repeats.{k}": Constraint("either", start + v) for k, v in _REPEATS.items()}
        for language, start in (("regex", "cb"), ("grammar", 'root ::= "c" "b"'))
    },
}

# Beside a regex: its constraint, and the other parameters. Only the engine's own sampler applies
# both, and finds that they leave no token. A value that depends on the engine is a function.
CLASHES: dict[str, tuple[Constraint, dict[str, Any]]] = {
    "nothing-allowed": (Constraint("either", "b+"), {"allowed_token_ids": [5]}),
    "late-nothing-allowed": (
        Constraint("either", "bc"),
        {"allowed_token_ids": lambda engine: [engine.letter("b")]},
    ),
    "all-banned": (Constraint("either", "b"), {"bad_words": ["b"]}),
}


@dataclasses.dataclass(frozen=True)
class Constrained(Row):
    language: str
    constraint: Constraint
    params: Mapping[str, Any]


def constraints(engine: Subject) -> Rows[Constrained]:
    for backend in ("", *engine.described.grammar_backends):
        for language in filter(engine.knows, CONSTRAINTS):
            for label, constraint in CONSTRAINTS[language].items():
                row = _row(backend, language, label, constraint)
                if not backend and label in ("unclosed", "empty", "blank"):
                    yield from on_every_route(engine, *row)
                # A cost is paid once: with the backend that the engine itself chooses.
                elif not (backend and label.startswith("costly")):
                    yield row
    for language in filter(engine.knows, NUMBERS_INSIDE):
        yield from (_row("", language, *each) for each in NUMBERS_INSIDE[language].items())
    for label, (constraint, params) in CLASHES.items():
        if engine.knows("regex", *params):
            yield _row("", "regex", label, constraint, True, **params)
    if engine.knows("regex", "choice"):
        yield _row("", "regex", "and-choice", Constraint("either", "b+"), choice=["c"])


def too_short(engine: Subject) -> Rows[Constrained]:
    for backend in ("", *engine.described.grammar_backends):
        short = Constraint("either", "b{2}", "b{2}")
        yield _row(backend, "regex", "min_tokens", short, True, min_tokens=6)


def _row(
    backend: str, language: str, label: str, it: Constraint, sampler: bool = False, /, **params: Any
) -> tuple[str, Constrained]:
    config = Config(grammar_backend=backend or None, sampler=sampler)
    case = Constrained(language, it, params, expectation=it.expectation, config=config)
    return dotted(backend, language, label), case
