"""Puts calls to an engine in a process of its own, and watches that process."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from ..checks.calls import Call, DrawPrompts, HandToGrammar
from ..checks.log import Log
from ..checks.scenario import Answer, Drawn, Outcome
from ..contract import Description, GrammarCall, Reply, Request, Unsupported
from ..contract.stepping import Schedule
from ..errors import GuardsError
from . import tracebacks
from .process import Died, HostError, Idle, Process, TimedOut
from .residents import Residents
from .watch import RanAway, Watch

_T = TypeVar("_T")

COMMANDS = {
    Request: "generate",
    Schedule: "simulate",
    DrawPrompts: "draw",
    HandToGrammar: "hand_to_grammar",
}
_STOP_SECONDS = 5.0
# How long an engine with no device may idle before it counts as hung: at first, and after an error.
_STALL_SECONDS, _STALL_AFTER_ERROR_SECONDS = 2.0, 0.15


@dataclasses.dataclass(frozen=True)
class Limits:
    request_seconds: float
    start_seconds: float
    megabytes: int
    settle_seconds: float

    @property
    def busy_seconds(self) -> float:
        return max(10.0, 2 * self.request_seconds)


class _Answer(msgspec.Struct):
    outcome: Outcome
    reply: Reply = Reply()
    message: str = ""
    parameter: str | None = None
    reached_core: bool = False
    drawn: Drawn | None = None
    log: Log | None = None
    busy: bool = False
    retry_after: float | None = None
    doubtful: bool = False


class _Answers(msgspec.Struct):
    answers: list[_Answer]
    calls: list[GrammarCall] = []
    seconds: float = 0.0


def answers_of(sent: Any, calls: Sequence[Call], engine: Description) -> list[Answer]:
    """From what the host has sent."""
    found = _convert(sent, _Answers)
    return [
        Answer(
            request=call,
            engine=engine,
            grammar_calls=found.calls,
            front_end_seconds=found.seconds,
            # A schedule has an engine of its own, whose death ends no process.
            fatal=each.outcome == "crashed" and not isinstance(call, Schedule),
            **msgspec.structs.asdict(each),
        )
        for call, each in zip(calls, found.answers, strict=True)
    ]


class ProcessLink:
    def __init__(self, process: Process, described: Any, limits: Limits) -> None:
        self._process, self._limits = process, limits
        self.description = _convert(described, Description)
        self.unread: set[str] = set()
        """Each field that a stand-in has been sent since the start, and did not know."""
        self._keeper = process.call("keeper", limits.request_seconds)
        self._watch: Watch | None = None
        self._residents: Residents | None = None
        self._ran_away: Answer | None = None
        self._is_open = True
        process.take_output()

    def ask(
        self, calls: Sequence[Call], seconds: float, *, early: bool, errored: bool
    ) -> list[Answer]:
        """With `early`, an engine that has no device and does nothing is called hung."""
        try:
            answers = answers_of(
                self._sent(calls, seconds, early, errored), calls, self.description
            )
        except (Died, TimedOut) as end:
            answers = [self._harm(each, end) for each in calls]
        if self._watch is None and answers[0].is_served:  # Only now is all of it there.
            self._watch = Watch(self._keeper, self._limits.megabytes)
            self._residents = Residents(self._watch.processes)
        noted = self._process.notes.take()
        self.unread |= noted.fields
        # A schedule has an engine of its own, so all that was noted is about it.
        unread = noted.fields if isinstance(calls[0], Schedule) else noted.at_work
        if answers[0].outcome == "hung" and not self._process.has_printed(b"Traceback"):
            # A scheduler may wait for ever for what it asked of the stand-in at any earlier time.
            unread = frozenset(self.unread)
        return [dataclasses.replace(each, unread=unread) for each in answers] if unread else answers

    def explained(self, answers: list[Answer]) -> list[Answer]:
        """With what the engine has printed since this was last called."""
        if not (output := self._process.take_output()):
            return answers
        cause = tracebacks.cause(output)

        def told(answer: Answer) -> str:
            message = answer.message
            if cause and answer.outcome in ("errored", "crashed"):
                same = cause.endswith(message.partition(": ")[2]) and ": " in message
                return cause if same else f"{cause}; {message}"
            if cause and answer.outcome == "hung" and not message.startswith("errored"):
                return f"{message}; it printed {cause}"
            return message

        raised = tracebacks.raised(output)
        # After a death, the log holds only the words of whoever noticed it.
        if not raised and not any(each.fatal for each in answers):
            raised = tracebacks.logged(output)
        printed: Any = {"output": tracebacks.excerpt(output), "raised": raised}
        return [dataclasses.replace(each, message=told(each), **printed) for each in answers]

    def death(self) -> Answer | None:
        """That of any of its processes."""
        ending = self._residents.death() if self._residents else ""
        return self._harm(Request(()), Died(ending)) if ending else self._ran_away

    def is_at_work(self) -> bool:
        """Looks for a moment. Work on a device cannot be seen."""
        try:
            return bool(self.description.cpu_only and self._watch and self._watch.is_at_work())
        except RanAway as end:
            self._ran_away = self._harm(Request(()), end)
            return True

    def answers_within(self, seconds: float) -> bool:
        """Whether the call that it was called hung on gets an answer after all."""
        try:
            self._process.receive(max(seconds, 0.001))
        except (Died, TimedOut):
            return False
        except (GuardsError, Unsupported):
            pass
        return True

    def code(self) -> object:
        """The digest of the engine's files."""
        try:
            packages = self.description.code
            return self._process.call("code", self._limits.start_seconds, packages=packages)
        except (Died, TimedOut, HostError) as error:
            raise GuardsError(f"cannot take the digest of the engine's code: {error}") from None

    def close(self, *, gently: bool) -> None:
        """End all of its processes. `gently` lets the target stop the engine first."""
        if not self._is_open:
            return
        self._is_open = False
        with contextlib.closing(self._process):
            if self._residents:
                self._residents.close()
            if gently:
                with contextlib.suppress(Died, TimedOut, GuardsError):
                    self._process.call("stop", _STOP_SECONDS)

    def _sent(self, calls: Sequence[Call], seconds: float, early: bool, errored: bool) -> Any:
        watch = self._watch if isinstance(calls[0], Request) else None

        def waiting() -> None:
            if watch is not None:
                troubled = errored or self._process.has_printed(b"Traceback")
                stall = _STALL_AFTER_ERROR_SECONDS if troubled else _STALL_SECONDS
                watch.look(stall if early and self.description.cpu_only else None)

        if watch is not None:
            watch.begin()
        self._process.send(COMMANDS[type(calls[0])], seconds, calls=calls)
        return self._process.receive(seconds, waiting)

    def _harm(self, call: Call, end: Died | TimedOut) -> Answer:
        return Answer(
            call,
            "crashed" if isinstance(end, Died) else "hung",
            self.description,
            message=str(end),
            fatal=True,
            early=isinstance(end, Idle),
            ran_away=isinstance(end, RanAway),
        )


def _convert(value: Any, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise GuardsError(f"the target broke the contract: {error}") from None
