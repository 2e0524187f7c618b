"""Advice on one failure. Where the kit cannot tell what is wrong, there is none."""

from __future__ import annotations

from ..checks.causes import place_of
from ..checks.judgement import Judgement
from ..checks.suspects import suspects
from ..contract.requirements import REQUIREMENTS
from . import schedules, titles


def fix_of(failure: Judgement, requirement: str) -> str:
    answer, known = failure.answer, REQUIREMENTS.get(requirement)
    assert answer is not None
    if known is None or schedules.among(failure.sent):
        return ""
    place, what = place_of(answer), titles.subject(failure)
    if failure.is_late:
        return f"Look for what {what} leaves behind: a slot, a task or shared state."
    if failure.role == "control":
        return f"Serve {what}: it is legal." if answer.harmful else ""
    fields = [name for name in suspects(failure) if name != "logits"]
    if known.fix and (failure.rule or fields):
        return known.fix
    if failure.rule or not fields or "hang_up" in fields or "drafts" in fields:
        return ""
    if place and place.refuses:
        return (
            f"{place.function} is right to refuse this, but its {place.exception} becomes an "
            "internal error. Raise an exception that the server answers with a client error."
        )
    if failure.role == "valid":
        return f"Serve {what}: it is legal."
    before = f"it reaches {place.function}" if place and place.function else "it is queued"
    if failure.role == "invalid":
        return f"Refuse {what} with a client error, before {before}."
    if failure.role == "ordinary" or known.expectation not in ("invalid", "either"):
        return ""
    return f"Check {what} before {before}: serve it, or refuse it with a client error."
