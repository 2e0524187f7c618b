"""The checks of the constraints: each in each language, on each backend."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Config, Request

from .constraints import CONSTRAINTS, NUMBERS_INSIDE, Constraint
from .rules import does_not_fit, fits
from .single import case, on_every_route, single
from .subject import Subject
from .suite import dotted

MOST_TOKENS = 8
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


def constraint_checks(engine: Subject) -> Iterator[Check]:
    for backend in ("", *engine.described.grammar_backends):
        for language in filter(engine.knows, CONSTRAINTS):
            for label, constraint in CONSTRAINTS[language].items():
                check = _check(backend, language, label, constraint)
                if not backend and label in ("unclosed", "empty", "blank"):
                    yield from on_every_route(engine, check)
                # A cost is paid once: with the backend that the engine itself chooses.
                elif not (backend and label.startswith("costly")):
                    yield check
        if engine.knows("regex", "min_tokens"):
            short = Constraint("either", "b{2}", "b{2}")
            yield _check(backend, "regex", "min_tokens", short, True, min_tokens=6)
    for language in filter(engine.knows, NUMBERS_INSIDE):
        yield from (_check("", language, *each) for each in NUMBERS_INSIDE[language].items())
    for label, (constraint, params) in CLASHES.items():
        if engine.knows("regex", *params):
            yield _check("", "regex", label, constraint, True, **params)
    if engine.knows("regex", "choice"):
        yield _check("", "regex", "and-choice", Constraint("either", "b+"), choice=["c"])


def _check(
    backend: str,
    language: str,
    label: str,
    constraint: Constraint,
    sampler: bool = False,
    /,
    **params: Any,
) -> Check:
    def plan(engine: Subject) -> Scenario:
        def request(**values: Any) -> Request:
            """Where it can be steered, the model wants a letter that few constraints allow."""
            made = engine.request(None, engine.leaning_to("z"), **values)
            tool = language == "tool_schema"
            return dataclasses.replace(made, prompt="hello", form="chat") if tool else made

        # One token, so that how a backend ends a grammar is one case's matter alone.
        harmless = constraint.ordinary or CONSTRAINTS[language]["ordinary"].value
        ordinary = request(**{language: harmless}, max_tokens=1)
        given = {name: each(engine) if callable(each) else each for name, each in params.items()}
        sent = request(**{language: constraint.value}, max_tokens=MOST_TOKENS, **given)
        rules = []
        controls = [Send(request(max_tokens=MOST_TOKENS, **given), "control")] if given else []
        if constraint.lured:
            controls += [Send(request(max_tokens=1), "control", evidence=[fits("z", 0)])]
        if constraint.fits:
            ends = constraint.expectation == "valid"
            rules = [fits(constraint.fits, MOST_TOKENS if ends else 0)]
            free = request(max_tokens=MOST_TOKENS)
            controls += [Send(free, "control", evidence=[does_not_fit(constraint.fits)])]
        return single(engine, sent, constraint.expectation, [ordinary], rules, controls=controls)

    return case(
        "grammars",
        dotted(backend, language, label),
        constraint.expectation,
        plan,
        config=Config(grammar_backend=backend or None, sampler=sampler),
        requirement="GRA-4" if "min_tokens" in params else "",
    )
