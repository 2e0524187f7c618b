"""Whose failure it is: the engine's, a stand-in's, or the kit's."""

from __future__ import annotations

from collections.abc import Mapping

from ..checks.causes import origin
from ..checks.judgement import Judgement, unfit
from ..checks.scenario import Answer, Send
from ..isolation import misfits


def owned(judgement: Judgement, answers: Mapping[Send, Answer]) -> Judgement:
    """What the kit stands in for earns the engine neither a pass nor a failure."""
    if fields := _unread(judgement, answers):
        return unfit(misfits.of_fields(fields))
    answer = judgement.answer
    if answer is None or not answer.harmful or (owner := origin(answer)[0]) == "the engine":
        return judgement
    if misfit := misfits.of_exception(answer.raised):
        return unfit(misfit)
    return Judgement("error", f"{owner} raised, and not the engine: {answer.message}")


def _unread(judgement: Judgement, answers: Mapping[Send, Answer]) -> set[str]:
    """The unknown fields that a stand-in may have misread, where the status rests on that."""
    answer, played = judgement.answer, answers.values()
    if judgement.status == "failed" and answer:
        if answer.harmful or answer.outcome == "rejected":
            return {*answer.unread}
        if judgement.send and judgement.send.role == "invalid":
            return set()  # The engine let it in before a stand-in had any say.
        return {*answer.unread, *(field for each in played for field in each.unread)}
    if judgement.status == "unsupported" and not judgement.lacking:
        return {field for each in played for field in each.unread}
    # A simulation judges the scheduler's orders, and cannot pass those that nobody carried out.
    return {field for each in played if each.log for field in each.unread}
