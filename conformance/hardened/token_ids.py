"""The `token_ids` guard: every field that carries an ID, at each edge."""

from __future__ import annotations

from pytest_vllm_guards.checks.plans import Plan
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Config

from ..cases import fields, prompts
from ..cases.subject import Subject, single
from ..cases.suite import Suite

suite = Suite("token_ids")


@suite.check("TOK-1", "TOK-2", "TOK-3", cases=prompts.tokens("token_ids"))
def an_id_in_a_prompt_is_held_to_the_logits(engine: Subject, case: prompts.Token) -> Scenario:
    return prompts.with_token(engine, case)


@suite.check("TOK-1", "TOK-2", "TOK-3", cases=fields.settings("token_ids"))
def an_id_in_a_field_is_held_to_the_logits(engine: Subject, case: fields.Setting) -> Plan:
    return fields.with_setting(engine, case)


@suite.check(
    "TOK-3.bad_words.input-only",
    configs={"": Config(sampler=True, narrow=True)},
    fields=["bad_words"],
)
def a_bad_word_outside_the_logits_bans_nothing_else(engine: Subject) -> Plan:
    token, word = engine.input_only
    request, ordinary = (engine.request(bad_words=[each]) for each in (word, "zz"))
    return fields.at_the_next_row(engine, single(engine, request, "either", [ordinary]), token)
