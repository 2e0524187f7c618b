"""What checks are written in. It is not part of the public interface.

A scenario is plain data: steps to send, and what must hold of their answers. It can be printed,
pickled, rearranged and replayed. Nothing here touches an engine.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from ..contract import (
    Config,
    Description,
    GrammarCall,
    Reply,
    Request,
    Unsupported,
)
from .calls import Call
from .log import Log

_P = ParamSpec("_P")
_T = TypeVar("_T")

Outcome = Literal["accepted", "rejected", "errored", "crashed", "hung"]
Severity = Literal["crash", "corruption", "hang", "wrong_reply", "internal_error", "lax"]
Role = Literal["control", "ordinary", "bystander", "valid", "invalid", "either", "earlier"]
"""Why a call is sent.

control    A legal request. Unless it is served, the check is `unsupported`.
ordinary   The case with a harmless value. Refusing the case counts only if one of these is served.
bystander  A legal request that runs beside the case, and must not notice it.
valid, invalid, either   The case itself, by its class.
earlier    A step of an engine's history. Any answer will do, if the engine goes on serving.
"""


@dataclass(frozen=True)
class Drawn:
    distinct: list[int]
    count: int
    encoding: str | None
    vocabulary: Description | None = None
    """That of the encoding, if they are not the engine's own IDs."""


class Frame(NamedTuple):
    path: str
    line: int
    function: str
    source: str = ""
    """The first line of code that the traceback shows for it."""


class Raised(NamedTuple):
    """The first exception that the engine printed. Later ones are its consequences."""

    name: str
    text: str
    frames: tuple[Frame, ...]


@dataclass(frozen=True)
class Answer:
    """What became of one call, and of the engine after it. It holds no opinion."""

    request: Call
    outcome: Outcome
    engine: Description = field(repr=False)
    reply: Reply = field(default_factory=Reply)
    message: str = ""
    parameter: str | None = None
    reached_core: bool = False
    grammar_calls: Sequence[GrammarCall] = ()
    front_end_seconds: float = 0.0
    drawn: Drawn | None = None
    log: Log | None = None
    output: str = ""
    """The engine's traceback or last output."""
    raised: Raised | None = None
    fatal: bool = False
    """The engine no longer serves."""
    afterwards: bool = False
    """The call was served or rejected, and the harm showed only then."""
    early: bool = False
    """It was called hung before the deadline."""
    ran_away: bool = False
    """It was called crashed because its memory grew past the bound."""
    busy: bool = False
    retry_after: float | None = None
    """It was rejected only for now, and this is how long the engine asked to be left alone."""
    doubtful: bool = False
    """It was rejected in the way that the engine also reports its internal errors."""
    unread: frozenset[str] = frozenset()
    """The fields of the engine's messages that a stand-in did not know, as it worked on this."""

    @property
    def is_served(self) -> bool:
        return self.outcome == "accepted"

    @property
    def harmful(self) -> bool:
        return self.outcome not in ("accepted", "rejected")

    @property
    def length(self) -> int:
        """Of the output, in tokens. 0 if the target shows only text."""
        return len(self.reply.token_ids or ()) or self.reply.output_length or 0

    @property
    def has_output(self) -> bool:
        return bool(self.length or self.reply.text or self.reply.calls)


@dataclass(frozen=True)
class Formula:
    """A function of answers, by name. A `Send` among the arguments stands for its answer."""

    name: str
    arguments: tuple[Any, ...]


class Words(str):
    """In `Send.about`: what to say of a value that is missing, or too large to show."""


class Past(NamedTuple):
    """What an engine's history keeps about a step."""

    check: str = ""
    """Whose case it was. Empty for a control."""
    kinds: tuple[str, ...] = ()
    """The kinds of step that it is one of, the narrowest first."""


