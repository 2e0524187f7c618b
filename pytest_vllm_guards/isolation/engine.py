"""A running engine, as the suites see it: every request ends in exactly one outcome."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from ..contract import Capability, Config, Description, GrammarCall, Reply, Request, Unsupported
from ..errors import GuardsError
from ..report.model import Code, Outcome
from ..support.text import one_line, quoted
from . import tracebacks
from .launcher import Launcher
from .process import Died, Process, Refused, TimedOut, late
from .watch import Watch

_T = TypeVar("_T")

_STOP_SECONDS = 5.0
_HEARTBEAT_SECONDS = 10.0
_COSTLY_SECONDS = 10.0
# How long an engine with no device may idle before it counts as hung: at first, and after an error.
_STALL_SECONDS, _STALL_AFTER_ERROR_SECONDS = 2.0, 0.15


@dataclasses.dataclass(frozen=True)
class Limits:
    request_seconds: float
    start_seconds: float
    megabytes: int


class StartError(GuardsError):
    """The engine did not start, or its first canary failed. That says nothing about its guards."""


@dataclasses.dataclass(frozen=True)
class Drawn:
    distinct: list[int]
    count: int
    encoding: str | None


@dataclasses.dataclass(frozen=True)
class Result:
    request: Request
    outcome: Outcome
    reply: Reply = dataclasses.field(default_factory=Reply)
    message: str = ""
    parameter: str | None = None
    reached_core: bool = False
    grammar_calls: Sequence[GrammarCall] = ()
    front_end_seconds: float = 0.0
    drawn: Drawn | None = None
    output: str = ""
    """The engine's traceback or last output."""

    @property
    def fatal(self) -> bool:
        return self.outcome in ("crashed", "hung")


class _Answer(msgspec.Struct):
    outcome: Outcome
    reply: Reply = Reply()
    message: str = ""
    parameter: str | None = None
    reached_core: bool = False
    drawn: Drawn | None = None


class _Answers(msgspec.Struct):
    answers: list[_Answer]
    calls: list[GrammarCall] = []
    seconds: float = 0.0


