"""Groups failures into findings: one for each fault of the engine, worst first."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..checks.causes import faults, id_of
from ..contract.requirements import INCIDENTS, REQUIREMENTS
from ..report.model import REACHES, SEVERITIES, Finding
from .failures import Failure
from .titles import ODDITIES


def findings(failures: Sequence[Failure]) -> list[tuple[Finding, Failure]]:
    """Each with the failure that tells of it: the worst, and of those the simplest."""
    keys = faults(each.cause for each in failures)
    groups: dict[str, list[Failure]] = defaultdict(list)
    for failure in sorted(failures, key=_simplicity):
        groups[id_of(keys[failure.cause])].append(failure)
    found = [(_finding(keys[group[0].cause], group), group[0]) for group in groups.values()]
    for apart in ("where", "id"):  # No two may have one title.
        counts = Counter(finding.summary for finding, _ in found)
        for finding, _ in found:
            if counts[finding.summary] > 1 and getattr(finding, apart):
                finding.summary += f" ({getattr(finding, apart)})"
    return sorted(found, key=lambda each: _rank(each[0]))


def _rank(finding: Finding) -> tuple[object, ...]:
    severity, reach = SEVERITIES.index(finding.severity), REACHES.index(finding.reach or "internal")
    return severity, reach, finding.defence_in_depth, -len(finding.checks), finding.id


def _simplicity(failure: Failure) -> tuple[object, ...]:
    check = failure.check
    worth = SEVERITIES.index(failure.severity), not check.confirmed
    reach = [*REACHES, None].index(failure.reach)
    plainness = check.search, len(failure.steps), failure.scripted, len(failure.cause.suspects)
    return *worth, reach, *plainness, len(check.sent), len(check.id), check.id


def _finding(key: Sequence[str], group: list[Failure]) -> Finding:
    first, known = group[0], REQUIREMENTS | INCIDENTS
    check = first.check
    defence = all(known[each.check.requirement].defence_in_depth for each in group)
    summary, fix = _summary(key, group), check.fix
    if key[0] in ODDITIES:
        fix = f"Refuse {ODDITIES[key[0]]} with a client error where the body is parsed."
    if defence:
        summary = f"defence in depth: {summary}"
    if all(each.cpu_path for each in group):
        summary = f"on the CPU path only: {summary}"
        fix = f"The engine runs this code only on a CPU, so try the script on your device. {fix}"
    return Finding(
        id=id_of(key),
        severity=first.severity,
        confirmed=bool(check.confirmed),
        summary=summary,
        checks=list(dict.fromkeys(each.check.id for each in group)),
        reach=first.reach,
        flags=first.flags,
        serve=first.serve,
        sent=_as_one_line(first) if first.cause.is_simulated else check.sent,
        where=next(filter(None, (each.where for each in group)), ""),
        fix=fix.strip(),
        defence_in_depth=defence,
        cause=list(key),
        example=check if first.number else None,
    )


def _as_one_line(failure: Failure) -> str:
    start = [f"start with {' '.join(failure.flags)}"] if failure.flags else []
    rests = f" (this rests on the kit's copy of: {'; '.join(failure.copies)})"
    return "; ".join([*start, *failure.steps]) + (rests if failure.copies else "")


def _summary(key: Sequence[str], group: list[Failure]) -> str:
    subject, effect, path = group[0].title
    if key[0] in ODDITIES:
        alone = (each.cause.suspects for each in group if len(each.cause.suspects) == 1)
        fields = sorted({name for each in alone for name in each})
        more = f" and {len(fields) - 3} more fields" if fields[4:] else ""
        subject = f"{ODDITIES[key[0]]} in {', '.join(fields[:3] if more else fields)}{more}"
    if path and all(each.title.path == path for each in group):
        subject += f" on {path}"
    return f"{subject} {effect}"
