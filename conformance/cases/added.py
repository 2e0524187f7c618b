"""The cases that a target or a hook adds, each with a legal request like it."""

from __future__ import annotations

import dataclasses
from typing import Any

from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Case, Config, Request
from pytest_vllm_guards.contract.requirements import REQUIREMENTS

from .constraints import CONSTRAINTS
from .fields import FIELDS, Field
from .subject import Subject, single
from .suite import Row, Rows, Suite

_KINDS = {bool: "boolean", float: "float", str: "text", list: "token_ids", dict: "object"}


@dataclasses.dataclass(frozen=True)
class Added(Row):
    case: Case


def added_to(guard: str) -> Suite:
    """Each goes under the guard's requirement of its class."""
    suite = Suite(guard)

    def rows(engine: Subject) -> Rows[Added]:
        for case in (each for each in engine.described.cases if each.guard == guard):
            config = Config(embeddings=case.request.form == "embeddings")
            reports = (case.report,) if case.report else ()
            added = Added(case, expectation=case.expectation, config=config, reports=reports)
            yield f"added.{case.name}", added

    @suite.check(*(each.id for each in REQUIREMENTS.values() if each.guard == guard), cases=rows)
    def an_added_case_is_of_its_class(engine: Subject, added: Added) -> Scenario:
        case = added.case
        ordinary = [case.ordinary] if case.ordinary else _like(engine, case.request)
        # Its author says that a valid one must be served, whatever else is refused.
        return single(engine, case.request, added.role, [] if added.role == "valid" else ordinary)

    return suite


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
