"""One start of an engine. Every call to it ends in exactly one outcome."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Protocol

from ..checks.calls import Call, DrawPrompts, as_request
from ..checks.scenario import Answer, Misfit, Send
from ..contract import Config, Description, Request, Unsupported
from ..contract.stepping import Schedule
from ..errors import GuardsError, StillBusy
from ..isolation.link import Limits
from ..support.text import one_line
from .canaries import Canaries
from .patience import Next, Patience

_MOST_STEPS, _MOST_REMEMBERED = 4000, 1000
_COSTLY_SECONDS = 10.0
_DYING_SECONDS = 2.0  # How long an engine that has stopped serving may take to exit.
_PROMPT_SECONDS = 0.5  # A canary that takes longer may have waited behind other work.
_POLL_SECONDS = 0.02
_NO_CALL = Request(())


class Clock(Protocol):
    """The module `time` is one."""

    def monotonic(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


class Link(Protocol):
    """The way to a started engine. `isolation.link.ProcessLink` says what each member does."""

    description: Description
    unread: set[str]

    def ask(
        self, calls: Sequence[Call], seconds: float, *, early: bool, errored: bool
    ) -> list[Answer]: ...
    def explained(self, answers: list[Answer]) -> list[Answer]: ...
    def death(self) -> Answer | None: ...
    def is_at_work(self) -> bool: ...
    def answers_within(self, seconds: float) -> bool: ...
    def code(self) -> object: ...
    def close(self, *, gently: bool) -> None: ...


class Engine:
    def __init__(self, link: Link, config: Config, limits: Limits, clock: Clock) -> None:
        self.link, self.config, self.description = link, config, link.description
        self._limits, self._clock = limits, clock
        self.alive = True
        self.deadline = limits.request_seconds
        self.calls_hangs_early = False
        self.canaries = Canaries(self.description)
        self.history = collections.deque[tuple[Send, ...]](maxlen=_MOST_STEPS)
        """The steps that it was sent, in the role "earlier"."""
        self._remembered = collections.OrderedDict[str, list[Answer]]()
        self.began = self.used = self.asked = self.sound = clock.monotonic()
        """When it started, and when it was last sent a step, looked at, and found sound."""
        self.slowest = 0.0
        """How long the slowest answer took, but for a costly request's."""
        self._has_given_output = False
        self._is_stuck = False
        """It has outlasted the kit's patience with doubtful answers, and served nothing since."""

    def remember(self, key: str, answers: list[Answer]) -> None:
        """So that a control that does no harm is sent only once."""
        self._remembered[key] = answers
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.popitem(last=False)

    def recall(self, key: str) -> list[Answer] | None:
        if key in self._remembered:
            self._remembered.move_to_end(key)
        return self._remembered.get(key)

    def forget_the_last_schedule(self, check: str) -> None:
        """Each has an engine of its own, and a search plays thousands. One stands for its check."""
        last = self.history[-1][0] if self.history else None
        if last and isinstance(last.call, Schedule) and last.past.check == check:
            self.history.pop()

    def send(self, calls: Sequence[Call]) -> list[Answer]:
        """Several are requests, and go side by side. A plain canary follows."""
        return self.outcome_of(self.ask(calls), self.canaries.plain)

    def ask(self, calls: Sequence[Call]) -> list[Answer]:
        """The first half of `send`. Pass the answers to `outcome_of`."""
        costly, seconds = all(as_request(each).costly for each in calls), self.deadline
        if costly:
            seconds = min(seconds, _COSTLY_SECONDS)
        if isinstance(calls[0], DrawPrompts):  # A generator is a program of its own.
            seconds = self._limits.start_seconds
        answers = self._patiently(calls, seconds)
        self.used = self._clock.monotonic()
        if costly and answers[0].outcome == "hung" and not answers[0].early:
            self.kill()
            raise Unsupported("the engine was still at work on it, and was restarted to cancel it")
        return answers

    def outcome_of(
        self, answers: list[Answer], canary: Request | None, wait: float = 0
    ) -> list[Answer]:
        """With the harm that the canary shows, at once or when it is sent again after the wait."""
        trouble, is_at_work = None, False
        if canary and not any(each.fatal for each in answers):
            trouble = self._trouble(canary, errored=any(each.harmful for each in answers))
            if not trouble and any(each.reply.cancelled for each in answers):
                trouble, is_at_work = self._until_at_rest()
            if not trouble and wait:
                trouble = self._death(self.used + wait) or self._trouble(canary)
        if trouble:
            answers = [_followed_by(each, trouble) for each in answers]
        answers = self._explained(answers)
        if is_at_work and self.description.cpu_only and self.description.restartable:
            self.kill()
        return answers

    def roll_call(self, canaries: Iterable[Request], at: float = 0) -> Answer | None:
        """Leave it alone till then, and send each canary. The answer is the harm, if any shows."""
        self.calls_hangs_early = False
        began = max(at, self._clock.monotonic())
        trouble = self._death(at) or next(filter(None, map(self._trouble, canaries)), None)
        if trouble is None:
            self.sound = began
            return None
        message = f"after the reply, {_in_words(trouble)}"
        return self._explained([dataclasses.replace(trouble, message=message, afterwards=True)])[0]

    def refusal_of(self, canary: Request, seconds: float, errored: bool = False) -> Answer | None:
        """Its answer, unless it is served with some output."""
        try:
            (answer,) = self._patiently([canary], seconds, errored)
        except Unsupported as refusal:
            if canary != self.canaries.plain:
                return self.refusal_of(self.canaries.plain, seconds, errored)
            if isinstance(refusal, Misfit):
                raise
            raise GuardsError(f"the target refuses a plain request: {refusal}") from None
        if answer.outcome != "accepted":
            return answer
        self._has_given_output |= answer.has_output
        # A server that only embeds, and never has a result, is left for its checks to fail.
        if not answer.has_output and (self._has_given_output or not canary.is_body):
            return dataclasses.replace(answer, message="it generated nothing")
        return None

    def stop(self) -> None:
        gently, self.alive = self.alive, False
        self.link.close(gently=gently)

    def kill(self) -> None:
        self.alive = False
        self.stop()

    def _trouble(self, canary: Request, errored: bool = False) -> Answer | None:
        """None if the engine still serves, with all of its processes."""
        seconds = self.deadline
        if errored and self.calls_hangs_early:  # This wait only tells `errored` from `hung`.
            seconds = min(seconds, max(1.0, 20 * self.slowest))
        trouble = self.refusal_of(canary, seconds, errored)
        if trouble and not trouble.fatal:
            # It may be on its way out. If not, it lives and is of no use: that is no crash.
            soon = self._clock.monotonic() + _DYING_SECONDS
            last = self._death(soon) or self.refusal_of(canary, seconds)
            if last and last.outcome == "crashed":
                return last
            message = f"{trouble.outcome}: {trouble.message}"
            return dataclasses.replace(trouble, outcome="errored", message=message, fatal=True)
        if trouble and trouble.outcome == "hung" and seconds < self.deadline:
            trouble = dataclasses.replace(trouble, early=True)
        return self._death(0) or trouble

    def _until_at_rest(self) -> tuple[Answer | None, bool]:
        """A request that was given up may still be at work. That must fall on no other check.

        Gives the harm that shows meanwhile, and whether the work outlasted the wait.
        """
        until = self._clock.monotonic() + min(self.deadline, _COSTLY_SECONDS)
        while self._clock.monotonic() - self.asked >= _PROMPT_SECONDS or self.link.is_at_work():
            if trouble := self._death(0) or self._trouble(self.canaries.plain):
                return trouble, False
            if self._clock.monotonic() > until:
                return None, True
        return None, False

    def _death(self, until: float) -> Answer | None:
        while not (death := self.link.death()) and self._clock.monotonic() < until:
            self._clock.sleep(_POLL_SECONDS)
            self.asked = self._clock.monotonic()
        return death

    def _patiently(
        self, calls: Sequence[Call], seconds: float, errored: bool = False
    ) -> list[Answer]:
        """Being busy is no fault: it is waited out, where waiting can help."""
        limit, plain = self._limits.busy_seconds, [self.canaries.plain]
        until = self._clock.monotonic() + (0 if self._is_stuck else limit)

        def ask(calls: Sequence[Call]) -> list[Answer]:
            self.asked = self._clock.monotonic()
            answers = self.link.ask(calls, seconds, early=self.calls_hangs_early, errored=errored)
            if not any(each.harmful or as_request(each.request).costly for each in answers):
                self.slowest = max(self.slowest, self._clock.monotonic() - self.asked)
            return answers

        patience = Patience(calls, lambda: [*calls] != plain and ask(plain)[0].is_served)
        while True:
            answers = ask(calls)
            busy = [each for each in answers if each.busy]
            if not busy or any(each.harmful for each in answers):
                self._is_stuck = False
                return answers
            doubtful, said = any(each.doubtful for each in busy), one_line(busy[0].message)
            left = until - self._clock.monotonic()
            step = patience.after(len(busy), busy[0].retry_after, doubtful, left)
            if step is Next.NEVER_ADMITTED:
                raise Unsupported(f"it serves plain requests, and has no room for this: {said}")
            if step is Next.STILL_BUSY:
                raise StillBusy(f"the engine is busy beyond the limit of {limit:g} s: {said}")
            if step is Next.BROKEN:
                self._is_stuck = True
                return [
                    dataclasses.replace(it, outcome="errored") if it.busy else it for it in answers
                ]
            self._clock.sleep(patience.pause)

    def _explained(self, answers: list[Answer]) -> list[Answer]:
        self.alive = not any(each.fatal for each in answers)
        return self.link.explained(answers)


def _followed_by(answer: Answer, trouble: Answer) -> Answer:
    first = f"{answer.outcome} ({answer.message})" if answer.message else answer.outcome
    return dataclasses.replace(
        answer,
        outcome=trouble.outcome,
        message=f"{first}; then {_in_words(trouble)}",
        fatal=True,
        afterwards=not answer.harmful,
        early=trouble.early,
        ran_away=trouble.ran_away,
        # A call that did harm by itself has failed, whatever was misread after it.
        unread=answer.unread if answer.harmful else answer.unread | trouble.unread,
    )


def _in_words(trouble: Answer) -> str:
    canary = as_request(trouble.request)
    if canary == _NO_CALL:
        return trouble.message
    route = "chat" if canary.form == "chat" else canary.route
    return f"a plain request{route and f' on {route}'} got: {trouble.message}"
