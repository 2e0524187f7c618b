"""REP-7: all of a request reaches the model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.plans import FirstOf, Plan
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send
from pytest_vllm_guards.contract import Capability
from pytest_vllm_guards.contract.routes import ROUTES

from ...cases import parts, rendered, reply_pairs
from ...cases.asked import CHAT, GENERATING, Asked, has_field, on_each
from ...cases.bodies import WHOLE_BODIES, turns
from ...cases.entries import MISSING, Changes
from ...cases.parts import Worded
from ...cases.subject import Subject
from ...cases.suite import Rows, dotted
from .common import COUNTED, after, suite


def each_part(engine: Subject) -> Rows[Worded]:
    for label, body in parts.bodies(engine):
        for part in body.parts:
            yield dotted(label, part), replace(body, part=part)


@suite.check("REP-7.part", cases=each_part, needs=WHOLE_BODIES, oracle="request")
def a_longer_part_makes_a_longer_prompt(engine: Subject, case: Worded) -> Plan:
    """Another's template may leave a part out. It then does so on each route."""
    is_ours = engine.can(Capability.TEMPLATE) and case.part not in parts.OPTIONAL

    def on(route: str) -> Scenario:
        shorter = case.send(to=route)
        rule = parts.reaches_the_model(shorter, is_ours)
        if is_ours or case.part in parts.NEVER_DROPPED:
            return after(shorter, case.send(rule, longer=True, to=route))
        seen = case.send(longer=True, to=route), case.send(to=route)
        if case.part in parts.DROPPED_ALIKE and case.name in parts.BODIES["chat"]:
            chat = replace(case, on="chat")
            seen = chat.send(longer=True), chat.send()
        longer = case.send(parts.is_not_left_out(*seen), rule, longer=True, to=route)
        return after(*seen, shorter, longer)

    return FirstOf(on("messages"), on("count_tokens")) if case.on == "messages" else on(case.on)


def of_several_parts(engine: Subject) -> Rows[Worded]:
    return (row for row in parts.bodies(engine, GENERATING) if row[1].parts[1:])


@suite.check("REP-7.order", cases=of_several_parts, needs=COUNTED, oracle="request")
def the_parts_are_in_order(engine: Subject, case: Worded) -> Plan:
    words = {parts.word_of(place): part for place, part in enumerate(case.parts)}
    shown = (case.send(to=each) for each in parts.SHOWN_BY[case.on])
    rule = rendered.has_in_order(words)
    return FirstOf(*(after(each, rendered.as_text(each, rule)) for each in shown))


ROLES = {each: each for each in ("system", "assistant")}


@suite.check("REP-7.role", cases=ROLES, configs={"": CHAT}, needs=COUNTED, oracle="request")
def a_role_reaches_the_model(engine: Subject, role: str) -> Plan:
    def on(route: str) -> Scenario:
        def spoken_by(first: str, *rules: Formula) -> Send:
            changes: dict[str, Any] = {"messages": turns(first, "user")}
            if route == "tokenize":
                changes |= dict.fromkeys(ROUTES[route].texts, MISSING)
            return Asked(on=route, changes=changes).send(engine, *rules)

        user = spoken_by("user")
        return after(user, spoken_by(role, rendered.has_other_tokens_than(user)))

    return FirstOf(*map(on, parts.SHOWN_BY["chat"]))


def on_every_api(engine: Subject) -> Rows[Worded]:
    for label, body in parts.bodies(engine, ("responses", "messages")):
        if body.name in ("turns", "system", "call"):
            yield label, body


@suite.check("REP-7.as-chat", cases=on_every_api, needs=COUNTED, oracle="request")
def each_api_makes_the_same_prompt(engine: Subject, case: Worded) -> Scenario:
    chat, own = (replace(case, on=it).send(to=f"render_{it}") for it in ("chat", case.on))
    wanted = rendered.as_text(chat)
    rule = rendered.begins_as(wanted, parts.word_of(len(case.parts) - 1))
    return after(chat, wanted, own, rendered.as_text(own, rule))


@suite.check("REP-7.prefill", cases=on_each("chat", "messages"), needs=COUNTED, oracle="request")
def a_prefill_is_continued(engine: Subject, case: Asked) -> Scenario:
    without = case.also({"messages": turns("user")}).send(engine)
    prefill = Worded(on=case.on, name="prefill")
    return after(without, prefill.send(parts.continues_the_prefill(without)))


SWITCHES: dict[str, Changes] = {
    "chat": {
        "add_generation_prompt": False,
        "chat_template_kwargs": {"enable_thinking": False},
        "reasoning_effort": "high",
    },
    "responses": {"reasoning.effort": "high", "chat_template_kwargs": {"enable_thinking": False}},
    "messages": {"output_config.effort": "high", "thinking.type": "disabled"},
}


def switches(engine: Subject) -> Rows[Asked]:
    for route, fields in SWITCHES.items():
        for name, value in fields.items():
            if has_field(engine, route, name):
                yield dotted(route, name), Asked(on=route, changes={name: value})


@suite.check("REP-7.switch", cases=switches, needs=COUNTED, oracle="request")
def a_switch_reaches_the_template(engine: Subject, case: Asked) -> Scenario:
    without = replace(case, changes={}).send(engine)
    return after(without, case.send(engine, reply_pairs.changes_the_prompt(without)))
