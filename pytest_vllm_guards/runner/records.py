"""Turns a judgement into the report's record of it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ..checks.calls import Call, in_words
from ..checks.judgement import Judgement
from ..checks.plans import Check
from ..checks.scenario import Send
from ..contract import Harm
from ..contract.requirements import REQUIREMENTS
from ..findings.fixes import fix_of
from ..findings.output import printed
from ..report.model import CheckResult
from ..support.text import shortened
from .catalogue import guard_of, node_id
from .settings import Settings

_LONGEST_TEXT = 2000
_LONGEST_HISTORY = 100
_NO_RESTART = "the kit cannot restart this server to try again; --vllm-guards-launch lets it"


def result_of(check: Check, judgement: Judgement, settings: Settings) -> CheckResult:
    details = _details(judgement)
    if judgement.status == "failed":
        earlier = [step[0].past.check for step in judgement.history if judgement.confirmed]
        replay = json.dumps(judgement.replay) if judgement.replay is not None else ""
        names = dict.fromkeys([*filter(None, earlier), check.id])
        details["repeat"] = settings.repeat(*map(node_id, names), replay=replay)
        details["fix"] = _kept(fix_of(judgement, check.requirement))
    return CheckResult(
        id=check.id,
        guard=REQUIREMENTS[check.requirement].guard,
        requirement=check.requirement,
        search=check.search,
        expectation=check.expectation,
        reports=check.reports,
        oracle=check.oracle,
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
    reason = judgement.reason if judgement.status == "error" else _kept(judgement.reason)
    if judgement.confirmed is False and answer and not answer.engine.restartable:
        reason = _NO_RESTART
    return {
        "status": judgement.status,
        "outcome": answer and answer.outcome,
        "reason": reason,
        "sent": _step(judgement.sent),
        "expected": _kept(judgement.expected),
        "got": _kept(judgement.got),
        "output": "\n".join(printed(answer)) if answer and judgement.status == "failed" else "",
        "reached": dict(sorted(judgement.reached.items())),
        "confirmed": judgement.confirmed,
        # On Python 3.10 an empty result is not the default itself, and so would be written out.
        "history": tuple(map(_earlier, history)) or (),
    }


def _earlier(step: Sequence[Send]) -> str:
    return f"{step[0].past.check or 'a control'}: {_step([each.call for each in step])}"


def _step(calls: Sequence[Call]) -> str:
    beside = f"  (in a batch of {len(calls)})" if calls[1:] else ""
    return _kept(in_words(calls[0]) + beside) if calls else ""


def _kept(text: str) -> str:
    """Bounded, and with no lone surrogate, which strict JSON readers refuse."""
    return shortened(text, _LONGEST_TEXT).encode(errors="backslashreplace").decode()
