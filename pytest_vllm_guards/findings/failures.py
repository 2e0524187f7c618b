"""What is kept of a failure, so that it can be grouped and told. It is plain data."""

from __future__ import annotations

from pathlib import PurePath

import msgspec

from ..checks.calls import as_request
from ..checks.causes import AT_RANDOM, Cause, place_of
from ..checks.judgement import Judgement
from ..checks.scenario import Answer
from ..contract.requirements import REQUIREMENTS
from ..contract.stepping import Schedule
from ..report.model import CheckResult, Reach, Severity
from . import schedules, titles
from .output import from_the_root
from .titles import Title

_OF_HARM: dict[str, Severity] = {"crashed": "crash", "hung": "hang", "errored": "internal_error"}


class Failure(msgspec.Struct, kw_only=True):
    check: CheckResult
    cause: Cause
    severity: Severity
    title: Title
    where: str = ""
    steps: list[str] = []
    """What shows it, in the engine's words."""
    copies: list[str] = []
    """The kit's own likenesses of the engine's device code, on which it rests."""
    resets: bool = False
    """It takes a reset of the cache, which an ordinary client cannot ask for."""
    reach: Reach | None = None
    """None if it was not replayed, because another failure stands for it."""
    flags: list[str] = []
    serve: str = ""
    number: int = 0
    """Among the faults that its check met. The check's own record shows the one with 0."""
    cpu_path: bool = False
    """The traceback goes through code that the engine runs only on a CPU."""
    early: bool = False
    """It was called hung before the deadline."""
    scripted: bool = False
    """The check told the model what to say."""


def failure_of(found: Judgement, check: CheckResult, number: int = 0) -> Failure:
    answer = found.answer
    assert answer is not None
    cause, severity = Cause.of(found), _severity(found, check.requirement)
    title = titles.of(found, severity)
    if check.requirement == "RUN-3":  # Which request was at hand is chance.
        cause = Cause(cause.ending, cause.rule, cause.place, frozenset([AT_RANDOM]))
        title = titles.unexplained(answer.outcome)
    schedule, requests = schedules.among(found.sent), map(as_request, found.sent)
    return Failure(
        check=check,
        cause=cause,
        severity=severity,
        title=title,
        where=_where(answer),
        steps=schedules.steps(schedule, answer.engine) if schedule else titles.steps(found),
        flags=schedules.flags(schedule, answer.engine) if schedule else [],
        copies=_copies(schedule, answer) if schedule else [],
        resets=bool(schedule and any("reset" in each.verb for each in schedule.moves)),
        number=number,
        cpu_path=_is_on_the_cpu_path(answer),
        early=answer.early,
        scripted=any(each.logits or each.is_scripted for each in requests),
    )


def failure_of_a_probe(name: str, check: CheckResult) -> Failure:
    """A probe is a legal request with which the target finds out what the engine offers."""
    outcome = str(check.outcome)
    return Failure(
        check=check,
        cause=Cause(outcome, "", (), frozenset([name])),
        severity=_OF_HARM[outcome],
        title=Title(f"a legal request ({name.replace('-', ' ')})", titles.EFFECTS[outcome]),
        steps=[check.sent],
    )


def _copies(schedule: Schedule, answer: Answer) -> list[str]:
    """What a model reads and writes has no say in whether a request is scheduled."""
    is_unscheduled = answer.log and answer.log.stalled_in == "waiting"
    if is_unscheduled and not schedule.setup.transfers:
        return []
    return schedules.copies(schedule, answer.engine)


def _where(answer: Answer) -> str:
    if (place := place_of(answer)) is None:
        return ""
    line = f"{from_the_root(place.file)}:{place.line}"
    return f"{place.exception} in {place.function}, {line}" if place.function else line


def _is_on_the_cpu_path(answer: Answer) -> bool:
    frames = answer.raised.frames if answer.harmful and answer.raised else ()
    names = {name for each in frames for name in (each.function, PurePath(each.path).stem)}
    return not names.isdisjoint(answer.engine.cpu_path)


def _severity(failure: Judgement, requirement: str) -> Severity:
    answer, role = failure.answer, failure.role
    assert answer is not None
    known = REQUIREMENTS.get(requirement)
    if known and known.defence_in_depth:
        return "lax"
    if failure.severity:
        return failure.severity
    if answer.outcome in ("crashed", "hung"):
        return _OF_HARM[answer.outcome]
    if answer.fatal or role == "bystander" or failure.is_late:
        return "corruption"
    if answer.harmful:
        return "internal_error"
    let_through = role == "invalid" or (failure.rule and known and known.unseen_by_clients)
    return "lax" if let_through and answer.outcome == "accepted" else "wrong_reply"
