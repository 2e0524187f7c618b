"""From a scenario and its trace to a status. No check gets one anywhere else."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from ..contract import Reply, Request, Unsupported
from .calls import Call, as_request
from .scenario import (
    Answer,
    Formula,
    Lacking,
    Misfit,
    Missed,
    Scenario,
    Send,
    Severity,
    Unmet,
    evaluate,
    members,
    overlap,
    refusal,
)

_EXPECTED = {
    "control": "accepted: this is the check's legal request",
    "ordinary": "accepted or rejected: this is an ordinary request",
    "bystander": "the requests beside it are served",
    "valid": "accepted",
    "invalid": "rejected",
    "either": "accepted or rejected",
    "earlier": "the engine goes on serving",
}
_LOOKED_FOR_BY_RULES = {
    *("text", "reasoning", "finish_reason", "usage"),
    *("body", "events", "scored", "prompt_scored"),
}
"""A rule that reads one of these fields must itself see whether it was abridged."""


@dataclasses.dataclass
class Trace:
    """What became of a scenario's steps."""

    answers: dict[Send, Answer] = dataclasses.field(default_factory=dict)
    canaries: dict[Send, tuple[Request, float]] = dataclasses.field(default_factory=dict)
    """The canary that followed a step, and the wait before it was sent again."""
    stopped: str = ""
    """Why a step could not be put to the engine."""


@dataclasses.dataclass(frozen=True)
class Judgement:
    status: Literal["passed", "failed", "unsupported", "error", "not_run"]
    reason: str = ""
    answer: Answer | None = None
    """Of a failure, that of the request that was harmed. Otherwise that of the case."""
    send: Send | None = None
    sent: Sequence[Call] = ()
    """The calls of the step, with the suspect one first."""
    scenario: Scenario | None = None
    """Of a failure: all that a fresh engine must be sent to show it."""
    answers: Mapping[Send, Answer] = dataclasses.field(default_factory=dict)
    controls: Sequence[Call] = ()
    about: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rule: str = ""
    expected: str = ""
    got: str = ""
    confirmed: bool | None = None
    history: Sequence[tuple[Send, ...]] = ()
    """The steps that it takes, or of an unconfirmed failure the last before it."""
    replay: object = None
    """The example that a search found."""
    absent_program: str = ""
    lacking: bool = False
    """It is `unsupported` because the engine cleanly refused a legal request."""
    misfit: bool = False
    """It is `unsupported` because the kit does not fit the engine."""
    never_had: bool = False
    """It is `unsupported` because the engine is without the feature."""
    missed: bool = False
    """It is `unsupported` only for its timing."""
    severity: Severity | None = None
    reached: Mapping[str, int] = dataclasses.field(default_factory=dict)
    others: Sequence[Judgement] = ()
    """The failures of the further faults that the same check met."""

    @property
    def fatal(self) -> bool:
        return self.answer is not None and self.answer.fatal

    @property
    def role(self) -> str:
        return self.send.role if self.send else ""

    @property
    def is_late(self) -> bool:
        """Whether its harm showed only after the requests that did it had been answered."""
        return bool(self.history and self.confirmed)

    @property
    def early(self) -> bool:
        """Whether it rests on a hang that was called before the deadline."""
        return any(each.answer and each.answer.early for each in (self, *self.others))

    def slim(self) -> Judgement:
        """For keeping: without replies, and unless it failed without its request."""
        answer = self.answer and dataclasses.replace(self.answer, reply=Reply())
        if answer and self.status != "failed":
            answer = Answer(Request(()), answer.outcome, answer.engine)
        others = [each.slim() for each in self.others]
        return dataclasses.replace(self, answer=answer, answers={}, others=others)


