"""The `grammars` guard: a bad constraint fails its own request, and a served one holds."""

from __future__ import annotations

import math

from pytest_vllm_guards.checks.calls import HandToGrammar
from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Capability

from ..cases.constrained import constraint_checks
from ..cases.drafts import drafting, drafts_arrive, grammar_gets_no_padding, row_of, schedulers
from ..cases.rules import fits, same_as
from ..cases.subject import Subject
from ..cases.suite import Suite

suite = Suite("grammars", constraint_checks)


@suite.check(
    "GRA-1.drafts",
    configs=lambda engine: schedulers(engine) if engine.can(Capability.DRAFTS) else {},
    expectation="valid",
)
def a_drafted_constraint_is_served_to_its_end(engine: Subject) -> Scenario:
    requests = (drafting(engine, each, regex="[xy]{3}", max_tokens=6) for each in ("xx--", "y---"))
    rules = [grammar_gets_no_padding(), fits("[xy]{3}", 6)]
    cases = (Send(each, "valid", rules) for each in requests)
    return Scenario([drafts_arrive(engine), *cases])


@suite.check(
    "GRA-5",
    cases=lambda engine: {each: each for each in engine.described.grammar_backends or [""]},
    expectation="either",
)
def a_backend_takes_padding_without_raising(engine: Subject, backend: str) -> Scenario:
    whole, padded = (HandToGrammar(backend, row_of(engine, each)) for each in ("ab", "a-"))
    return Scenario([engine.plain(), Send(whole, "ordinary"), Send(padded, "either")])


@suite.check(
    "GRA-6", cases={"minus-2": -2, "minus-2e31": -(2**31)}, configs=schedulers, expectation="valid"
)
def any_negative_id_is_padding(engine: Subject, padding: int) -> Scenario:
    return Scenario([drafts_arrive(engine), Send(drafting(engine, "b---", padding), "valid")])


@suite.check("GRA-6.from-the-end", configs=schedulers, expectation="valid")
def a_negative_id_is_no_place_in_the_mask(engine: Subject) -> Scenario:
    """Counted from the end of a mask of 32-bit words, this one is the token that the model says."""
    padding = engine.letter("x") - 32 * math.ceil(engine.rows / 32)
    control = drafts_arrive(engine)
    return Scenario([control, Send(drafting(engine, "----", padding), "valid", [same_as(control)])])
