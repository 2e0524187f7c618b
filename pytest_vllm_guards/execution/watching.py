"""Judges the ordinary replies of a whole run, for the checks that have a `Watch`."""

from __future__ import annotations

import contextlib
import dataclasses
import weakref
from collections.abc import Sequence

import msgspec

from ..checks.judgement import Judgement
from ..checks.plans import Attempt, Check, Watch
from ..checks.scenario import Answer, Send, evaluate
from ..contract import Config, Description, Request, Unsupported

_MOST_OFFENDERS = 3
_LONGEST_REQUEST = 4000  # In characters. It has to fit on the command line that repeats it.


@dataclasses.dataclass(frozen=True)
class Offender:
    """A request whose reply broke a rule. As JSON, it is a value for --vllm-guards-replay."""

    config: Config
    request: Request


@dataclasses.dataclass
class _Seen:
    watch: Watch
    sound: int = 0
    config: Config = dataclasses.field(default_factory=Config)
    """That of the last sound reply."""
    offenders: list[Offender] = dataclasses.field(default_factory=list)
    """The shortest few."""

    def note(self, send: Send, answer: Answer, offender: Offender) -> None:
        try:
            evaluate(self.watch.rule, {}, answer)
        except Unsupported:
            return
        except Exception:  # A mistake in the rule shows again in its own check, and in no other.
            if self.watch.rule not in send.rules and offender not in self.offenders:
                found = sorted([*self.offenders, offender], key=lambda it: len(repr(it.request)))
                self.offenders = found[:_MOST_OFFENDERS]
        else:
            self.sound, self.config = self.sound + 1, offender.config


class Watchers:
    def __init__(self, replay: object = None) -> None:
        self._seen: dict[str, _Seen] = {}
        self._judged = weakref.WeakValueDictionary[int, Answer]()
        """Checks share their controls, and with them the answers."""
        self._given: list[Offender] = []
        with contextlib.suppress(msgspec.ValidationError):  # Or it is that of a search.
            self._given = [msgspec.convert(replay, Offender, str_keys=True)]

    def add(self, check: Check) -> None:
        if check.watch:
            offenders = [each for each in self._given if check.watch.wants(each.request)]
            self._seen[check.id] = _Seen(check.watch, offenders=offenders)

    def note(self, played: Judgement, config: Config) -> None:
        """The replies of a scenario that failed are left out, as its fault is already told."""
        if not self._seen or played.status in ("failed", "error") or played.misfit:
            return
        for send, answer in played.answers.items():
            if id(answer) not in self._judged and (request := _ordinary(send, answer)):
                self._judged[id(answer)] = answer
                for seen in self._seen.values():
                    if seen.watch.wants(request):
                        seen.note(send, answer, Offender(config, request))

    def settled(self, check: Check) -> Check:
        """With the plan for what was seen. A check that saw nothing keeps its own."""
        seen = self._seen.get(check.id)
        if seen and seen.offenders:
            config = seen.offenders[0].config
            alike = [each for each in seen.offenders if each.config == config]
            return dataclasses.replace(
                check, config=config, needs=(), plan=lambda it: _Replay(seen.watch, alike, it)
            )
        if seen and seen.sound:
            plan = _AllSound(seen.sound)
            return dataclasses.replace(check, config=seen.config, needs=(), plan=lambda _: plan)
        return check


@dataclasses.dataclass(frozen=True)
class _AllSound:
    count: int

    def run(self, attempt: Attempt) -> Judgement:
        return Judgement("passed", reached={"replies judged in bulk, by rule": self.count})


@dataclasses.dataclass(frozen=True)
class _Replay:
    watch: Watch
    offenders: Sequence[Offender]
    engine: Description

    def run(self, attempt: Attempt) -> Judgement:
        for offender in self.offenders:
            found = attempt(self.watch.replay(self.engine, offender.request))
            if found.status in ("failed", "error"):
                return dataclasses.replace(found, replay=_as_json(offender))
        if attempt.replay is not None:
            return found
        return Judgement("unsupported", "a reply broke the rule, and did not when asked for again")


def _ordinary(send: Send, answer: Answer) -> Request | None:
    """Its request, if that is legal and short, and has had its whole reply."""
    request, reply = answer.request, answer.reply
    if send.role not in ("control", "valid") or send.config or not isinstance(request, Request):
        return None
    if not answer.is_served or answer.unread or reply.cancelled or reply.abridged:
        return None
    if request.hang_up or request.form == "raw" or len(repr(request)) > _LONGEST_REQUEST:
        return None
    return request


def _as_json(offender: Offender) -> dict[str, dict[str, object]]:
    """Without the fields that have their defaults."""
    parts = {
        "config": (offender.config, Config()),
        "request": (offender.request, Request((), {})),
    }
    return {
        part: {k: v for k, v in vars(own).items() if k == "prompt" or v != getattr(plain, k)}
        for part, (own, plain) in parts.items()
    }
