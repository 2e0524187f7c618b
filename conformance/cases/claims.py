"""An engine is not held to a field that it never claimed, unless it shows that it reads it."""

from __future__ import annotations

import dataclasses

from pytest_vllm_guards.checks.plans import FirstOf, Plan, Rewritten
from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Scenario,
    Send,
    answer_to,
    members,
    rule,
)
from pytest_vllm_guards.contract import Request, Unsupported

from .subject import Subject

NONSENSE: list[list[int]] = [[]]
"""No field takes this, so an engine that serves it passes the field over."""


def as_claimed(engine: Subject, plan: Plan) -> Plan:
    """The same, but for its cases with an unclaimed field. Harm counts as it always does.

    Such a check is first played so that it cannot fail for a reply. If it does not pass, it is
    played as it was written, with a control that shows whether the engine reads the field.
    """
    if not engine.described.unclaimed:
        return plan
    return Rewritten(plan, lambda scenario: _tried_twice(engine, scenario))


def _tried_twice(engine: Subject, scenario: Scenario) -> Plan:
    if not any(_unclaimed(engine, each) for each in scenario.sends):
        return scenario
    return FirstOf(_lenient(engine, scenario), _strict(engine, scenario))


def _lenient(engine: Subject, scenario: Scenario) -> Scenario:
    def softened(send: Send) -> Send:
        if send.role == "invalid" or not _unclaimed(engine, send):
            return send
        return dataclasses.replace(send, rules=(), evidence=[*send.rules, *send.evidence])

    steps = [tuple(map(softened, members(step))) for step in scenario.steps]
    invalid = [it for it in scenario.sends if it.role == "invalid" and _unclaimed(engine, it)]
    evidence = [is_read(_unclaimed(engine, it)[0], answer_to(it)) for it in invalid]
    return dataclasses.replace(scenario, steps=[*steps, _control(engine, evidence)])


def _strict(engine: Subject, scenario: Scenario) -> Scenario:
    names = sorted({name for each in scenario.sends for name in _unclaimed(engine, each)})
    probes = {name: Send(engine.request(**{name: NONSENSE}), "either") for name in names}
    evidence = [is_read(name, answer_to(probe)) for name, probe in probes.items()]
    steps = [*scenario.steps, *probes.values(), _control(engine, evidence)]
    return dataclasses.replace(scenario, steps=steps)


def _control(engine: Subject, evidence: list[Formula]) -> Send:
    """A control that lacks its evidence keeps the case from being judged."""
    return dataclasses.replace(engine.plain(), evidence=evidence)


def _unclaimed(engine: Subject, send: Send) -> list[str]:
    """Of a case that can fail although it is served."""
    can_fail = send.role == "invalid" or (send.role in ("valid", "either") and send.rules)
    if not (can_fail and isinstance(send.call, Request)):
        return []
    return [name for name in send.call.params if name in engine.described.unclaimed]


@rule
def is_read(answer: Answer, name: str, nonsense: Answer | None) -> None:
    if nonsense is None or nonsense.outcome != "rejected":
        raise Unsupported(f"the engine does not claim the field {name}, and serves nonsense in it")