@dataclass(frozen=True, eq=False)
class Send:
    call: Call
    """A request's prompt, parameters, `says` and `emits` may be a `Formula` of answers."""
    role: Role
    rules: Sequence[Formula] = ()
    """The check fails unless these hold of the reply, or for an invalid case of the refusal."""
    evidence: Sequence[Formula] = ()
    """The check is `unsupported` unless these hold of the reply."""
    config: Config | None = None
    """Send it to a second engine, which runs beside the check's own."""
    afresh: bool = False
    """Restart the engine first, which empties its caches."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """What is suspect in the call, where its fields alone do not say."""
    canary: Request | None = None
    """The legal request that follows it, and must be served. The executor picks one if need be."""
    wait: float = 0
    """Leave the engine alone for so many seconds after the canary, and then send that again."""
    past: Past = Past()  # noqa: RUF009

    @property
    def is_control(self) -> bool:
        return self.role in ("control", "ordinary")

    def is_harmed(self, answer: Answer) -> bool:
        return answer.fatal if self.role == "earlier" else answer.harmful


Step = Send | tuple[Send, ...]
"""One call, or several requests side by side. A check passes only if those really overlap."""


@dataclass(frozen=True)
class Scenario:
    steps: Sequence[Step]
    caveat: str = ""
    """Why it can show a fault, and cannot show that there is none."""

    @property
    def sends(self) -> list[Send]:
        return [send for step in self.steps for send in members(step)]

    def run(self, attempt: Callable[[Scenario], _T]) -> _T:
        """As a plan."""
        return attempt(self)

    def changed(self, change: Callable[[Any], Call]) -> Scenario:
        """The same scenario, with each call changed so."""
        return self.with_each(lambda send: replace(send, call=change(send.call)))

    def with_each(self, change: Callable[[Send], Send]) -> Scenario:
        """The same with each `Send` changed so, also where a formula names it."""

        @functools.cache
        def moved(old: Send) -> Send:
            send = change(old)
            rules, evidence = list(map(move, send.rules)), list(map(move, send.evidence))
            return replace(send, call=filled(send.call, move), rules=rules, evidence=evidence)

        def move(value: Any) -> Any:
            if isinstance(value, Formula):
                return Formula(value.name, tuple(map(move, value.arguments)))
            return moved(value) if isinstance(value, Send) else value

        return Scenario([tuple(map(moved, members(step))) for step in self.steps], self.caveat)


def filled(call: Call, fill: Callable[[Any], Any]) -> Call:
    """With `fill` applied wherever a formula may stand."""
    if not isinstance(call, Request):
        return call
    params = {name: fill(value) for name, value in call.params.items()}
    said = {"says": fill(call.says), "emits": fill(call.emits)}
    return replace(call, prompt=fill(call.prompt), params=params, **said)


class Unmet(Exception):
    rule = ""

    def __init__(self, expected: str, got: str = "", severity: Severity | None = None) -> None:
        super().__init__(f"expected {expected}; got {got}")
        self.expected, self.got, self.severity = expected, got, severity


class Lacking(Unsupported):
    """The engine cleanly refused a legal request, so it has no such feature."""


class Missed(Unsupported):
    """The check lost a race with the engine, which it may win the next time."""


class Misfit(Unsupported):
    """The kit does not fit the engine, so a fault may have gone unseen."""


class NotInstalled(Unsupported):
    """Raised by a plan whose check is about a separate program that this build comes without."""

    def __init__(self, program: str) -> None:
        super().__init__(f"the program {program} is absent from this build of the engine")
        self.program = program


FUNCTIONS: dict[str, Callable[..., Any]] = {}
_ANSWER_TO = "answer_to"


def formula(function: Callable[..., Any]) -> Callable[..., Formula]:
    """Calling the function then gives a `Formula`, which is worked out once there are answers."""
    name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    FUNCTIONS[name] = function
    return functools.wraps(function)(lambda *arguments: Formula(name, arguments))


def rule(function: Callable[Concatenate[Answer, _P], None]) -> Callable[..., Formula]:
    """A formula that is first given the answer of the `Send` that holds it, and calls `expect`."""
    return formula(function)


def expect(holds: object, expected: str, got: str = "", severity: Severity | None = None) -> None:
    """`severity` is for a rule that sees more than a wrong reply."""
    if not holds:
        raise Unmet(expected, got, severity)


def answer_to(send: Send) -> Formula:
    """Its answer even if that is a refusal, or None if it was not sent."""
    return Formula(_ANSWER_TO, (send,))


def evaluate(value: Any, answers: Mapping[Send, Answer], *first: Answer) -> Any:
    if isinstance(value, Send):
        if value not in answers:
            raise Unsupported("a request that this one is compared with was not sent")
        if answers[value].outcome != "accepted":
            raise refusal(answers[value])
        return answers[value]
    if not isinstance(value, Formula):
        return value
    if value.name == _ANSWER_TO:
        return answers.get(value.arguments[0])
    return FUNCTIONS[value.name](*first, *(evaluate(each, answers) for each in value.arguments))


def overlap(one: Answer, other: Answer) -> bool:
    """Whether the two were seen to run side by side."""
    a, b = one.reply.span, other.reply.span
    return bool(a and b and max(a[0], b[0]) <= min(a[1], b[1]))


def refusal(answer: Answer) -> Lacking:
    return Lacking(f"the engine refused the check's legal request: {answer.message}")


def members(step: Step) -> tuple[Send, ...]:
    return step if isinstance(step, tuple) else (step,)
