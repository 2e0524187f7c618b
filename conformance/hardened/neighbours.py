"""The `neighbours` guard: a bad request is sent while good ones run, and they do not notice."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from pytest_vllm_guards.checks.plans import Check, Plan, Rewritten
from pytest_vllm_guards.checks.scenario import Scenario
from pytest_vllm_guards.contract import Capability

from ..cases.added import added_checks
from ..cases.constrained import constraint_checks
from ..cases.fields import field_checks
from ..cases.live import output_lengths
from ..cases.prompts import prompt_id_checks, prompt_length_checks
from ..cases.single import among_bystanders, case
from ..cases.subject import Subject
from ..cases.suite import Suite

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


def intruder_checks(engine: Subject) -> Iterator[Check]:
    sources = (prompt_id_checks, prompt_length_checks, field_checks, constraint_checks)
    found = (check for source in sources for check in source(engine))
    chosen = [each for each in found if each.id.partition(".")[2] in INTRUDERS]
    return map(intruding, (*chosen, *added_checks(engine, "neighbours")))


def intruding(check: Check) -> Check:
    def plan(engine: Subject) -> Plan:
        def among_others(alone: Scenario) -> Plan:
            if any(each.role == "bystander" for each in alone.sends):
                return alone
            logits = list(map(engine.leaning_to, "uvw"))
            return among_bystanders(engine, alone, logits, output_lengths(engine))

        # As it was written: what the engine claims is applied to the whole batch.
        written = check.plan(dataclasses.replace(engine.described, unclaimed=()))
        return Rewritten(written, among_others)

    assert check.expectation is not None
    details = {"config": check.config, "needs": [Capability.BATCH], "reports": check.reports}
    return case("neighbours", check.id.partition(".")[2], check.expectation, plan, **details)


suite = Suite("neighbours", intruder_checks)
