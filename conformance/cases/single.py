"""The shape of a hardened check: one request with one suspect thing in it, after its controls."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pytest_vllm_guards.checks.plans import Check, Plan, Rewritten
from pytest_vllm_guards.checks.scenario import Formula, Role, Scenario, Send, Step
from pytest_vllm_guards.contract import Description, Expectation, Request
from pytest_vllm_guards.contract.requirements import requirement_for

from .subject import Subject
from .suite import check_of


def case(
    guard: str, name: str, expectation: Expectation, plan: Callable[..., Plan], **details: Any
) -> Check:
    """Under the guard's requirement for this class, unless `requirement` names another."""
    requirement = details.pop("requirement", "") or requirement_for(guard, expectation)
    return check_of(f"{requirement}.{name}", plan, expectation=expectation, **details)


def single(
    engine: Subject,
    request: Request,
    role: Role,
    ordinary: Sequence[Request],
    rules: Sequence[Formula] = (),
    evidence: Sequence[Formula] = (),
    controls: Sequence[Step] = (),
) -> Scenario:
    """`ordinary` holds the same request with harmless values: if all are refused, it is lacking."""
    steps = [engine.plain(), *(Send(each, "ordinary") for each in ordinary), *controls]
    steps.append(Send(request, role, rules, evidence))
    return Scenario(steps, caveat=engine.described.admission_caveat)


def on_every_route(engine: Subject, check: Check, *, chat: bool = True) -> Iterator[Check]:
    """The check, and the same on a server's other routes, each of which has its own validation."""

    def moved(route: str) -> Check:
        change: Any = {"prompt": "hello", "form": "chat"} if route == "chat" else {"route": route}

        def on_the_route(scenario: Scenario) -> Scenario:
            return scenario.changed(lambda request: dataclasses.replace(request, **change))

        def plan(described: Description) -> Plan:
            return Rewritten(check.plan(described), on_the_route)

        return dataclasses.replace(check, id=check.id.replace(".", f".{route}.", 1), plan=plan)

    yield check
    yield from (moved(each) for each in engine.described.routes if chat or each != "chat")
