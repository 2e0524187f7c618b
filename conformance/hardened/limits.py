"""The `limits` guard: counts, list sizes, and features that a worker may lack."""

from __future__ import annotations

import dataclasses
from typing import Any

from pytest_vllm_guards.checks.covering import Covering, Partner
from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Config, Request

from ..cases import features, fields, pairs, whole_requests
from ..cases.rules import accepts_drafts, fits
from ..cases.subject import Subject, single
from ..cases.suite import Suite
from ..cases.variants import Variant, variants

suite = Suite("limits")


@suite.check("LIM-1", "LIM-2", "LIM-3", cases=fields.settings("limits"))
def a_count_or_a_list_is_held_to_its_cap(engine: Subject, case: fields.Setting) -> Plan:
    return fields.with_setting(engine, case)


@suite.check("LIM-1", "LIM-3", cases=variants)
def each_variant_of_an_option_does_no_harm(engine: Subject, case: Variant) -> Scenario:
    """The valid one asks for plain text by name, and so constrains nothing."""
    logits = engine.leaning_to("z") if case.role == "valid" else {}

    def request(**params: Any) -> Request:
        made = engine.request("hello" if case.chat else None, logits, **params)
        return dataclasses.replace(made, form="chat" if case.chat else "plain")

    sent, *ordinary = (request(**{case.name: each}) for each in (case.value, *case.usual))
    rules = [fits("z+", 0)] if logits else []
    free = [Send(request(), "control", evidence=rules)]
    return single(engine, sent, case.role, ordinary, rules, controls=free)


@suite.check("LIM-3.prompts", cases={"size-100000": 10**5}, fields=["prompts"])
def many_prompts_do_no_harm(engine: Subject, count: int) -> Scenario:
    request = dataclasses.replace(engine.request(prompts=["a"] * count), costly=True)
    return single(engine, request, "either", [engine.request(prompts=["a"] * 2)])


@suite.check("LIM-3.prompt_logprobs", cases={"long": 5, "long-all": -1}, fields=["prompt_logprobs"])
def logprobs_of_a_long_prompt_do_no_harm(engine: Subject, count: int) -> Scenario:
    request = engine.request(engine.tokens(engine.context * 3 // 4), prompt_logprobs=count)
    ordinary = engine.request(prompt_logprobs=1)
    return single(engine, dataclasses.replace(request, costly=True), "either", [ordinary])


# A stand-in sampler would do anything that is asked.
@suite.check("LIM-4", cases=features.features, configs={"": Config(sampler=True)})
def a_feature_is_applied_or_rejected(engine: Subject, feature: features.Plan) -> Scenario:
    return feature(engine)


@suite.check("LIM-4.drafts", cases=features.with_drafts, configs={"": Config(draft_length=4)})
def a_feature_does_not_stop_drafts(engine: Subject, params: dict[str, Any]) -> Scenario:
    """What the parameter does is a stand-in's work here. The scheduler's part is judged."""
    if "allowed_token_ids" in params:
        params = {"allowed_token_ids": [engine.token, engine.letter("b")]}
    # In a JSON object the model opens it and a key, and then says "a" as it does elsewhere.
    logits = {engine.letter(each): 100.0 - 20 * place for place, each in enumerate('a{"')}
    request = engine.request(None, logits, **params, max_tokens=6)
    request = dataclasses.replace(request, drafts=[[engine.token] * 2 + [-1] * 2, [-1] * 4])
    return single(engine, request, "either", [engine.request()], evidence=[accepts_drafts()])


@suite.check("LIM-5.pairs", cases=pairs.edges)
def an_edge_meets_every_other_field(engine: Subject, edge: pairs.Edge) -> Plan:
    request, ordinary, suspect = edge.sent(engine)
    return Covering(
        alone=single(engine, request, "either", ordinary),
        case=suspect,
        blank=single(engine, engine.request(), "either", [engine.request()]),
        groups=pairs.groups(engine),
        switches=[Partner(each, True) for each in pairs.SWITCHES if engine.knows(each)],
    )


@suite.check("LIM-5.search")
def search_whole_requests(engine: Subject) -> Plan:
    return whole_requests.search(engine)
