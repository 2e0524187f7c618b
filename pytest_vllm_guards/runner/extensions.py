"""The fields and cases that a target or a hook adds to the hardened guards, checked."""

from __future__ import annotations

import dataclasses
import re
from typing import get_args

import pytest

from ..contract import FIELD_KINDS, Case, Description, Expectation, Request
from ..contract.requirements import HARDENED
from ..errors import GuardsError


def extended(engine: Description, config: pytest.Config) -> Description:
    fields, cases = dict(engine.fields), list(engine.cases)
    for more in config.hook.pytest_vllm_guards_fields(engine=engine):
        fields.update(more)
    for more in config.hook.pytest_vllm_guards_cases(engine=engine):
        cases.extend(more)
    for name, kind in fields.items():
        if kind not in FIELD_KINDS:
            raise GuardsError(
                f"the field {name!r} has the kind {kind!r}; the kinds: {', '.join(FIELD_KINDS)}"
            )
    seen = set()
    for case in cases:
        if problem := _problem(case):
            raise GuardsError(f"the added case {getattr(case, 'name', case)!r} {problem}")
        if (case.guard, case.name) in seen:
            raise GuardsError(f"two added cases of {case.guard} are named {case.name!r}")
        seen.add((case.guard, case.name))
    return dataclasses.replace(engine, fields=fields, cases=cases)


def _problem(case: object) -> str:
    if not isinstance(case, Case) or not isinstance(case.request, Request):
        return "must be a Case that holds a Request"
    if case.guard not in HARDENED:
        return f"must belong to one of {', '.join(HARDENED)}"
    if case.expectation not in get_args(Expectation):
        return "must be valid, invalid or either"
    if not re.fullmatch(r"[\w.+-]{1,80}", case.name, re.ASCII):
        return "needs a name of at most 80 letters, digits and _ . + -"
    return ""
