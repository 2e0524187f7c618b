"""The shape of a hardened check: one request with one suspect thing in it, after its controls."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pytest_vllm_guards.checks.plans import Check, FirstOf, Plan, Rewritten
from pytest_vllm_guards.checks.scenario import Formula, Role, Scenario, Send, Step, members
from pytest_vllm_guards.contract import Capability, Description, Expectation, Request
from pytest_vllm_guards.contract.requirements import requirement_for

from .rules import same_as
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


def among_bystanders(
    engine: Subject, scenario: Scenario, logits: Sequence[dict[int, float]], lengths: Sequence[int]
) -> Plan:
    """The scenario's case joins three running requests, which must get what they get alone."""
    *controls, last = scenario.steps
    (intruder,) = members(last)
    assert isinstance(intruder.call, Request)
    intruder = dataclasses.replace(intruder, call=dataclasses.replace(intruder.call, costly=False))
    requests = [
        dataclasses.replace(
            engine.request(engine.prompt(4, variant), each, max_tokens=lengths[0]),
            stream=engine.can(Capability.STREAMING),
        )
        for variant, each in enumerate(logits)
    ]
    alone = [Send(each, "control") for each in requests]
    controls += alone
    if not engine.can(Capability.LOGITS):
        # A real model's rounding depends on its batch, and that is no intruder's doing.
        controls.append(tuple(Send(one.call, "control", evidence=[same_as(one)]) for one in alone))
    first, second, third = (Send(one.call, "bystander", [same_as(one)]) for one in alone)
    batch = Scenario([*controls, (first, second, intruder, third)], scenario.caveat)
    # Longer ones have a better chance of being seen to overlap.
    return (
        FirstOf(batch, among_bystanders(engine, scenario, logits, lengths[1:]))
        if lengths[1:]
        else batch
    )
