"""One start of an engine. Every call to it ends in exactly one outcome."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from ..checks.log import Log
from ..checks.scenario import Answer, Call, Drawn, DrawPrompts, HandToGrammar, Misfit, Outcome
from ..contract import (
    Capability,
    Config,
    Description,
    GrammarCall,
    Harm,
    Reply,
    Request,
    Unsupported,
)
from ..contract.stepping import Schedule
from ..errors import GuardsError
from ..support.text import one_line, quoted
from . import misfits, tracebacks
from .launcher import Launcher
from .patience import Next, Patience
from .process import Died, HostError, Idle, Process, TimedOut
from .residents import Residents
from .watch import RanAway, Watch

_T = TypeVar("_T")

_STOP_SECONDS = 5.0
_HEARTBEAT_SECONDS = 10.0
_COSTLY_SECONDS = 10.0
_DYING_SECONDS = 2.0  # How long an engine that has stopped serving may take to exit.
# How long an engine with no device may idle before it counts as hung: at first, and after an error.
_STALL_SECONDS, _STALL_AFTER_ERROR_SECONDS = 2.0, 0.15
_PROMPT_SECONDS = 0.5  # A canary that takes longer may have waited behind other work.


@dataclasses.dataclass(frozen=True)
class Limits:
    request_seconds: float
    start_seconds: float
    megabytes: int
    settle_seconds: float

    @property
    def busy_seconds(self) -> float:
        return max(10.0, 2 * self.request_seconds)


class StartError(GuardsError):
    """The engine did not start, or its first canary failed. That says nothing about its guards."""

    harm: Harm | None = None


class StillBusy(StartError):
    """The engine asked for more patience than the kit has."""


class _Answer(msgspec.Struct):
    outcome: Any
    reply: Reply = Reply()
    message: str = ""
    parameter: str | None = None
    reached_core: bool = False
    drawn: Drawn | None = None
    log: Log | None = None
    seconds: float | None = None
    doubtful: bool = False


class _Answers(msgspec.Struct):
    answers: list[_Answer]
    calls: list[GrammarCall] = []
    seconds: float = 0.0


class Engine:
    """A canary, which is a plain request that must really generate, follows every case."""

    _stuck = False
    """It has outlasted the kit's patience with doubtful answers, and has served nothing since."""

    def __init__(
        self,
        launcher: Launcher,
        config: Config,
        limits: Limits,
        progress: Callable[[str], None],
        spare: Process | None = None,
    ) -> None:
        """A `spare` has been told to start already."""
        self.config, self.timeout, self._limits = config, limits.request_seconds, limits
        self.alive = True
        self.hasty = False
        """Call a hang before the deadline where there is good reason. `stays_silent` settles it."""
        self.history: collections.deque[Any] = collections.deque(maxlen=2000)
        self.began = self.used = self.asked = self.sound = time.monotonic()
        """When it started, was last sent a call, was last looked at, and last served a canary."""
        self.slowest_canary = 0.0
        self.unread: set[str] = set()
        """Each field that a stand-in has been sent since the start, and did not know."""
        self._cleanup = contextlib.ExitStack()
        self._watch: Watch | None = None
        try:
            self._start(launcher, progress, spare)
        except BaseException:
            self.kill()
            raise

    def send(self, calls: Sequence[Call], *, followed: bool = False) -> list[Answer]:
        """Several are requests, and go side by side.

        Where they are served and `followed` by more, those stand in for the canary.
        """
        costly = all(isinstance(each, Request) and each.costly for each in calls)
        timeout = min(self.timeout, _COSTLY_SECONDS) if costly else self.timeout
        if isinstance(calls[0], DrawPrompts):  # A generator is a program of its own.
            timeout = self._limits.start_seconds
        answers = self._exchange(calls, timeout)
        self.used = time.monotonic()
        if costly and answers[0].outcome == "hung" and not answers[0].early:
            self.kill()
            raise Unsupported("the engine was still at work on it, and was restarted to cancel it")
        if any(it.reply.cancelled for it in answers) and not any(it.fatal for it in answers):
            return self._outlasted(answers)
        served = all(each.outcome == "accepted" for each in answers)
        spared = served and (followed or isinstance(calls[0], Schedule))
        if not spared and not any(each.fatal for each in answers):
            errored = any(each.harmful for each in answers)
            if trouble := self._trouble(errored):
                answers = [_followed_by(each, trouble) for each in answers]
        return self._explained(answers)

    def linger(self, answers: list[Answer], seconds: float) -> list[Answer]:
        """The same answers, with the harm that shows within this time."""
        if not self.alive or not (harm := self.wait(self.used + seconds)):
            return answers
        printed: Any = {"output": harm.output, "raised": harm.raised}
        return [dataclasses.replace(_followed_by(each, harm), **printed) for each in answers]

    def wait(self, until: float) -> Answer | None:
        """Leave it alone till then. The answer says what harm came to it, if any did."""
        trouble = self._death(until) or self._trouble(errored=False)
        if trouble is None:
            return None
        message = f"after the reply, {_in_words(trouble)}"
        return self._explained([dataclasses.replace(trouble, message=message, afterwards=True)])[0]

    def stays_silent(self, *, wait: bool) -> bool | None:
        """Whether an early hang lasts to the full deadline. None if it is too soon to say."""
        left = self.asked + self.timeout - time.monotonic()
        try:
            self._process.receive(max(left, 0.001) if wait else 0.001)
        except TimedOut:
            return True if wait or left <= 0 else None
        except Died:
            return True
        except (GuardsError, Unsupported):
            pass
        return False

    def code(self) -> Any:
        try:
            packages = self.description.code
            return self._process.call("code", self._limits.start_seconds, packages=packages)
        except (Died, TimedOut, HostError) as error:
            raise GuardsError(f"cannot take the digest of the engine's code: {error}") from None

    def stop(self) -> None:
        try:
            if self.alive:
                with contextlib.suppress(Died, TimedOut, GuardsError):
                    self._process.call("stop", _STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        self.alive = False
        self._cleanup.close()

    def _start(
        self, launcher: Launcher, progress: Callable[[str], None], spare: Process | None
    ) -> None:
        beats, seconds = itertools.count(1), self._limits.start_seconds
        beat = next(beats)

        def waiting() -> None:
            nonlocal beat
            if time.monotonic() - self.began >= beat * _HEARTBEAT_SECONDS:
                progress(f"the engine is still starting ({beat * _HEARTBEAT_SECONDS:.0f} s)")
                beat = next(beats)

        process = None
        try:
            process = self._process = spare or launcher.launch(self.config.optimize, waiting)
            self._cleanup.callback(process.close)
            if spare is None:
                process.start_engine(self.config, seconds)
            self.description = _convert(process.receive(seconds, waiting), Description)
            process.take_output()
            if trouble := self._canary(self.timeout):
                if self.unread:
                    raise misfits.of_fields(self.unread)
                failure = StartError(
                    f"the engine does not serve a plain request: {trouble.outcome}: "
                    f"{one_line(trouble.message)}{_quoted(process.take_output())}"
                )
                if trouble.outcome != "accepted" and trouble.outcome != "rejected":
                    met: Any = {"sent": "a plain request", "got": trouble.message}
                    failure.harm = Harm(
                        name="plain", outcome=trouble.outcome, repeated=False, **met
                    )
                raise failure
            self._watch = Watch(process.call("keeper", self.timeout), self._limits.megabytes)
        except (StartError, Misfit):
            raise
        except (Died, TimedOut, GuardsError, Unsupported) as error:
            output = process.take_output() if process else getattr(error, "output", "")
            if process and (fields := process.notes.take().fields):
                raise misfits.of_fields(fields) from None
            if misfit := misfits.of_exception(tracebacks.raised(output)):
                raise misfit from None
            if isinstance(error, Unsupported):
                cause = tracebacks.cause(output)
                raise Unsupported(f"{error}; it printed {cause}" if cause else str(error)) from None
            if isinstance(error, HostError) and not error.has_traceback and process is None:
                output = ""
            message = f"the engine did not start: {one_line(str(error))}{_quoted(output)}"
            raise StartError(message) from None
        self._residents = Residents(self._watch.processes)
        self._cleanup.callback(self._residents.close)
        process.take_output()

    def _outlasted(self, answers: list[Answer]) -> list[Answer]:
        """A request that was given up may still be at work. That must fall on no other check."""
        until = 0.0
        watch = self._watch if self.description.cpu_only else None
        while not (trouble := self._trouble(any(each.harmful for each in answers))):
            try:
                if self.sound - self.asked < _PROMPT_SECONDS and not (watch and watch.is_at_work()):
                    return self._explained(answers)
            except Died as death:
                trouble = self._died(Request(()), death)
                break
            until = until or self.sound + min(self.timeout, _COSTLY_SECONDS)
            if time.monotonic() > until:
                answers = self._explained(answers)
                if watch and self.description.restartable:
                    self.kill()
                return answers
        return self._explained([_followed_by(each, trouble) for each in answers])

    def _trouble(self, errored: bool) -> Answer | None:
        """None if the engine still serves, with all of its processes."""
        timeout = self.timeout
        if errored and self.hasty:  # This wait only tells `errored` from `hung`.
            timeout = min(timeout, max(1.0, 20 * self.slowest_canary))
        trouble = self._canary(timeout, errored)
        if trouble and not trouble.fatal:
            # It may be on its way out. If not, it lives and is of no use: that is no crash.
            last = self._death(time.monotonic() + _DYING_SECONDS) or self._canary(timeout)
            if last and last.outcome == "crashed":
                return last
            message = f"{trouble.outcome}: {trouble.message}"
            return dataclasses.replace(trouble, outcome="errored", message=message, fatal=True)
        if trouble and trouble.outcome == "hung":
            trouble = dataclasses.replace(trouble, early=trouble.early or timeout < self.timeout)
        return self._death(0) or trouble

    def _death(self, until: float) -> Answer | None:
        while not (death := self._residents.death()) and time.monotonic() < until:
            time.sleep(0.02)
            self.asked = time.monotonic()
        return self._harm(Request(()), "crashed", death) if death else None

    def _canary(self, timeout: float, errored: bool = False) -> Answer | None:
        try:
            (answer,) = self._exchange([canary(self.description)], timeout, errored)
        except Unsupported as refusal:
            raise GuardsError(f"the target refuses a plain request: {refusal}") from None
        if answer.outcome != "accepted":
            return answer
        if not answer.has_output:
            return dataclasses.replace(answer, message="it generated nothing")
        self.sound = time.monotonic()
        self.slowest_canary = max(self.slowest_canary, self.sound - self.asked)
        return None

    def _exchange(
        self, calls: Sequence[Call], timeout: float, errored: bool = False
    ) -> list[Answer]:
        answers = self._answers(calls, timeout, errored)
        noted = self._process.notes.take()
        self.unread |= noted.fields
        # A schedule has an engine of its own, so all that was noted is about it.
        unread = noted.fields if isinstance(calls[0], Schedule) else noted.at_work
        if answers[0].outcome == "hung" and not self._process.has_printed(b"Traceback"):
            # A scheduler may wait for ever for what it asked of the stand-in at any earlier time.
            unread = frozenset(self.unread)
        if unread:
            return [dataclasses.replace(each, unread=unread) for each in answers]
        return answers

    def _answers(self, calls: Sequence[Call], timeout: float, errored: bool) -> list[Answer]:
        try:
            answered = self._patiently(calls, timeout, errored)
        except Died as death:
            return [self._died(each, death) for each in calls]
        except TimedOut as silence:
            early = isinstance(silence, Idle)
            return [self._harm(each, "hung", str(silence), early) for each in calls]
        return [
            Answer(
                call,
                "rejected" if each.outcome == "busy" else each.outcome,
                self.description,
                each.reply,
                each.message,
                each.parameter,
                each.reached_core,
                answered.calls,
                answered.seconds,
                each.drawn,
                each.log,
                # A schedule has an engine of its own, whose death ends no process.
                fatal=each.outcome == "crashed" and not isinstance(call, Schedule),
                doubtful=each.doubtful,
            )
            for call, each in zip(calls, answered.answers, strict=True)
        ]

    def _patiently(self, calls: Sequence[Call], timeout: float, errored: bool) -> _Answers:
        """Being busy is no fault: it is waited out, where waiting can help."""
        deadline = time.monotonic() + (0 if self._stuck else self._limits.busy_seconds)

        def serves_others() -> bool:
            plain = [canary(self.description)]
            if list(calls) == plain:
                return False
            return bool(self._ask(plain, timeout, errored).answers[0].outcome == "accepted")

        patience = Patience(calls, serves_others)
        while True:
            answered = self._ask(calls, timeout, errored)
            busy = [each for each in answered.answers if each.outcome == "busy"]
            if not busy or any(each.outcome in ("errored", "crashed") for each in answered.answers):
                self._stuck = False
                return answered
            doubtful, said = any(each.doubtful for each in busy), one_line(busy[0].message)
            step = patience.after(len(busy), busy[0].seconds, doubtful, deadline - time.monotonic())
            if step is Next.NEVER_ADMITTED:
                raise Unsupported(f"it serves plain requests, and has no room for this: {said}")
            if step is Next.STILL_BUSY:
                limit = f"the limit of {self._limits.busy_seconds:g} s"
                raise StillBusy(f"the engine is busy beyond {limit}: {said}")
            if step is Next.BROKEN:
                self._stuck = True
                for each in busy:
                    each.outcome = "errored"
                return answered
            time.sleep(patience.pause)

    def _ask(self, calls: Sequence[Call], timeout: float, errored: bool) -> _Answers:
        first, watch = calls[0], self._watch if isinstance(calls[0], Request) else None

        def waiting() -> None:
            if watch is not None:
                troubled = errored or self._process.has_printed(b"Traceback")
                stall = _STALL_AFTER_ERROR_SECONDS if troubled else _STALL_SECONDS
                watch.look(stall if self.hasty and self.description.cpu_only else None)

        if watch is not None:
            watch.begin()
        self.asked = time.monotonic()
        if isinstance(first, Request):
            self._process.send("generate", timeout, requests=calls)
        elif isinstance(first, Schedule):
            self._process.send("simulate", timeout, schedule=first)
        else:
            command = "hand_to_grammar" if isinstance(first, HandToGrammar) else "draw"
            self._process.send(command, timeout, **vars(first))
        return _convert(self._process.receive(timeout, waiting), _Answers)

    def _harm(self, call: Call, outcome: Outcome, message: str, early: bool = False) -> Answer:
        return Answer(call, outcome, self.description, message=message, fatal=True, early=early)

    def _died(self, call: Call, death: Died) -> Answer:
        harm = self._harm(call, "crashed", str(death))
        return dataclasses.replace(harm, ran_away=isinstance(death, RanAway))

    def _explained(self, answers: list[Answer]) -> list[Answer]:
        self.alive = not any(each.fatal for each in answers)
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

        # After a death, the log holds only the words of whoever noticed it.
        raised = tracebacks.raised(output) or (tracebacks.logged(output) if self.alive else None)
        printed: Any = {"output": tracebacks.excerpt(output), "raised": raised}
        return [dataclasses.replace(each, message=told(each), **printed) for each in answers]


def canary(description: Description) -> Request:
    letters = [token for token, text in description.characters.items() if text.islower()]
    # Random weights may stop at once, so a model that is steered from inside is told what to say.
    steered = Capability.LOGITS in description.capabilities and not description.steers_by_bias
    return description.plain or Request(
        "hello" if Capability.TEXT in description.capabilities else letters[:3] or [1, 2, 3],
        {"max_tokens": 2, "temperature": 0},
        logits=dict.fromkeys(letters[:1], 100.0) if steered else {},
    )


def _followed_by(answer: Answer, trouble: Answer) -> Answer:
    first = f"{answer.outcome} ({answer.message})" if answer.message else answer.outcome
    return dataclasses.replace(
        answer,
        outcome=trouble.outcome,
        message=f"{first}; then {trouble.message if trouble.afterwards else _in_words(trouble)}",
        fatal=True,
        afterwards=not answer.harmful,
        early=trouble.early,
        ran_away=trouble.ran_away,
        # A call that did harm by itself has failed, whatever was misread after it.
        unread=answer.unread if answer.harmful else answer.unread | trouble.unread,
    )


def _in_words(trouble: Answer) -> str:
    return "a plain request got: " * (trouble.request != Request(())) + trouble.message


def _quoted(output: str) -> str:
    # A start often fails in one process, and the traceback is that of another.
    return f"\n{quoted(tracebacks.excerpt(output, lead=8))}".rstrip()


def _convert(value: Any, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise GuardsError(f"the target broke the contract: {error}") from None
