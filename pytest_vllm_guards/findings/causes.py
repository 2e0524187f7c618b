"""What a failure comes from, and whose code that is."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

from ..checks.scenario import Answer, Frame, Send
from ..execution.judgement import Judgement, unfit
from ..isolation import misfits
from .suspects import kind_of, suspects

_KIT = f"/{Path(__file__).parents[1].name}/"
_STAND_INS = re.compile("/(workers|stand_ins)/")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3[^/]*/|^<")


@dataclasses.dataclass(frozen=True)
class Cause:
    """Two failures with the same cause need only one confirmation."""

    outcome: str
    afterwards: bool
    exception: str = ""
    frame: Frame | None = None
    symptom: tuple[str, ...] = ()
    """Where there is no traceback: the rule that was broken, and the suspect fields."""


def cause_of(failure: Judgement) -> Cause:
    answer = failure.answer
    assert answer is not None
    if answer.harmful and answer.raised and (frame := origin(answer)[1]):
        return Cause(answer.outcome, answer.afterwards, answer.raised.name, frame)
    fields = [kind_of(*each) for each in suspects(failure).items()]
    return Cause(answer.outcome, answer.afterwards, symptom=(failure.rule, *fields))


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


def origin(answer: Answer) -> tuple[str, Frame | None]:
    """The owner of the innermost frame that is no library's, and that frame."""
    frames = answer.raised.frames if answer.raised else ()
    for frame in reversed(frames):
        if _within(frame, *answer.engine.stand_ins):
            return "a stand-in", frame
        if _within(frame, *answer.engine.code) or f"{_KIT}targets/reference/" in frame.path:
            return "the engine", frame
        if _KIT in frame.path:
            return "a stand-in" if _STAND_INS.search(frame.path) else "the kit", frame
        if not _LIBRARY.search(frame.path):
            return "the engine", frame
    return "the engine", frames[-1] if frames else None


def _within(frame: Frame, *modules: str) -> bool:
    """By the part of the path below where packages are installed. The kit has a folder `vllm`."""
    path = "/" + _LIBRARY.split(frame.path)[-1].lstrip("/")
    places = (re.escape(each.replace(".", "/")) for each in modules)
    return _KIT not in path and any(re.search(rf"/{each}(/|\.py$)", path) for each in places)
