"""What changed between two reports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..support.text import one_line, shortened
from .model import CheckResult, Finding, Report, is_worse
from .view import View

_HEADINGS = ("broke", "fixed", "no longer checked", "newly checked", "changed")


def difference(old: Report, new: Report) -> Iterator[str]:
    for label, view in (("old", View(old)), ("new", View(new))):
        yield one_line(f"{label}: {view.label}{'' if view.report.complete else ' (incomplete)'}")
    if old.kit.catalogue != new.kit.catalogue:
        yield "The two runs had different catalogues of checks."
    digests = {each.target.code.sha256 for each in (old, new)}
    same = "the same" if len(digests) == 1 else "different"
    yield f"The engine's code is {'not known' if '' in digests else same}."
    for label, report in (("old", old), ("new", new)):
        for program in report.absent_programs:
            yield one_line(f"The program {program} was absent from the {label} build.")
    verdicts = {
        guard: [
            each.guards[guard].verdict if guard in each.guards else "not run" for each in (old, new)
        ]
        for guard in {**old.guards, **new.guards}
    }
    moved = [f"guard {name}: {a} -> {b}" for name, (a, b) in verdicts.items() if a != b]
    yield from map(one_line, moved)

    before, after = ({each.id: each for each in report.records} for report in (old, new))
    yield from _findings(old, new, before, after)
    groups = defaultdict(list)
    for name in {**before, **after}:
        a, b = before.get(name), after.get(name)
        was, now = _states(a, b)
        if was != now:
            got = f": {shortened(b.got, 160)}" if b and b.got else ""
            heading = "broke" if _is_lost(a, b, new) else _heading(a, b)
            groups[heading].append(f"  {one_line(name)}  {was} -> {now}{one_line(got)}")
    for heading in filter(groups.__contains__, _HEADINGS):
        yield from ("", f"{heading} ({len(groups[heading])}):", *groups[heading])
    if not groups and not moved:
        yield "No check changed."


def _findings(
    old: Report, new: Report, before: dict[str, CheckResult], after: dict[str, CheckResult]
) -> Iterator[str]:
    """By their checks: an ID holds a line number, which moves from one release to the next."""

    def statuses(finding: Finding, checks: dict[str, CheckResult]) -> set[str]:
        return {checks[each].status if each in checks else "absent" for each in finding.checks}

    gone = [each for each in old.findings if "failed" not in statuses(each, after)]
    groups = {
        "new findings": [each for each in new.findings if "failed" not in statuses(each, before)],
        "mended findings": [each for each in gone if "passed" in statuses(each, after)],
        "findings no longer seen": [each for each in gone if "passed" not in statuses(each, after)],
    }
    for heading, findings in groups.items():
        yield from ["", f"{heading} ({len(findings)}):"] * bool(findings)
        for each in findings:
            yield one_line(f"  {each.severity}  {each.summary}  [{each.id}]")
    if remaining := len(new.findings) - len(groups["new findings"]):
        yield from ("", f"findings in both runs: {remaining}")


def _states(old: CheckResult | None, new: CheckResult | None) -> tuple[str, str]:
    """With what became of the request, where one run served it and the other refused it."""
    if (
        old
        and new
        and "failed" not in (old.status, new.status)
        and ((old.served and new.refused) or (old.refused and new.served))
    ):
        return f"{old.status} ({old.outcome})", f"{new.status} ({new.outcome})"
    return _state(old), _state(new)


def _state(check: CheckResult | None) -> str:
    if check is None:
        return "absent"
    return f"failed ({check.outcome})" if check.status == "failed" else check.status


def _is_lost(old: CheckResult | None, new: CheckResult | None, report: Report) -> bool:
    """Whether the engine no longer offers something that worked."""
    if old is None:
        return False
    if new is None:  # A run whose engine did not start has no checks at all.
        worked = old.status == "passed" or (old.status == "unsupported" and old.served)
        return worked and old.guard in report.guards and bool(report.checks)
    if old.served and new.refused:  # Refusing is one way to fix a wrong reply.
        return old.status != "failed" or new.status == "failed"
    return (old.status, new.status) == ("passed", "unsupported") and not new.absent_program


def _heading(old: CheckResult | None, new: CheckResult | None) -> str:
    was, now = (each.status if each else None for each in (old, new))
    if old and new and was == now == "failed":
        return "broke" if is_worse(new.outcome, old.outcome) else "changed"
    if now == "failed":
        return "broke"
    if was == now:
        return "changed"
    if now == "passed":
        return "fixed" if was == "failed" else "newly checked"
    return "no longer checked" if was in ("passed", "failed") else "changed"
