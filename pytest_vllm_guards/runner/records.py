"""Turns a judgement into the report's record of it."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from typing import Any

from ..checks.scenario import Answer, Call, Check
from ..contract import Harm, Request
from ..contract.requirements import REQUIREMENTS
from ..contract.stepping import Schedule
from ..execution.judgement import Judgement
from ..findings.suspects import values_of
from ..report.model import CheckResult
from ..support.text import brief, shortened
from .catalogue import guard_of, node_id
from .settings import Settings

_LONGEST_TEXT = 2000
_LONGEST_HISTORY = 100


def result_of(check: Check, judgement: Judgement, settings: Settings) -> CheckResult:
    details = _details(judgement)
    if judgement.status == "failed":
        earlier = [each.check for each in judgement.history if judgement.confirmed]
        replay = (
            json.dumps(judgement.replay) if check.search and judgement.replay is not None else ""
        )
        names = dict.fromkeys([*earlier, check.id])
        details["repeat"] = settings.repeat(*map(node_id, names), replay=replay)
    return CheckResult(
        id=check.id,
        guard=REQUIREMENTS[check.requirement].guard,
        requirement=check.requirement,
        search=check.search,
        expectation=check.expectation,
        reports=check.reports,
        absent_program=judgement.absent_program,
        lacking=judgement.lacking,
        misfit=judgement.misfit,
        never_had=judgement.never_had,
        **details,
    )


def incident(during: str, judgement: Judgement, settings: Settings) -> CheckResult:
    details = _details(judgement)
    requirement = "RUN-2" if judgement.confirmed else "RUN-3"
    return CheckResult(
        id=f"{requirement}.{details['outcome']}",
        guard=guard_of(during),
        requirement=requirement,
        repeat=settings.repeat(),
        **details,
    )


def from_start(harm: Harm, settings: Settings) -> CheckResult:
    return CheckResult(
        id=f"RUN-1.{harm.name}",
        guard=settings.guards[0],
        requirement="RUN-1",
        status="failed",
        outcome=harm.outcome,
        confirmed=harm.repeated,
        sent=_kept(harm.sent),
        expected="accepted or rejected: this is a legal request",
        got=_kept(f"{harm.outcome}: {harm.got}"),
        repeat=settings.repeat(),
    )


def _details(judgement: Judgement) -> dict[str, Any]:
    answer, history = judgement.answer, judgement.history[-_LONGEST_HISTORY:]
    return {
        "status": judgement.status,
        "outcome": answer and answer.outcome,
        "reason": judgement.reason if judgement.status == "error" else _kept(judgement.reason),
        "sent": _step(judgement.sent),
        "expected": _kept(judgement.expected),
        "got": _kept(judgement.got),
        "output": _output(answer) if answer and judgement.status == "failed" else "",
        "reached": dict(sorted(judgement.reached.items())),
        "confirmed": judgement.confirmed,
        # On Python 3.10 an empty result is not the default itself, and so would be written out.
        "history": tuple(f"{each.check}: {_step(each.calls)}" for each in history) or (),
    }


def _output(answer: Answer) -> str:
    return "\n".join(answer.log.story) if answer.log else answer.output * answer.harmful


def _step(calls: Sequence[Call]) -> str:
    beside = f"  (in a batch of {len(calls)})" if calls[1:] else ""
    return _kept(describe(calls[0]) + beside) if calls else ""


def describe(call: Call) -> str:
    """As text, which keeps 2**127 and NaN whole for every JSON reader."""
    if isinstance(call, Schedule):
        return str(call)
    if not isinstance(call, Request):
        return "  ".join(f"{name}={brief(value)}" for name, value in vars(call).items())
    values = values_of(call)
    words = [f"{name}={brief(value)}" for name, value in values.items()]
    if call.logits:
        groups = itertools.groupby(call.logits, key=call.logits.__getitem__)
        logits = ", ".join(f"{brief(list(tokens))}: {logit:g}" for logit, tokens in groups)
        words.append(f"logits={{{logits}}}")
    if call.drafts:
        words.append(f"drafts={brief(call.drafts)}")
    return "  ".join(words)


def _kept(text: str) -> str:
    """Bounded, and with no lone surrogate, which strict JSON readers refuse."""
    return shortened(text, _LONGEST_TEXT).encode(errors="backslashreplace").decode()
