"""What became of each finding between a base's report and its fork's."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Literal

from ..contract.requirements import INCIDENTS
from .model import SEVERITIES, CheckResult, Finding, is_worse
from .pairing import Fault, Side, paired

Kind = Literal["new", "mended", "no longer checked", "not checked in the base", "inherited"]


@dataclasses.dataclass(frozen=True)
class Fate:
    kind: Kind
    finding: Finding
    note: str = ""


def fates(base: Side, fork: Side) -> list[Fate]:
    """Worst first. An inherited finding is given as the fork's report has it."""
    inherited = paired(base, fork)
    gone = [_gone(each, base, fork) for each in base.faults if each not in inherited]
    present = [
        Fate("inherited", each.finding) if each in inherited else _come(each, base, fork)
        for each in fork.faults
    ]
    return sorted(gone + present, key=lambda each: SEVERITIES.index(each.finding.severity))


def _come(fault: Fault, base: Side, fork: Side) -> Fate:
    """One check that gave the base its chance to show the fault is enough."""
    gaps = [_gap(check, fork, base) for check in fault.checks.values()]
    if all(gaps):
        return Fate("not checked in the base", fault.finding, _in_words(gaps))
    return Fate("new", fault.finding)


def _gone(fault: Fault, base: Side, fork: Side) -> Fate:
    """It is mended only if each of its checks gave the fork its chance to show it."""
    gaps, still_failing = [], False
    for check in fault.checks.values():
        gap, now = _gap(check, base, fork), fork.checks.get(check.id)
        if check.requirement == "RUN-3":
            gap = "it came at random"
        elif now and now.status == "failed":
            still_failing = True
            if not check.search and is_worse(now.outcome, check.outcome):
                gap = "a worse fault hides it"
        gaps.append(gap)
    if any(gaps) or not gaps:
        return Fate("no longer checked", fault.finding, _in_words(gaps))
    return Fate("mended", fault.finding, "now fails in another way" if still_failing else "")


def _gap(check: CheckResult, own: Side, other: Side) -> str:
    """Why the other run says nothing about a failure. Empty if it does."""
    there = other.checks.get(check.id)
    if there is None and check.requirement in INCIDENTS:  # A run lists only those that it had.
        return "" if other.report.complete and check.guard in other.report.guards else "not run"
    if there is None:
        return "absent" if check.guard in other.report.guards else "not run"
    if there.status not in ("passed", "failed"):
        return there.status.replace("_", " ")
    if check.search and own.report.run.seed != other.report.run.seed:
        return "another seed"
    return ""


def _in_words(gaps: list[str]) -> str:
    if not any(gaps):
        return ""
    ((reason, count),) = Counter(filter(None, gaps)).most_common(1)
    return reason if count == len(gaps) else f"{count} of {len(gaps)} checks: {reason}"
