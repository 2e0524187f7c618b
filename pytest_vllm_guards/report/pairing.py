"""Says which findings of two reports are the same fault, whichever kit wrote each report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from .model import Finding, Report, Severity

# As in a finding's `where`, and in what a check `got`.
_RAISED = re.compile(r"\b(\w+) in ([\w<>]+)(?:, | \()[\w./-]+\.py")
_SEVERITIES: dict[str | None, Severity] = {
    "crashed": "crash",
    "hung": "hang",
    "errored": "internal_error",
}


class Side:
    """One of the two reports."""

    def __init__(self, report: Report, other: Report) -> None:
        self.report = report
        self.checks = {each.id: each for each in report.records}
        names = sorted({*_names(report), *_names(other)}, key=lambda name: (-len(name), name))
        self._names = re.compile("|".join(map(re.escape, names)), re.IGNORECASE)
        findings = report.findings or _by_requirement(report)
        self.faults = [Fault(each, self) for each in findings]
        self.predates_findings = bool(self.faults) and not report.findings

    def unnamed(self, text: str) -> str:
        """Without the engine's name, which a fork may have replaced all over its code."""
        return self._names.sub("*", text)


class Fault:
    """A finding, with all that it can be recognised by."""

    def __init__(self, finding: Finding, side: Side) -> None:
        self.finding, self.side = finding, side
        self.cause = tuple(map(side.unnamed, finding.cause))
        self.place = self._raised_in(finding.where)
        self.checks = {name: side.checks[name] for name in finding.checks if name in side.checks}
        if finding.example:
            self.checks[finding.example.id] = finding.example
        self.fixed = {name for name, check in self.checks.items() if not check.search}

    def places(self, name: str) -> set[tuple[str, str]]:
        """The exception and the function. The record of a search may be of another fault."""
        if name in self.fixed or name in self.finding.checks[:1]:
            return self.place | self._raised_in(self.checks[name].got)
        return self.place

    def _raised_in(self, text: str) -> set[tuple[str, str]]:
        return set(_RAISED.findall(self.side.unnamed(text))[:1])


def paired(base: Side, fork: Side) -> set[Fault]:
    """The faults of either side that the other has too."""
    sure = _matches(base.faults, fork.faults, _has_the_same_cause)
    before, after = ([each for each in side.faults if each not in sure] for side in (base, fork))
    return sure | _matches(before, after, _shows_alike)


def _matches(
    before: Sequence[Fault], after: Sequence[Fault], same: Callable[[Fault, Fault], bool]
) -> set[Fault]:
    return {each for old in before for new in after if same(old, new) for each in (old, new)}


def _has_the_same_cause(old: Fault, new: Fault) -> bool:
    if not old.cause or old.cause != new.cause:
        return False
    # With no traceback, two faults that break one rule differ only in the checks that they fail.
    return bool(old.finding.where) or not (_passes(old, new.side) and _passes(new, old.side))


def _passes(fault: Fault, other: Side) -> bool:
    statuses = {name in other.checks and other.checks[name].status for name in fault.fixed}
    return statuses == {"passed"}


def _shows_alike(old: Fault, new: Fault) -> bool:
    """For a statement that the fork has reworded, and for reports that name no causes."""
    if old.cause and new.cause:
        return any(_fails_alike(old, new, name) for name in old.fixed & new.fixed)
    if old.place & new.place and not (old.fixed and new.fixed):  # Any search may meet a fault.
        return True
    return any(_fails_alike(old, new, name) for name in old.checks.keys() & new.checks.keys())


def _fails_alike(old: Fault, new: Fault, name: str) -> bool:
    here, there = old.places(name), new.places(name)
    if here and there:
        return bool(here & there)
    if old.checks[name].outcome != new.checks[name].outcome:
        return False
    if old.checks[name].search and (here or there):
        return False
    same_kit = old.side.report.kit.catalogue == new.side.report.kit.catalogue  # Rules get renamed.
    if same_kit and old.cause and new.cause and not (old.finding.where or new.finding.where):
        return old.cause[1:] == new.cause[1:]  # All but the suspect fields.
    if old.side.predates_findings or new.side.predates_findings:
        return True
    return old.finding.severity == new.finding.severity


def _names(report: Report) -> Iterator[str]:
    yield "vllm"  # A renamed fork keeps it in places.
    yield from filter(None, [report.target.engine, report.run.options.get("package")])


def _by_requirement(report: Report) -> list[Finding]:
    """In place of the findings that the earliest reports lack."""
    found: dict[object, Finding] = {}
    for check in report.records:
        if check.status == "failed":
            first = Finding(
                id=check.id,
                severity=_SEVERITIES.get(check.outcome, "wrong_reply"),
                confirmed=bool(check.confirmed),
                summary=check.got or str(check.outcome),
                checks=[],
            )
            key = check.requirement, check.outcome, check.search, *_RAISED.findall(check.got)[:1]
            found.setdefault(key, first).checks.append(check.id)
    return list(found.values())
