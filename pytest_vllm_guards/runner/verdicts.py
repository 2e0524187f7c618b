"""From the results of checks to the verdicts of guards."""

from __future__ import annotations

from collections.abc import Sequence

from ..contract.requirements import REQUIREMENTS
from ..report.model import CheckResult, Guard


def judge(guard: str, results: Sequence[CheckResult]) -> Guard:
    checks = [each for each in results if each.guard == guard]
    if failed := sorted({each.requirement for each in checks if each.status == "failed"}):
        return Guard(verdict="fail", reason=f"broken: {', '.join(failed)}")
    for status, words in (("error", "could not be set up"), ("not_run", "did not run")):
        if count := sum(each.status == status for each in checks):
            return Guard(verdict="unproven", reason=f"{count} of {len(checks)} checks {words}")
    proven = {each.requirement for each in checks if each.status == "passed" and not each.search}
    main = [each.id for each in REQUIREMENTS.values() if each.guard == guard and each.main]
    if untried := [each for each in main if each not in proven]:
        return Guard(verdict="unproven", reason=f"not exercised: {', '.join(untried)}")
    return Guard(verdict="pass")
