"""REP-14: many clients write every optional field, and null in those that are not set."""

from __future__ import annotations

from pytest_vllm_guards.checks.scenario import Scenario

from ...cases import reply_pairs
from ...cases.asked import CHAT, Asked
from ...cases.subject import Subject
from ...cases.suite import dotted
from .common import SAID, SCRIPTED, after, suite

_OF_CHOICES = "n seed stop stream stream_options top_p logit_bias presence_penalty".split()
# Beside fields that are set, so that a null can take something away.
NULLABLE = [
    (Asked(on="completions", changes={"logprobs": 1}), [*_OF_CHOICES, "echo", "suffix"]),
    (
        Asked(on="chat", changes={"logprobs": True}),
        [*_OF_CHOICES, "top_logprobs", "max_completion_tokens", "reasoning_effort"],
    ),
    (
        Asked(on="responses"),
        "instructions include reasoning stream top_logprobs top_p previous_response_id".split(),
    ),
]
CASES = {dotted(case.on, field): (case, field) for case, fields in NULLABLE for field in fields}


@suite.check("REP-14", cases=CASES, configs={"": CHAT}, needs=SCRIPTED, oracle="request")
def a_null_is_no_value(engine: Subject, case: tuple[Asked, str]) -> Scenario:
    asking, field = case
    without = asking.send(engine, says=SAID)
    rule = reply_pairs.has_the_choices_of("it gets without the field", without)
    null = asking.also({field: None}).send(engine, rule, says=SAID, words=f"{field}=null")
    return after(without, null)
