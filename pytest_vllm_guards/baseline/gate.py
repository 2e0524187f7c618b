"""Holds results against a baseline. Any change for the worse is a problem, as is a stale entry."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ..contract.requirements import INCIDENTS, OPTIONAL, REQUIREMENTS
from ..report.model import CheckResult, is_worse
from .model import Baseline, Waiver, matches

_REWRITE = "or accept it with --vllm-guards-write-baseline"
_REMOVE = "remove it, or run with --vllm-guards-write-baseline"


def review(check: CheckResult, baseline: Baseline) -> tuple[str, str]:
    """The reason for which the check is waived, and the problem with it. At most one is given."""
    if not is_waivable(check):
        return "", "unconfirmed: the engine was harmed, and that did not repeat. Find out why"
    pattern = baseline.pattern_for(check.id)
    waiver = None if pattern is None else baseline.patterns[pattern]
    if is_absent(check):
        if check.absent_program in baseline.required_programs:
            return "", f"{check.absent_program} is absent, and require_programs lists it: build it"
    elif waiver is None and _was_never_offered(check, baseline):
        return "", ""
    elif problem := _refusal(check, waiver, baseline) or _problem(check, waiver):
        return "", problem
    return waiver.reason if waiver and waiver.status == check.status else "", ""


def is_waivable(check: CheckResult) -> bool:
    return check.requirement not in INCIDENTS or bool(check.confirmed)


def is_absent(check: CheckResult) -> bool:
    """Whether its program is not in this build. The run then says nothing about its entries."""
    return check.status == "unsupported" and bool(check.absent_program)


def _was_never_offered(check: CheckResult, baseline: Baseline) -> bool:
    before = check.id in baseline.served or check.id in baseline.passed
    return check.lacking and check.guard in OPTIONAL and not before


def _refusal(check: CheckResult, waiver: Waiver | None, baseline: Baseline) -> str:
    if check.status != "failed":
        served = check.id in baseline.served
    else:  # With no entry it is a new failure, which says more.
        served = baseline.has_record and waiver is not None and waiver.outcome == "accepted"
    if served and check.refused:
        return f"its request was served, and is now refused: serve it again, {_REWRITE}"
    return ""


def _problem(check: CheckResult, waiver: Waiver | None) -> str:
    if waiver is not None and waiver.status == check.status:
        # Which of a search's findings is shown depends on how far there was time to shrink it.
        if waiver.outcome and not check.search and is_worse(check.outcome, waiver.outcome):
            how = f"{check.outcome} and not {waiver.outcome}"
            return f"it fails in a worse way, {how}: fix it, {_REWRITE}"
    elif check.status == "failed":
        return f"a new failure: fix it, {_REWRITE}"
    elif check.status == "unsupported":
        return f"it has become unsupported: restore what it needs, {_REWRITE}"
    elif check.status == "passed" and waiver is not None:
        return f"it passes now, so its entry is stale: {_REMOVE}"
    return ""


def missing(
    checks: Sequence[CheckResult], baseline: Baseline, guards: Collection[str]
) -> Iterator[tuple[str, str]]:
    """What the baseline names and this run of its guards lacks, each with its problem."""
    names = {each.id for each in checks}
    for name in sorted((baseline.served | baseline.passed) - names):
        if not is_elsewhere(name, guards):
            yield name, f"this check is gone: restore its field, route or backend, {_REWRITE}"
    used = set(map(baseline.pattern_for, names))
    for pattern in baseline.patterns:
        if pattern not in used and not is_elsewhere(pattern, guards):
            yield pattern, f"this entry matches no check: {_REMOVE}"


def is_elsewhere(pattern: str, guards: Collection[str]) -> bool:
    """Whether it is about a guard that this run leaves out."""
    name = pattern.partition(".")[0]
    named = (each for each in REQUIREMENTS.values() if matches(name, each.id))
    about = {each.guard for each in named}
    return bool(about) and about.isdisjoint(guards)
