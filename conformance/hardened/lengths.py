"""The `lengths` guard: prompts, outputs and offsets on both sides of the context limit."""

from __future__ import annotations

import dataclasses

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario, Send
from pytest_vllm_guards.contract import Config, Request

from ..cases import fields, prompts
from ..cases.prompts import of_length, slow
from ..cases.rules import accepts_drafts, has_length, is_truncated
from ..cases.subject import Subject, single
from ..cases.suite import Row, Suite, on_every_route

suite = Suite("lengths")

DRAFTING = {"": Config(draft_length=4)}
SHIFTING = ("n_keep", "n_discard")  # Read only when a full context is shifted.


@suite.check("LEN-1", "LEN-2", "LEN-3", cases=prompts.lengths)
def a_prompt_is_held_to_the_context(engine: Subject, case: prompts.Length) -> Scenario:
    request, role = case.build(engine), case.role
    short = "a b c" if isinstance(request.prompt, str) else engine.tokens(5)
    ordinary = dataclasses.replace(request, prompt=short, costly=False)
    bounded = has_length(0, request.params["max_tokens"])
    if role == "invalid" and engine.described.truncates:
        role, bounded = "either", is_truncated(engine.context)
    return single(engine, request, role, [ordinary], [bounded])


@suite.check("LEN-1", "LEN-2", "LEN-3", cases=fields.settings("lengths"))
def a_length_in_a_field_is_bounded(engine: Subject, case: fields.Setting) -> Plan:
    return fields.with_setting(engine, case)


@suite.check(
    "LEN-3",
    cases=lambda engine: on_every_route(engine, "min_tokens.no-maximum", Row()),
    fields=["min_tokens"],
)
def a_minimum_past_the_context_does_no_harm(engine: Subject, case: Row) -> Scenario:
    request = slow(engine, engine.request(min_tokens=engine.context + 1, max_tokens=None))
    return single(engine, request, "either", [engine.request(min_tokens=1)])


@suite.check("LEN-3.drafts.to-the-limit", configs=DRAFTING)
def drafts_end_at_the_limit(engine: Subject) -> Scenario:
    request, short = drafted(engine, engine.context - 7), drafted(engine, 3)
    return single(engine, request, "either", [short], [has_length(0, 7)], [accepts_drafts()])


@suite.check("LEN-2.drafts.context+1", configs=DRAFTING)
def a_drafted_prompt_is_held_to_the_context(engine: Subject) -> Scenario:
    short = drafted(engine, 3)
    speculates = Send(short, "control", evidence=[accepts_drafts()])
    request = drafted(engine, engine.context + 1)
    if engine.described.truncates:
        cut = [is_truncated(engine.context)]
        return single(engine, request, "either", [short], cut, controls=[speculates])
    return single(engine, request, "invalid", [short], controls=[speculates])


@suite.check(
    "LEN-3",
    cases=lambda e: {f"{n}.past-the-limit": n for n in SHIFTING if e.knows(n, "ignore_eos")},
)
def a_shift_past_the_limit_does_no_harm(engine: Subject, name: str) -> Scenario:
    params = {"max_tokens": 8, "ignore_eos": True, name: 2**31 - 1}
    request = of_length(engine, engine.context - 4, **params)
    return single(engine, request, "either", [engine.request(**{**params, name: 1})])


@suite.check(
    "LEN-2.prompt_is_token_ids",
    cases={"shorter": 3, "longer": 5},
    configs={"": Config(embeddings=True)},
    fields=["prompt_is_token_ids"],
)
def a_mask_is_as_long_as_its_embeddings(engine: Subject, length: int) -> Scenario:
    """For each of four positions it says whether the model reads the ID, or the embedding."""

    def masked(count: int) -> Request:
        mask = [place == 0 for place in range(count)]
        request = engine.request(engine.tokens(4), prompt_is_token_ids=mask)
        return dataclasses.replace(request, form="embeddings")

    return single(engine, masked(length), "invalid", [masked(4)])


def drafted(engine: Subject, length: int) -> Request:
    request = of_length(engine, length, max_tokens=7)
    return dataclasses.replace(request, logits=engine.favouring("a"), drafts=[engine.tokens(4)])