def together(results: Sequence[Judgement]) -> Judgement:
    """One for a check that met several faults: the one that does most harm, with the others."""

    def harm(result: Judgement) -> tuple[bool, ...]:
        answer, failed = result.answer, result.status == "failed"
        return (failed, answer.fatal, answer.harmful) if answer else (failed,)

    worst, *rest = sorted(results, key=harm, reverse=True)
    return dataclasses.replace(worst, others=[each for each in rest if each.status == "failed"])


def unfit(misfit: Misfit) -> Judgement:
    return Judgement("unsupported", str(misfit), misfit=True)


def judge(scenario: Scenario, trace: Trace) -> Judgement:
    reached: Counter[str] = Counter()
    for send, answer in trace.answers.items():
        reached.update(answer.log.reached if answer.log and not send.is_control else ())
    return dataclasses.replace(_judged(scenario, trace), reached=+reached, answers=trace.answers)


def _judged(scenario: Scenario, trace: Trace) -> Judgement:
    """Harm comes first, wherever it is. Then the controls, and then the case and its evidence."""
    played = [(send, trace.answers[send]) for send in scenario.sends if send in trace.answers]
    # Of a batch, the victim is the one to name.
    for send, answer in sorted(played, key=lambda each: each[0].role != "bystander"):
        if send.is_harmed(answer):
            return _failed(scenario, trace, send, Unmet(_EXPECTED[send.role]))
    if not any(each.is_control for each in scenario.sends):
        return Judgement(
            "error", "the check has no control, so it could pass without reaching anything"
        )
    doubts: list[Unsupported] = []
    for controls in (True, False):
        for send, answer in played:
            try:
                if send.is_control == controls:
                    _hold(send, answer, played, trace)
            except Unmet as unmet:
                return _failed(scenario, trace, send, unmet)
            except Unsupported as doubt:
                doubts.append(doubt)
        if doubts:
            break
    doubts += _gaps(scenario, trace)
    cases = [answer for send, answer in played if send.role in ("valid", "invalid", "either")]
    if doubts:
        last, lacking = cases[-1] if cases else None, isinstance(doubts[0], Lacking)
        missed = all(isinstance(each, Missed) for each in doubts)
        if misfits := [each for each in doubts if isinstance(each, Misfit)]:
            return unfit(misfits[0])
        return Judgement("unsupported", str(doubts[0]), answer=last, lacking=lacking, missed=missed)
    return Judgement("passed", answer=cases[-1] if cases else None)


def _hold(send: Send, answer: Answer, played: list[tuple[Send, Answer]], trace: Trace) -> None:
    if send.role in ("ordinary", "earlier"):
        return
    if answer.outcome == "rejected":
        if send.role == "control":
            raise refusal(answer)
        ordinary = [each for other, each in played if other.role == "ordinary"]
        lacking = not any(each.outcome == "accepted" for each in ordinary)
        # A refusal shows something only of a feature that the engine has.
        if lacking and (send.role in ("invalid", "either") or (ordinary and send.role == "valid")):
            raise refusal((ordinary or [answer])[0])
        if send.role in ("valid", "bystander"):
            raise Unmet(_EXPECTED[send.role])
        if answer.doubtful:
            raise Unsupported(f"the engine answers its internal errors so too: {answer.message}")
        return _apply(send.rules if send.role == "invalid" else (), answer, trace)
    watched = any(other.role == "bystander" for other, _ in played)
    if answer.reply.cancelled and not (answer.reply.text or watched):
        raise Unsupported("it was cancelled before any output; the engine still serves")
    if send.role == "invalid":
        raise Unmet(_EXPECTED[send.role])
    # A client may also leave too late for its moment, and still before the end.
    has_left = as_request(send.call).hang_up and answer.reply.finish_reason is None
    if answer.reply.cancelled or answer.reply.hung_up or has_left:
        return
    _apply(send.rules, answer, trace)
    if isinstance(send.call, Request) and not answer.has_output:
        if answer.reply.finish_reason is None:
            raise Unsupported(
                "a request was served with no output, and the target does not say why"
            )
        if answer.reply.finish_reason != "stop" and send.role != "either":
            raise Unmet("output", f"none, and the finish reason {answer.reply.finish_reason!r}")
    try:
        _apply(send.evidence, answer, trace)
    except Unmet as unmet:
        raise Unsupported(f"the check reached nothing: {unmet}") from None


