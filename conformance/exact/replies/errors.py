"""REP-11 and REP-12: what a refusal looks like."""

from __future__ import annotations

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Formula, Send, answer_to
from pytest_vllm_guards.contract.routes import ROUTES

from ...cases import clients, refusals
from ...cases.asked import Asked, on_each
from ...cases.bodies import WHOLE_BODIES
from ...cases.entries import Entry, in_words
from ...cases.subject import Subject
from ...cases.suite import dotted
from .common import after, suite


def mistakes(*wanted: str) -> dict[str, Asked]:
    return {
        dotted(route, label): case.also(changes)
        for route, case in on_each(*refusals.PUBLISHED, "score", "rerank", "detokenize").items()
        for label, changes in refusals.mistakes(route).items()
        if not wanted or (label in wanted and ROUTES[route].texts)
    }


def refused(engine: Subject, case: Asked, *rules: Formula) -> Send:
    request = Entry(case.on).request(engine, case.changes)
    api = "messages" if case.on == "count_tokens" else case.on
    return Send(request, "invalid", rules, about={api: in_words(case.changes, "a mistake")})


@suite.check("REP-11", cases=mistakes(), needs=WHOLE_BODIES, oracle="types")
def an_error_has_the_shape_of_its_api(engine: Subject, case: Asked) -> Plan:
    rules = [refusals.has_a_fitting_status()]
    if case.on in refusals.PUBLISHED:
        rules.append(refusals.is_an_error_object())
    legal = Send(Entry(case.on).request(engine), "ordinary")
    return refusals.IfRefused(after(legal, refused(engine, case, *rules)))


OF_MESSAGES = {
    name: case
    for name, case in mistakes("too-long", "unknown-model").items()
    if case.on == "messages"
}


@suite.check("REP-11.type", cases=OF_MESSAGES, needs=WHOLE_BODIES, oracle="types")
def an_error_has_a_type_of_its_api(engine: Subject, case: Asked) -> Plan:
    legal = Send(Entry(case.on).request(engine), "ordinary")
    rule = clients.has_a_type_that_anthropic_lists()
    return refusals.IfRefused(after(legal, refused(engine, case, rule)))


@suite.check(
    "REP-12",
    cases=mistakes("wrong-type", "too-long", "out-of-range"),
    needs=WHOLE_BODIES,
    oracle="request",
)
def an_error_holds_nothing_of_another_request(engine: Subject, case: Asked) -> Plan:
    entry = Entry(case.on, dict.fromkeys(ROUTES[case.on].texts, refusals.SECRET))
    served = Send(entry.request(engine), "ordinary")
    failed = Send(
        entry.request(engine, {ROUTES[case.on].texts[0]: [[refusals.SECRET, 1.5]]}), "either"
    )
    rule = refusals.holds_nothing_of(answer_to(served))
    return refusals.IfRefused(after(served, failed, refused(engine, case, rule)))
