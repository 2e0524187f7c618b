"""What changed between two reports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..support.text import one_line, shortened
from .model import CheckResult, Report, is_worse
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
    verdicts = {
        guard: [
            each.guards[guard].verdict if guard in each.guards else "not run" for each in (old, new)
        ]
        for guard in {**old.guards, **new.guards}
    }
    moved = [f"guard {name}: {a} -> {b}" for name, (a, b) in verdicts.items() if a != b]
    yield from map(one_line, moved)

    before, after = ({each.id: each for each in report.records} for report in (old, new))
    groups = defaultdict(list)
    for name in {**before, **after}:
        a, b = before.get(name), after.get(name)
        if _state(a) != _state(b):
            got = f": {shortened(b.got, 160)}" if b and b.got else ""
            groups[_heading(a, b)].append(
                f"  {one_line(name)}  {_state(a)} -> {_state(b)}{one_line(got)}"
            )
    for heading in filter(groups.__contains__, _HEADINGS):
        yield from ("", f"{heading} ({len(groups[heading])}):", *groups[heading])
    if not groups and not moved:
        yield "No check changed."


def _state(check: CheckResult | None) -> str:
    if check is None:
        return "absent"
    return f"failed ({check.outcome})" if check.status == "failed" else check.status


def _heading(old: CheckResult | None, new: CheckResult | None) -> str:
    was, now = (each.status if each else None for each in (old, new))
    if old and new and was == now == "failed":
        return "broke" if is_worse(new.outcome, old.outcome) else "changed"
    if now == "failed":
        return "broke"
    if now == "passed":
        return "fixed" if was == "failed" else "newly checked"
    return "no longer checked" if was in ("passed", "failed") else "changed"