def _apply(rules: Sequence[Formula], answer: Answer, trace: Trace) -> None:
    # A long text keeps a digest, so it can still be compared. A long list is gone.
    named = (trace.answers[it] for rule in rules for it in _named_in(rule) if it in trace.answers)
    replies = [each.reply for each in (answer, *named)] if rules else []
    abridged = {name for each in replies for name in each.abridged}
    if gone := sorted(abridged - _LOOKED_FOR_BY_RULES):
        raise Unsupported(f"a reply's {gone[0]} are too many for the kit to keep")
    for rule in rules:
        try:
            evaluate(rule, trace.answers, answer)
        except Unmet as unmet:
            unmet.rule = rule.name
            raise


def _named_in(formula: Formula) -> Iterator[Send]:
    for argument in formula.arguments:
        if isinstance(argument, Formula):
            yield from _named_in(argument)
        elif isinstance(argument, Send):
            yield argument


def _gaps(scenario: Scenario, trace: Trace) -> Iterator[Unsupported]:
    """What every pass needs, so that no suite can forget it."""
    if trace.stopped:
        yield Unsupported(trace.stopped)
    if not any(send.is_control and answer.has_output for send, answer in trace.answers.items()):
        yield Unsupported("no legal request of the check got any output")
    met = []
    for batch in map(members, scenario.steps):
        # Those behind a costly request are sent while it is unanswered, and need not meet it.
        apart = (
            batch[0].is_control or batch[0].role == "earlier" or as_request(batch[0].call).costly
        )
        if batch[1:] and not apart and batch[0] in trace.answers:
            answers = (trace.answers[each] for each in batch)
            served = [each for each in answers if each.outcome == "accepted"]
            met.append(any(overlap(each, served[-1]) for each in served[:-1]))
    if met and 2 * sum(met) <= len(met):
        yield Missed("the requests of the batch were not seen to run side by side")
    own = (answer for send, answer in trace.answers.items() if send.role != "earlier")
    leavers = [each for each in own if as_request(each.request).hang_up]
    if 2 * sum(each.reply.hung_up for each in leavers) < len(leavers):
        yield Missed("the request had ended before the moment came to hang up on it")
    if scenario.caveat:
        yield Unsupported(f"no fault was seen, which proves nothing: {scenario.caveat}")


def _failed(scenario: Scenario, trace: Trace, send: Send, unmet: Unmet) -> Judgement:
    def is_less_suspect(each: Send) -> tuple[bool, ...]:
        return not as_request(each.call).hang_up, each.role == "bystander", each is not send

    def with_its_canary(each: Send) -> Send:
        canary, wait = trace.canaries.get(each, (each.canary, each.wait))
        return dataclasses.replace(each, canary=canary, wait=wait)

    answer = trace.answers[send]
    place = next(n for n, step in enumerate(scenario.steps) if send in members(step))
    suspects = sorted(members(scenario.steps[place]), key=is_less_suspect)
    # A reply is judged by all controls, also by those that come after it.
    steps = scenario.steps[: place + 1] if answer.harmful else scenario.steps
    got = ": ".join(filter(None, [answer.outcome, unmet.got or answer.message]))
    return Judgement(
        "failed",
        answer=answer,
        send=send,
        sent=[trace.answers[each].request for each in suspects],
        scenario=Scenario(steps).with_each(with_its_canary),
        controls=[a.request for s, a in trace.answers.items() if s.is_control and s is not send],
        about=suspects[0].about,
        rule=unmet.rule,
        severity=unmet.severity,
        expected=unmet.expected,
        got=f"a request beside it: {got}" if send.role == "bystander" else got,
    )
