"""The `grammars` guard: a bad constraint fails its own request, and a served one holds."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from pytest_vllm_guards.checks.calls import HandToGrammar
from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Capability, Request

from ..cases.constraints import CONSTRAINTS, Constrained, constraints, too_short
from ..cases.drafts import drafting, drafts_arrive, grammar_gets_no_padding, row_of, schedulers
from ..cases.retries import MISTAKES, NEW_WORD, Mistake, retried
from ..cases.rules import does_not_fit, fits, same_as
from ..cases.subject import Subject, single
from ..cases.suite import Suite

suite = Suite("grammars")

MOST_TOKENS, THINKING_TOKENS = 8, 256
MALFORMED = {
    "regex": "(twice",
    "grammar": "root ::= twice",
    "json_schema": '{"type": "twice"}',
}
"""No other check sends these, so the engine meets them here for the first time."""


@suite.check("GRA-1", "GRA-2", "GRA-3", cases=constraints)
@suite.check("GRA-4", cases=too_short, fields=["regex", "min_tokens"])
def a_constraint_is_rejected_or_holds(engine: Subject, case: Constrained) -> Plan:
    steered = constrained(engine, case, engine.leaning_to("z"), MOST_TOKENS)
    is_a_schema = case.language == "json_schema" and case.role == "valid"
    if not (is_a_schema and engine.described.steers_by_bias):
        return steered
    # A server may take a schema only on chat. A model that thinks first there never stops
    # thinking while it is steered, and needs more tokens.
    tokens = min(THINKING_TOKENS, (engine.described.context_length or THINKING_TOKENS) // 2)
    return FirstOf(steered, constrained(engine, case, {}, tokens))


def constrained(
    engine: Subject, case: Constrained, logits: dict[int, float], tokens: int
) -> Scenario:
    """The logits make the model want a letter that few constraints allow."""
    language, constraint = case.language, case.constraint

    def request(**values: Any) -> Request:
        made = engine.request(None, logits, **values)
        tool = language == "tool_schema"
        return dataclasses.replace(made, prompt="hello", form="chat") if tool else made

    # One token, so that how a backend ends a grammar is one case's matter alone.
    harmless = constraint.ordinary or CONSTRAINTS[language]["ordinary"].value
    ordinary = request(**{language: harmless}, max_tokens=1)
    given = {name: it(engine) if callable(it) else it for name, it in case.params.items()}
    sent = request(**{language: constraint.value}, max_tokens=tokens, **given)
    rules = []
    controls = [Send(request(max_tokens=tokens, **given), "control")] if given else []
    if constraint.lured:
        controls += [Send(request(max_tokens=1), "control", evidence=[fits("z", 0)])]
    if constraint.fits:
        rules = [fits(constraint.fits, tokens if case.role == "valid" else 0)]
        free = request(max_tokens=tokens)
        controls += [Send(free, "control", evidence=[does_not_fit(constraint.fits)])]
    return single(engine, sent, case.role, [ordinary], rules, controls=controls)


@suite.check("GRA-1.regex.retry", cases=MISTAKES, fields=["regex"])
def a_refusal_does_not_spoil_its_constraint(engine: Subject, mistake: Mistake) -> Scenario:
    mended = engine.request(None, engine.leaning_to("z"), regex=f"[bc]{NEW_WORD}")
    steps = retried("regex", mistake(engine, mended), mended, [fits("[bc][a-z]+", 0)])
    free = dataclasses.replace(mended, params=engine.request().params)
    return Scenario(
        [engine.plain(), Send(free, "control", evidence=[does_not_fit("[bc].*")]), *steps]
    )


@suite.check(
    "GRA-2",
    cases=lambda engine: {f"{it}.twice": it for it in MALFORMED if engine.knows(it)},
)
def a_malformed_constraint_is_rejected_again(engine: Subject, language: str) -> Scenario:
    """An engine may keep what it made of a constraint, also when that was an error."""
    ordinary = engine.request(**{language: CONSTRAINTS[language]["ordinary"].value}, max_tokens=1)
    request = engine.request(**{language: MALFORMED[language]})
    return single(engine, request, "invalid", [ordinary], controls=[Send(request, "invalid")])


@suite.check(
    "GRA-1.drafts",
    configs=lambda engine: schedulers(engine) if engine.can(Capability.DRAFTS) else {},
)
def a_drafted_constraint_is_served_to_its_end(engine: Subject) -> Scenario:
    requests = (drafting(engine, each, regex="[xy]{3}", max_tokens=6) for each in ("xx--", "y---"))
    rules = [grammar_gets_no_padding(), fits("[xy]{3}", 6)]
    cases = (Send(each, "valid", rules) for each in requests)
    return Scenario([drafts_arrive(engine), *cases])


@suite.check(
    "GRA-5",
    cases=lambda engine: {each: each for each in engine.described.grammar_backends or [""]},
)
def a_backend_takes_padding_without_raising(engine: Subject, backend: str) -> Scenario:
    whole, padded = (HandToGrammar(backend, row_of(engine, each)) for each in ("ab", "a-"))
    return Scenario([engine.plain(), Send(whole, "ordinary"), Send(padded, "either")])


@suite.check("GRA-6", cases={"minus-2": -2, "minus-2e31": -(2**31)}, configs=schedulers)
def any_negative_id_is_padding(engine: Subject, padding: int) -> Scenario:
    return Scenario([drafts_arrive(engine), Send(drafting(engine, "b---", padding), "valid")])


@suite.check("GRA-6.from-the-end", configs=schedulers)
def a_negative_id_is_no_place_in_the_mask(engine: Subject) -> Scenario:
    """Counted from the end of a mask of 32-bit words, this one is the token that the model says."""
    padding = engine.letter("x") - 32 * math.ceil(engine.rows / 32)
    control = drafts_arrive(engine)
    return Scenario([control, Send(drafting(engine, "----", padding), "valid", [same_as(control)])])
