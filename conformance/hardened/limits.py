"""The `limits` guard: counts, list sizes, and features that a worker may lack."""

from __future__ import annotations

import dataclasses

from pytest_vllm_guards.checks.scenario import Scenario

from ..cases import whole_requests
from ..cases.features import feature_checks
from ..cases.fields import field_checks
from ..cases.pairs import pair_checks
from ..cases.single import single
from ..cases.subject import Subject
from ..cases.suite import Suite
from ..cases.variants import variant_checks

suite = Suite("limits", field_checks, variant_checks, feature_checks, pair_checks)
suite.check("LIM-5.search")(whole_requests.search)


@suite.check(
    "LIM-3.prompts",
    cases=lambda engine: {"size-100000": 10**5} if engine.knows("prompts") else {},
    expectation="either",
)
def many_prompts_do_no_harm(engine: Subject, count: int) -> Scenario:
    request = dataclasses.replace(engine.request(prompts=["a"] * count), costly=True)
    return single(engine, request, "either", [engine.request(prompts=["a"] * 2)])


@suite.check(
    "LIM-3.prompt_logprobs",
    cases=lambda engine: {"long": 5, "long-all": -1} if engine.knows("prompt_logprobs") else {},
    expectation="either",
)
def logprobs_of_a_long_prompt_do_no_harm(engine: Subject, count: int) -> Scenario:
    request = engine.request(engine.tokens(engine.context * 3 // 4), prompt_logprobs=count)
    ordinary = engine.request(prompt_logprobs=1)
    return single(engine, dataclasses.replace(request, costly=True), "either", [ordinary])
