"""What is kept of a failure, so that it can be grouped, told and turned into a script."""

from __future__ import annotations

import json
from pathlib import PurePath
from typing import Any

import msgspec

from ..checks.calls import Call
from ..checks.causes import Place, ending_of, kinds_of, place_of
from ..checks.judgement import Judgement
from ..checks.scenario import Answer, Words, members
from ..checks.suspects import kind_of, suspects
from ..contract import Config, Harm, Request
from ..contract.requirements import REQUIREMENTS
from ..contract.stepping import Schedule
from ..isolation.channel import plain
from ..report.model import Severity
from ..support.text import brief

_OF_HARM: dict[str, Severity] = {"crashed": "crash", "hung": "hang", "errored": "internal_error"}


class Clue(msgspec.Struct, kw_only=True):
    severity: Severity
    outcome: str
    rule: str = ""
    leak: bool = False
    """It takes several requests, one after another."""
    kinds: list[str]
    """Of the suspect fields."""
    fields: list[str] = []
    what: str = ""
    """Those fields and their values, in words."""
    place: Place | None = None
    number: int = 0
    """Among the faults that its check met. The check's own record shows the one with 0."""
    cpu_path: bool = False
    """The traceback goes through code that the engine runs only on a CPU."""
    role: str = ""
    early: bool = False
    late: bool = False
    steered: bool = False
    config: Config = msgspec.field(default_factory=Config)
    suspect: int = 0
    """Its place in the last step."""
    steps: str = "[]"
    """Up to the failure, as JSON. It is Python's, which keeps NaN and a lone surrogate."""

    @property
    def symptom(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.outcome, self.rule, "leak" * self.leak]))


def clue_of(failure: Judgement, requirement: str, config: Config, *, with_steps: bool) -> Clue:
    answer = failure.answer
    assert answer is not None
    odd = suspects(failure)
    steps = [[each.call for each in step] for step in failure.history if failure.confirmed]
    if failure.scenario and not steps:
        steps = [[each.call for each in members(step)] for step in failure.scenario.steps]
    last = steps[-1] if steps and failure.sent else ()
    late = bool(failure.history and failure.confirmed)
    scriptable = with_steps and all(isinstance(call, Request) for step in steps for call in step)
    return Clue(
        severity=_severity(failure, requirement),
        outcome=ending_of(answer),
        rule=failure.rule,
        leak=late and len(steps) > 1,
        kinds=kinds_of(failure),
        fields=list(odd),
        what=_what(odd, answer.request if not failure.sent else failure.sent[0]),
        place=place_of(answer),
        cpu_path=_is_on_the_cpu_path(answer),
        role=failure.send.role if failure.send else "",
        early=answer.early,
        late=late,
        steered="logits" in odd or any(map(_needs_a_stand_in, failure.sent)),
        config=config,
        suspect=next((n for n, it in enumerate(last) if it == failure.sent[0]), 0),
        steps=json.dumps(steps if scriptable else [], default=plain),
    )


def clue_of_a_probe(harm: Harm) -> Clue:
    what = f"the legal probe {harm.name}"
    severity = _OF_HARM[harm.outcome]
    return Clue(severity=severity, outcome=harm.outcome, kinds=[harm.name], what=what, role="valid")


def _is_on_the_cpu_path(answer: Answer) -> bool:
    frames = answer.raised.frames if answer.harmful and answer.raised else ()
    names = {name for each in frames for name in (each.function, PurePath(each.path).stem)}
    return not names.isdisjoint(answer.engine.cpu_path)


def _severity(failure: Judgement, requirement: str) -> Severity:
    answer, role = failure.answer, failure.send.role if failure.send else ""
    assert answer is not None
    known = REQUIREMENTS.get(requirement)
    if known and known.defence_in_depth:
        return "lax"
    if failure.severity:
        return failure.severity
    if answer.outcome in ("crashed", "hung"):
        return _OF_HARM[answer.outcome]
    if answer.fatal or role == "bystander" or (failure.history and failure.confirmed):
        return "corruption"
    if answer.harmful:
        return "internal_error"
    let_through = role == "invalid" or (failure.rule and known and known.unseen_by_clients)
    return "lax" if let_through and answer.outcome == "accepted" else "wrong_reply"


def _needs_a_stand_in(call: Call) -> bool:
    return isinstance(call, Schedule) or any(getattr(call, it, "") for it in ("drafts", "says"))


def _what(odd: dict[str, Any], call: Call) -> str:
    if isinstance(call, Schedule):
        return f"a schedule with {', '.join(odd)}" if odd else "a plain schedule"
    return " with ".join(_in_words(*each, call) for each in odd.items()) or "a plain request"


def _in_words(name: str, value: Any, call: object) -> str:
    if isinstance(value, Words):
        return str(value)
    if name == "logits":
        return "a model that favours certain IDs"
    if kind_of(name, value).startswith("long-"):
        return f"{name} of {len(value):,} {'characters' if isinstance(value, str) else 'entries'}"
    if type(value) is int and (bits := (abs(value) + 1).bit_length() - 1) >= 31:
        near = {2**bits: "", 2**bits - 1: "-1", 2**bits + 1: "+1"}
        if value in near:
            return f"{name}=2**{bits}{near[value]}"
    prompt = getattr(call, "prompt", "")
    at_the_end = name.endswith("_start") and not isinstance(prompt, str) and value == len(prompt)
    return f"{name}={brief(value, 80)}" + " (the prompt's length)" * at_the_end
