"""The `token_ids` guard: every field that carries an ID, at each edge."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_vllm_guards.checks.plans import Check
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Config

from ..cases.fields import at_the_next_row, field_checks
from ..cases.prompts import prompt_id_checks
from ..cases.single import case, single
from ..cases.subject import Subject
from ..cases.suite import Suite


def word_checks(engine: Subject) -> Iterator[Check]:
    def plan(engine: Subject) -> Scenario:
        token, word = engine.input_only
        request, ordinary = (engine.request(bad_words=[each]) for each in (word, "zz"))
        return at_the_next_row(engine, single(engine, request, "either", [ordinary]), token)

    if engine.knows("bad_words"):
        config = Config(sampler=True, narrow=True)
        yield case("token_ids", "bad_words.input-only", "either", plan, config=config)


suite = Suite("token_ids", prompt_id_checks, field_checks, word_checks)
