"""The `neighbours` guard: a bad request is sent while good ones run, and they do not notice."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from pytest_vllm_guards.checks.plans import Check, Plan, Rewritten
from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Capability

from ..cases.added import added_to
from ..cases.live import GENERATING, Client, among_bystanders, on_routes
from ..cases.subject import Subject
from ..cases.suite import Row, Rows, Suite
from . import grammars, lengths, limits, numbers, token_ids

suite = Suite("neighbours")

# One intruder for each place where a request can go wrong: the front end, the wire, the scheduler,
# the grammar, the worker's admission and the logits.
INTRUDERS = {
    *("prompt.zero", "prompt.rows", "prompt.minus-1", "prompt.empty", "prompt.context+1"),
    *("prompt.one-letter", "prompt.long-text", "temperature.nan", "n.minus-2"),
    *("seed.2e63", "seed.2e64", "logprobs.one", "prompt_logprobs.one", "stop.surrogate"),
    *("logit_bias.rows", "allowed_token_ids.size-1025", "stop_token_ids+min_tokens.rows"),
    *("regex.ordinary", "regex.unclosed", "regex.dead-end", "json_schema.rare-keyword"),
    *("regex.late-dead-end", "json_object.ordinary", "grammar.unclosed"),
}


@dataclasses.dataclass(frozen=True)
class Intruder(Row):
    check: Check


def from_other_guards(engine: Subject) -> Rows[Intruder]:
    guards = (token_ids, lengths, limits, numbers, grammars)
    found = (check for guard in guards for check in guard.suite.checks(engine.described))
    chosen = [each for each in found if each.id.partition(".")[2] in INTRUDERS]
    for it in (*chosen, *added_to("neighbours").checks(engine.described)):
        case = Intruder(it, expectation=it.expectation, config=it.config, reports=it.reports)
        yield it.id.partition(".")[2], case


@suite.check("NEI-1", "NEI-2", "NEI-3", cases=from_other_guards, needs=[Capability.BATCH])
def running_requests_do_not_notice_an_intruder(engine: Subject, intruder: Intruder) -> Plan:
    def among_others(alone: Scenario) -> Plan:
        if any(each.role == "bystander" for each in alone.sends):
            return alone
        return among_bystanders(Client(engine), alone)

    # As it was written: what the engine claims is applied to the whole batch.
    written = intruder.check.plan(dataclasses.replace(engine.described, unclaimed=()))
    return Rewritten(written, among_others)


def on_other_routes(engine: Subject) -> dict[str, tuple[str, Any, dict[str, Any]]]:
    """Only of a server that has them anyway: to start one for these would double the cost."""
    intruders: dict[str, tuple[Any, dict[str, Any]]] = {
        "temperature.nan": ("a", {"temperature": math.nan}),
        "max_tokens.minus-2": ("a", {"max_tokens": -2}),
        "text.empty": ("", {}),
        "text.number": (5, {}),
    }
    has_routes = engine.can(Capability.ROUTES) and not engine.described.configurable
    routes = [each for each in GENERATING if has_routes and each != "completions"]
    return {f"{route}.{k}": (route, *v) for route in routes for k, v in intruders.items()}


@suite.check("NEI-3.route", cases=on_other_routes, needs=[Capability.BATCH])
def nor_do_they_on_another_route(engine: Subject, row: tuple[str, Any, dict[str, Any]]) -> Plan:
    route, text, params = row

    def plan(client: Client) -> Plan:
        ordinary = Send(client.request("a", stream=False), "ordinary")
        intruder = Send(client.request(text, stream=False, **params), "either")
        return among_bystanders(client, Scenario([ordinary, intruder]))

    return on_routes(engine, [route], plan)
