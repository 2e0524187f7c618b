"""The cases that a target or a hook adds, each with a legal request like it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Case, Config, Request

from .constraints import CONSTRAINTS
from .fields import FIELDS, Field
from .single import case, single
from .subject import Subject

_KINDS = {bool: "boolean", float: "float", str: "text", list: "token_ids", dict: "object"}


def added_checks(engine: Subject, guard: str) -> Iterator[Check]:
    return (_check(each) for each in engine.described.cases if each.guard == guard)


def _check(added: Case) -> Check:
    def plan(engine: Subject) -> Scenario:
        ordinary = [added.ordinary] if added.ordinary else _like(engine, added.request)
        # Its author says that a valid one must be served, whatever else is refused.
        ordinary = [] if added.expectation == "valid" else ordinary
        return single(engine, added.request, added.expectation, ordinary)

    config = Config(embeddings=added.request.form == "embeddings")
    reports = (added.report,) if added.report else ()
    name = f"added.{added.name}"
    return case(added.guard, name, added.expectation, plan, config=config, reports=reports)


def _like(engine: Subject, request: Request) -> list[Request]:
    """The same form, route and fields, with a short prompt and harmless values."""
    values = {name: _harmless(engine, name, value) for name, value in request.params.items()}
    return [
        dataclasses.replace(
            request,
            prompt="a b c" if isinstance(request.prompt, str) else engine.tokens(3),
            params={name: each[choice % len(each)] for name, each in values.items()},
            costly=False,
        )
        for choice in range(max(map(len, values.values()), default=1))
    ]


def _harmless(engine: Subject, name: str, value: Any) -> list[Any]:
    if name in CONSTRAINTS:
        return [CONSTRAINTS[name]["ordinary"].value]
    kind = engine.described.fields.get(name) or _KINDS.get(type(value), "integer")
    return FIELDS.get(name, Field(kind)).harmless(engine)
