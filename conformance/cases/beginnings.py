"""Engines differ on what their grammar wants before an answer in a demanded format."""

from __future__ import annotations

import dataclasses

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, Plan

from .said import NO_ROOM_TO_REASON


@dataclasses.dataclass(frozen=True)
class AsItsGrammarBegins:
    """One check in three forms. The first whose words the grammar lets the model say decides."""

    after_reasoning: Plan
    after_a_blank_line: Plan
    at_once: Plan

    def run(self, attempt: Attempt) -> Judgement:
        glance = dataclasses.replace(attempt, confirms=False)
        plan, found = self.after_reasoning, self.after_reasoning.run(glance)
        if found.reason == NO_ROOM_TO_REASON:
            return self.at_once.run(attempt)
        if _may_be_bent(found) and not _may_be_bent(other := self.after_a_blank_line.run(glance)):
            plan, found = self.after_a_blank_line, other
        return plan.run(attempt) if found.status == "failed" and found.rule else found


def _may_be_bent(found: Judgement) -> bool:
    """A grammar can make other words of the script that still fit the format."""
    return found.status == "unsupported" or found.rule == "said.has_content"
