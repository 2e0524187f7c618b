"""A report as lines for a terminal."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from ..support.text import one_line, quoted
from .model import STATUSES, CheckResult, Finding, Report
from .view import View, details, labelled, remarks

_MOST_NAMES = 8


def failure(check: CheckResult, requirement: str) -> str:
    rows = labelled({"check": check.id, **details(check, "")})
    return "\n".join(
        [f"{check.requirement}  {requirement}", *rows, *quoted(check.output).splitlines()]
    )


def headline(finding: Finding) -> str:
    return one_line(f"{finding.severity}  {finding.summary}  {remarks(finding)}").rstrip()


def findings(
    report: Report, show: Callable[[Finding], dict[str, str]], room: int | None
) -> Iterator[str]:
    """A line for each, and the details of the worst that fit in `room` lines. With None, of all.

    `show` gives a finding's further rows.
    """
    unwaived = [each[:3] for each in View(report).findings if not each[3]]
    left = None if room is None else room - len(unwaived)
    for number, (finding, check, rows) in enumerate(unwaived):
        head = headline(finding)
        rows = {"check": check.id, **rows, "repeat": "", **show(finding)}
        if room is not None:
            rows.pop("reported", None)
        lines = [f"  {each}" for each in labelled({k: v for k, v in rows.items() if v})]
        if left is None:
            lines += [f"  {'checks':<10}{one_line(' '.join(finding.checks))}"]
            lines += quoted(check.output).splitlines()
        elif (left := left - len(lines)) < 0 and number:
            place = finding.where.rpartition(", ")[2]
            head, lines = "  ".join(filter(None, [head, place, f"[{finding.id}]"])), []
        yield from (one_line(head), *lines)
    if left is not None and left < 0 and unwaived[1:]:
        yield "With -v, and on the report's page, each finding is shown in full."


def shortfalls(report: Report, most: int | None = None) -> Iterator[str]:
    """Why checks proved nothing, each reason once. `most` bounds those that harm no verdict."""
    groups: dict[tuple[str, str], list[CheckResult]] = defaultdict(list)
    for check in report.checks:
        if check.status not in ("passed", "failed") and check.reason:
            groups[check.status, check.reason].append(check)
    passing = {name for name, guard in report.guards.items() if guard.verdict != "unproven"}
    minor = [
        (status, reason)
        for (status, reason), group in groups.items()
        if status == "unsupported" and all(it.guard in passing and not it.misfit for it in group)
    ]
    hidden = [] if most is None else sorted(minor, key=lambda key: -len(groups[key]))[most:]
    count = sum(len(groups.pop(key)) for key in hidden)
    for (status, reason), group in groups.items():
        names = ", ".join(dict.fromkeys(check.requirement for check in group))
        subject = group[0].id if len(group) == 1 else f"{len(group)} checks of {names}"
        first, _, rest = reason.partition("\n")
        yield f"{status}: {subject}: {one_line(first)}"
        yield from (quoted(line.removeprefix("| ")) for line in rest.splitlines())
    if count:
        yield f"unsupported: {count} more checks, for {len(hidden)} other reasons that -v shows"


def problems(report: Report, *, everything: bool = False) -> Iterator[str]:
    """What stands between the run and its baseline, with each piece of advice once."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, problem in report.gate.problems.items() if report.gate else ():
        groups[problem].append(name)
    for problem, names in groups.items():
        yield one_line(problem)
        shown = names if everything else names[:_MOST_NAMES]
        yield from (f"  {one_line(name)}" for name in shown)
        if shown != names:
            yield f"  and {len(names) - len(shown)} more, which -v shows"


def verdicts(report: Report) -> Iterator[str]:
    counts = Counter((check.guard, check.status) for check in report.records)
    width = max([10, *map(len, report.guards)]) + 2
    room = max([8, *(len(each.verdict) for each in report.guards.values())]) + 2
    yield (
        f"{'guard':<{width}}{'verdict':<{room}}"
        + "".join(f"{each}  " for each in STATUSES).rstrip()
    )
    for name, guard in report.guards.items():
        cells = "".join(f"{counts[name, each]:>{len(each)}}  " for each in STATUSES)
        yield one_line(f"{name:<{width}}{guard.verdict:<{room}}{cells}{guard.reason}").rstrip()
