"""What makes two failures the same fault, in one run or in two."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from ..contract.stepping import Schedule
from .judgement import Judgement
from .scenario import Answer, Frame
from .statements import statement
from .suspects import kind_of, suspects

_KIT = f"/{Path(__file__).parents[1].name}/"
_STAND_INS = re.compile("/(workers|stand_ins)/")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3[^/]*/|^<")
PLAIN = "plain-request"
_SCHEDULE = "schedule"
_PRESSURE = {"chunks", "small cache", "priorities", "overcommit"}
"""These only bring a schedule to the moment of its fault, and any of them may do so."""


@dataclasses.dataclass(frozen=True)
class Cause:
    ending: str
    rule: str
    """With `ending`, the symptom."""
    place: tuple[str, ...]
    """Where the engine raised, if it printed that."""
    suspects: frozenset[str]

    @staticmethod
    def of(failure: Judgement) -> Cause:
        assert failure.answer is not None
        place, kinds = place_of(failure.answer), frozenset(kinds_of(failure)) - {PLAIN}
        return Cause(ending_of(failure.answer), failure.rule, place.cause if place else (), kinds)

    def is_like(self, other: Cause) -> bool:
        """Whether the engine did the same, whatever it was sent. This is what a trial asks."""
        if self.place and other.place:
            return self.place == other.place
        return (self.ending, self.rule) == (other.ending, other.rule)

    def explains(self, other: Cause) -> bool:
        """Whether `other` is this fault again. Only this one need have been shrunk."""
        if self.place or other.place:
            return self.place == other.place
        return self.is_like(other) and self.suspects <= other.suspects


class Place(NamedTuple):
    """Where the engine raised. A line of its log has no exception and no function."""

    exception: str
    file: str
    line: int
    function: str
    statement: str

    @property
    def cause(self) -> tuple[str, ...]:
        """No file, line or module, as code moves between releases."""
        if not self.function:
            return "logged", self.statement or self.file
        return self.function, self.exception.rpartition(".")[2], self.statement


def place_of(answer: Answer) -> Place | None:
    if not (answer.harmful and answer.raised and (frame := origin(answer)[1])):
        return None
    # A comprehension or a lambda goes by the name of the function that holds it.
    outer = answer.raised.frames[: answer.raised.frames.index(frame) + 1]
    named = [each.function for each in outer if not each.function.startswith("<")]
    function = named[-1] if named else frame.function
    text = statement(frame, answer.raised.text)
    return Place(answer.raised.name, PurePath(frame.path).name, frame.line, function, text)


def ending_of(answer: Answer) -> str:
    """Endless work meets the deadline or the bound of memory first, by the machine's speed."""
    return "hung" if answer.ran_away else answer.outcome


def kinds_of(failure: Judgement) -> list[str]:
    """What a failure with no traceback goes by: its suspect fields, or a schedule's features."""
    kinds = [kind_of(*each) for each in suspects(failure).items()]
    if failure.sent and isinstance(failure.sent[0], Schedule):
        return [_SCHEDULE, *(each for each in kinds if each not in _PRESSURE)]
    return kinds or [PLAIN]


def id_of(cause: Sequence[str]) -> str:
    """The first two parts of the cause, and a digest of all of it."""
    name = re.sub(r"[^\w+]+", "-", "-".join(cause[:2]), flags=re.ASCII)[:40].strip("-_")
    # Versions of Python differ in how they space, quote and bracket the same statement.
    bare = [re.sub(r"""[\s'"\\()]""", "", each) for each in cause]
    return f"{name}-{hashlib.sha256(ascii(bare).encode()).hexdigest()[:6]}"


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
