"""The cases of the constraints: each in each language, on each backend."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from pytest_vllm_guards.contract import Config

from .constraints import CONSTRAINTS, NUMBERS_INSIDE, Constraint
from .subject import Subject
from .suite import Row, Rows, dotted, on_every_route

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
