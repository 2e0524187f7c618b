"""What a failure comes from, and whose code that is."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path

from ..contract.scenario import Answer, Frame
from ..execution.judgement import Judgement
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


def owned(judgement: Judgement) -> Judgement:
    """What the kit stands in for earns the engine neither a pass nor a failure."""
    answer = judgement.answer
    if answer is None or not answer.harmful or (owner := origin(answer)[0]) == "the engine":
        return judgement
    return Judgement("error", f"{owner} raised, and not the engine: {answer.message}")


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
