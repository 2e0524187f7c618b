"""What makes two failures the same fault, in one run or in two. A finding's ID is made of it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from ..checks.scenario import Answer
from ..contract.stepping import Schedule
from ..execution.judgement import Judgement
from .causes import origin
from .statements import statement
from .suspects import kind_of, suspects

PLAIN = "plain-request"
_SCHEDULE = "schedule"
_PRESSURE = {"chunks", "small cache", "priorities", "overcommit"}
"""These only bring a schedule to the moment of its fault, and any of them may do so."""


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


def explains(known: Judgement, found: Judgement) -> bool:
    """Whether `found` shows the fault of `known` again. Only `known` need have been shrunk."""
    assert known.answer is not None
    assert found.answer is not None
    here, there = place_of(known.answer), place_of(found.answer)
    if here and there:
        return here.cause == there.cause
    if here or there or known.rule != found.rule:
        return False
    if ending_of(known.answer) != ending_of(found.answer):
        return False
    return {*kinds_of(known)} - {PLAIN} <= {*kinds_of(found)}


def id_of(cause: Sequence[str]) -> str:
    """The first two parts of the cause, and a digest of all of it."""
    name = re.sub(r"[^\w+]+", "-", "-".join(cause[:2]), flags=re.ASCII)[:40].strip("-_")
    # Versions of Python differ in how they space, quote and bracket the same statement.
    bare = [re.sub(r"""[\s'"\\()]""", "", each) for each in cause]
    return f"{name}-{hashlib.sha256(ascii(bare).encode()).hexdigest()[:6]}"
