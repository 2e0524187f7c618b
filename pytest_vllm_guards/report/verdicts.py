"""Whether a guard passes, and whether a run does. Every output and exit code asks here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import get_args

from ..contract import Oracle
from ..contract.requirements import OPTIONAL, PROFILES, REQUIREMENTS
from .model import CheckResult, Guard, Report
from .weakening import weaknesses

SOUND = ("pass", "not_offered")
"""The verdicts that do not fail a run."""


def verdict(checks: Sequence[CheckResult]) -> Guard:
    """Of one guard's checks and incidents, or of one requirement's."""
    guard = _without_oracles(checks)
    judged = {each.oracle for each in checks if each.status in ("passed", "failed")}
    guard.oracles = [each for each in get_args(Oracle) if each in judged]
    return guard


def _without_oracles(checks: Sequence[CheckResult]) -> Guard:
    if failed := sorted({each.requirement for each in checks if each.status == "failed"}):
        return Guard(verdict="fail", reason=f"broken: {', '.join(failed)}")
    for status, words in (("error", "could not be set up"), ("not_run", "did not run")):
        if count := sum(each.status == status for each in checks):
            return Guard(verdict="unproven", reason=f"{count} of {len(checks)} checks {words}")
    if count := sum(each.misfit for each in checks):
        reason = f"the kit does not fit the engine in {count} of {len(checks)} checks"
        return Guard(verdict="unproven", reason=reason)
    if checks and all(each.never_had for each in checks):
        return Guard(verdict="not_offered", reason="the engine has no such feature")
    # Each main requirement of a run's release has a check, if only an unsupported one.
    present = {each.requirement for each in checks if not each.never_had}
    proven = {each.requirement for each in checks if each.status == "passed" and not each.search}
    main = [each.id for each in REQUIREMENTS.values() if each.main and each.id in present]
    if checks and _is_refused(checks, main or present):
        return Guard(verdict="not_offered", reason="the engine refuses its every legal request")
    if untried := [each for each in main if each not in proven]:
        return Guard(verdict="unproven", reason=f"not exercised: {', '.join(untried)}")
    if not any(each.status == "passed" for each in checks):
        return Guard(verdict="unproven", reason="no check passed")
    return Guard(verdict="pass")


def _is_refused(checks: Sequence[CheckResult], main: Collection[str]) -> bool:
    """A check that the kit could not put to the engine shows nothing about what that offers."""
    unserved = all(each.guard in OPTIONAL and each.status == "unsupported" for each in checks)
    return unserved and all(each.lacking for each in checks if each.requirement in main)


def unmet(report: Report, profile: str) -> list[str]:
    """The guards that neither passed nor are absent, and the settings that weakened the run.

    A waiver never counts.
    """
    verdicts = {name: guard.verdict for name, guard in report.guards.items()}
    guards = [each for each in PROFILES[profile] if verdicts.get(each) not in SOUND]
    return guards + [f"a run with {each}" for each in weaknesses(report, profile)]


def objections(report: Report, selected: Collection[str] | None = None) -> list[str]:
    """Why the run does not pass. `selected` holds the checks, if the user narrowed the run."""
    whole = selected is None or report.complete
    checks = [each for each in report.checks if whole or each.id in (selected or ())]
    checks += report.incidents
    found = [f"{each.id}: {each.status}" for each in checks if each.status in ("error", "not_run")]
    if report.gate is not None:
        names, problems = {each.id for each in checks}, report.gate.problems.items()
        return found + [f"{name}: {why}" for name, why in problems if whole or name in names]
    if whole:
        guards = report.guards.items()
        return [
            f"{name}: {it.verdict}, {it.reason}" for name, it in guards if it.verdict not in SOUND
        ]
    found += [f"{each.id}: failed" for each in checks if each.status == "failed"]
    if found or any(each.status == "passed" for each in checks):
        return found
    return ["no check passed"]