class Engine:
    """Starts on demand, sends a canary after every exchange, and restarts after a fatal one."""

    description: Description

    def __init__(
        self,
        launcher: Launcher,
        config: Config,
        limits: Limits,
        progress: Callable[[str], None],
    ) -> None:
        self._launcher, self.config, self._progress = launcher, config, progress
        self._timeout, self._start_timeout = limits.request_seconds, limits.start_seconds
        self._megabytes = limits.megabytes
        self._watch: Watch | None = None
        self._remembered: dict[str, Result] = {}
        self._process: Process | None = None
        self._slowest_canary = 0.0
        self._fatal: dict[str, list[Result]] = {}
        self._start_failure: StartError | Unsupported | None = None

    def start(self) -> Process:
        if self._start_failure is not None:
            raise self._start_failure
        if self._process is None:
            try:
                self._process = self._start()
            except (StartError, Unsupported) as failure:
                self._start_failure = failure
                raise
        return self._process

    def generate_batch(self, requests: Sequence[Request]) -> list[Result]:
        # Checks share requests, and a restart is dear: what killed the engine is not sent again.
        key = repr(requests)
        if key in self._fatal:
            return self._fatal[key]
        process = self.start()
        try:
            results = self._with_canary(process, requests)
        except Unsupported:
            raise
        except BaseException:
            self.kill()
            raise
        if any(each.fatal for each in results):
            self._fatal[key] = results
            self.kill()
        return results

    def remembered(self, request: Request) -> Result:
        if (key := repr(request)) not in self._remembered:
            self._remembered[key] = self.generate_batch([request])[0]
        return self._remembered[key]

    def code(self) -> Code:
        try:
            packages = self.description.code
            return _convert(self.start().call("code", self._start_timeout, packages=packages), Code)
        except (Died, TimedOut, Refused) as error:
            raise GuardsError(f"cannot take the digest of the engine's code: {error}") from None

    def forget(self) -> None:
        """The next request goes to a fresh engine, even if it has killed one before."""
        self._fatal.clear()
        self.stop()

    def draw(self, generator: str, per_entry: int) -> Result:
        """A generator is a program of its own, so it has as long as a start."""
        return self._aside("draw", self._start_timeout, generator=generator, per_entry=per_entry)

    def hand_to_grammar(self, backend: str, token_ids: Sequence[int]) -> Result:
        return self._aside("hand_to_grammar", self._timeout, backend=backend, token_ids=token_ids)

    def _aside(self, command: str, timeout: float, **arguments: Any) -> Result:
        process = self.start()
        (result,) = _ask(process, command, arguments, [Request((), arguments)], timeout)
        result = _explained(result, process.take_output())
        if result.fatal:
            self.kill()
        return result

    def stop(self) -> None:
        try:
            if self._process is not None:
                with contextlib.suppress(Died, TimedOut, GuardsError):
                    self._process.call("stop", _STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        process, self._process, self._watch = self._process, None, None
        self._remembered.clear()
        if process is not None:
            process.close()

    def _start(self) -> Process:
        began = reported = time.monotonic()

        def waiting() -> None:
            nonlocal reported
            if time.monotonic() - reported >= _HEARTBEAT_SECONDS:
                reported = time.monotonic()
                self._progress(f"the engine is still starting ({reported - began:.0f} s)")

        process, started = None, False
        try:
            process, started = self._launcher.launch(self.config.optimize, waiting), True
            process.send("start", self._start_timeout, config=self.config)
            self.description = _convert(process.receive(self._start_timeout, waiting), Description)
            process.take_output()
            if trouble := self._canary(process, self._timeout):
                raise StartError(
                    f"the engine does not serve a plain request: {trouble.outcome}: "
                    f"{one_line(trouble.message)}{_quoted(process.take_output())}"
                )
            self._watch = Watch(process.call("keeper", self._timeout), self._megabytes)
        except BaseException as error:
            output = getattr(error, "output", "")
            if process is not None:
                output = process.take_output()
                process.close()
            if isinstance(error, Unsupported) and (cause := tracebacks.cause(output)):
                raise Unsupported(f"{error}; it printed {cause}") from None
            if isinstance(error, StartError) or not isinstance(
                error, Died | TimedOut | GuardsError
            ):
                raise
            if isinstance(error, Refused) and not error.has_traceback and not started:
                output = ""
            message = f"the engine did not start: {one_line(str(error))}{_quoted(output)}"
            raise StartError(message) from None
        process.take_output()
        return process

    def _with_canary(self, process: Process, requests: Sequence[Request]) -> list[Result]:
        costly = any(each.costly for each in requests)
        timeout = min(self._timeout, _COSTLY_SECONDS) if costly else self._timeout
        results = self._exchange(process, requests, timeout)
        if costly and results[0].message == late(timeout):
            self.kill()
            raise Unsupported("the engine was still at work on it, and was restarted to cancel it")
        if not any(each.fatal for each in results):
            timeout = self._timeout
            if errored := any(each.outcome == "errored" for each in results):
                # The check has failed already. This wait only tells `errored` from `hung`.
                timeout = min(timeout, max(1.0, 20 * self._slowest_canary))
            if trouble := self._canary(process, timeout, errored):
                results = [_followed_by(each, trouble) for each in results]
        output = process.take_output()
        return [_explained(each, output) for each in results]

    def _canary(self, process: Process, timeout: float, errored: bool = False) -> Result | None:
        """None if a plain request really generates; otherwise what became of it."""
        began = time.monotonic()
        try:
            (result,) = self._exchange(process, [_canary(self.description)], timeout, errored)
        except Unsupported as refusal:
            raise GuardsError(f"the target refuses a plain request: {refusal}") from None
        if result.outcome != "accepted":
            return result
        if not (result.reply.token_ids or result.reply.text or result.reply.output_length):
            return dataclasses.replace(result, message="it generated nothing")
        self._slowest_canary = max(self._slowest_canary, time.monotonic() - began)
        return None

    def _exchange(
        self, process: Process, requests: Sequence[Request], timeout: float, errored: bool = False
    ) -> list[Result]:
        watch = self._watch

        def waiting() -> None:
            if watch is not None:
                troubled = errored or process.has_printed(b"Traceback")
                stall = _STALL_AFTER_ERROR_SECONDS if troubled else _STALL_SECONDS
                watch.look(stall if self.description.cpu_only else None)

        if watch is not None:
            watch.begin()
        return _ask(process, "generate", {"requests": requests}, requests, timeout, waiting)


def _ask(
    process: Process,
    command: str,
    arguments: dict[str, Any],
    requests: Sequence[Request],
    timeout: float,
    waiting: Callable[[], None] = lambda: None,
) -> list[Result]:
    try:
        process.send(command, timeout, **arguments)
        answered = _convert(process.receive(timeout, waiting), _Answers)
    except Died as death:
        return [Result(each, "crashed", message=str(death)) for each in requests]
    except TimedOut as silence:
        return [Result(each, "hung", message=str(silence)) for each in requests]
    shared: dict[str, Any] = {
        "grammar_calls": answered.calls,
        "front_end_seconds": answered.seconds,
    }
    return [
        Result(request, **shared, **msgspec.structs.asdict(answer))
        for request, answer in zip(requests, answered.answers, strict=True)
    ]


def _canary(description: Description) -> Request:
    letters = [token for token, text in description.characters.items() if text.islower()]
    # Random weights emit broken UTF-8, which some servers answer with an error: pin the output.
    steered = Capability.LOGITS in description.capabilities
    return Request(
        "hello" if Capability.TEXT in description.capabilities else letters[:3] or [1, 2, 3],
        {"max_tokens": 2, "temperature": 0},
        logits=dict.fromkeys(letters[:1], 100.0) if steered else {},
    )


def _followed_by(result: Result, canary: Result) -> Result:
    """An engine that no longer serves has crashed or hung, whatever it answered first."""
    first = f"{result.outcome} ({result.message})" if result.message else result.outcome
    return dataclasses.replace(
        result,
        outcome="hung" if canary.outcome == "hung" else "crashed",
        message=f"{first}; then a plain request got: {canary.message or canary.outcome}",
    )


def _explained(result: Result, output: str) -> Result:
    message = result.message
    cause = tracebacks.cause(output)
    if cause and result.outcome in ("errored", "crashed"):
        message = cause if cause.endswith(message.partition(": ")[2]) else f"{cause}; {message}"
    elif cause and result.outcome == "hung" and not message.startswith("errored"):
        message = f"{message}; it printed {cause}"
    return dataclasses.replace(result, message=message, output=tracebacks.excerpt(output))


def _quoted(output: str) -> str:
    # A start often fails in one process, and the traceback is that of another.
    return f"\n{quoted(tracebacks.excerpt(output, lead=8))}".rstrip()


def _convert(value: Any, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise GuardsError(f"the target broke the contract: {error}") from None
