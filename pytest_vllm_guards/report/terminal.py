"""A report as lines for a terminal."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ..support.text import one_line, quoted, shortened
from .model import STATUSES, CheckResult, Report, RequirementText
from .view import details

_IN_FULL, _IN_BRIEF = 2, 8  # Failures of one requirement.


def failure(check: CheckResult, requirement: RequirementText) -> str:
    return "\n".join([f"{check.requirement}  {requirement.text}", *_details(check, requirement)])


def failures(report: Report, checks: Iterable[CheckResult], *, everything: bool) -> Iterator[str]:
    groups: dict[str, list[CheckResult]] = defaultdict(list)
    for check in checks:
        groups[check.requirement].append(check)
    for name, requirement in report.requirements.items():
        if not (group := groups.get(name)):
            continue
        # One of each outcome says more than two alike.
        firsts = {check.outcome: check for check in reversed(group)}.values()
        shown = group if everything else [each for each in group if each in firsts][:_IN_FULL]
        yield f"{name}  {requirement.text}"
        for check in shown:
            yield from _details(check, requirement)
            yield ""
        if others := [check for check in group if check not in shown]:
            yield f"{len(others)} more of {name} failed (-v shows them in full):"
            for check in others[:_IN_BRIEF]:
                yield f"  {check.id}  {shortened(one_line(check.got), 110)}"
            yield from ["  ..."] if others[_IN_BRIEF:] else []
            yield ""


def shortfalls(report: Report) -> Iterator[str]:
    """Why checks proved nothing, with each reason once."""
    groups: dict[tuple[str, str], list[CheckResult]] = defaultdict(list)
    for check in report.checks:
        if check.status not in ("passed", "failed") and check.reason:
            groups[check.status, check.reason].append(check)
    for (status, reason), group in groups.items():
        names = ", ".join(dict.fromkeys(check.requirement for check in group))
        subject = group[0].id if len(group) == 1 else f"{len(group)} checks of {names}"
        first, _, rest = reason.partition("\n")
        yield f"{status}: {subject}: {one_line(first)}"
        yield from (quoted(line.removeprefix("| ")) for line in rest.splitlines())


def problems(report: Report) -> Iterator[str]:
    """What stands between the run and its baseline, with each piece of advice once."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, problem in report.gate.problems.items() if report.gate else ():
        groups[problem].append(name)
    for problem, names in groups.items():
        yield one_line(problem)
        yield from (f"  {one_line(name)}" for name in names)


def verdicts(report: Report) -> Iterator[str]:
    counts = Counter((check.guard, check.status) for check in report.records)
    yield f"{'guard':<12}{'verdict':<10}" + "".join(f"{each}  " for each in STATUSES).rstrip()
    for name, guard in report.guards.items():
        cells = "".join(f"{counts[name, each]:>{len(each)}}  " for each in STATUSES)
        yield one_line(f"{name:<12}{guard.verdict:<10}{cells}{guard.reason}").rstrip()


def _details(check: CheckResult, requirement: RequirementText) -> Iterator[str]:
    rows = {"check": check.id, **details(check, requirement)}
    for label, value in rows.items():
        for number, line in enumerate(check.history if label == "history" else [value]):
            yield f"{label * (not number):<10}{one_line(line)}"
    yield from quoted(check.output).splitlines()
