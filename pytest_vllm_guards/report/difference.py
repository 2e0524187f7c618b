"""What a fork changed, from its report and its base's, on one screen."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..support.text import one_line
from .changes import changes
from .fates import Fate, Kind, fates
from .model import Report
from .pages import template
from .pairing import Side
from .view import View

LINES, COLUMNS = 40, 120
_LEAST_ROWS = 2
_LEAST_DETAIL = 16
_MORE = "With --all, nothing is left out or cut short."
_FINDINGS: dict[Kind, str] = {
    "new": "new in the fork",
    "mended": "mended by the fork",
    "no longer checked": "findings no longer checked",
    "not checked in the base": "findings not checked in the base",
}
_CHECKS = ("broke", "fixed", "no longer checked", "newly checked", "changed")


class Row(NamedTuple):
    """Only the detail gives way on a full line."""

    lead: str
    detail: str
    id: str = ""


@dataclasses.dataclass
class Section:
    name: str
    rows: list[Row]
    shown: int = 0

    @property
    def heading(self) -> str:
        part = f", {self.shown} shown" if self.shown < len(self.rows) else ""
        return f"{self.name} ({len(self.rows):,}{part})"


class Difference:
    def __init__(self, base: Report, fork: Report, *, everything: bool = False) -> None:
        self._everything = everything
        sides = Side(base, fork), Side(fork, base)
        found = fates(*sides)
        names = _FINDINGS | {"inherited": "inherited"} if everything else _FINDINGS
        sections = [
            Section(name, [_row(each) for each in found if each.kind == kind])
            for kind, name in names.items()
        ]
        sections += _check_sections(*sides, found)
        self.sections = [each for each in sections if each.rows]
        self.facts = [*_facts(*sides), *_verdicts(base, fork), _tally(found)]
        if all(each.kind == "inherited" for each in found) and not any(changes(*sides)):
            self.facts.append("No check changed.")
        room = LINES - len(self.facts) - 2 * len(self.sections) - 2
        _share(sum(len(each.rows) for each in sections) if everything else room, self.sections)
        self.more = _MORE if any(it.shown < len(it.rows) for it in self.sections) else ""

    def lines(self) -> Iterator[str]:
        yield from (self._cut(each, COLUMNS) for each in self.facts)
        for section in self.sections:
            yield from ("", f"{section.heading}:")
            yield from map(self._line, section.rows[: section.shown])
        if self.more:
            yield from ("", self.more)

    def markdown(self) -> str:
        page = template(Path(__file__).with_name("difference.md"))
        return page.render(difference=self, cut=lambda text: self._cut(text, 2 * COLUMNS))

    def _line(self, row: Row) -> str:
        tail = f"[{row.id}]" if row.id else ""
        room = max(COLUMNS - len(f"  {row.lead}    {tail}"), _LEAST_DETAIL)
        cells = filter(None, [row.lead, self._cut(row.detail, room), tail])
        return self._cut("  " + "  ".join(cells), COLUMNS)

    def _cut(self, text: str, width: int) -> str:
        text = one_line(text)
        return text if self._everything or len(text) <= width else f"{text[: width - 3]}..."


def _share(room: int, sections: Sequence[Section]) -> None:
    """A few rows for each section, and the rest for those that come first."""
    for most in (1, _LEAST_ROWS, room):
        for section in sections:
            more = max(0, min(room, min(most, len(section.rows)) - section.shown))
            section.shown += more
            room -= more


def _row(fate: Fate) -> Row:
    finding = fate.finding
    lead = f"{finding.severity} ({fate.note})" if fate.note else finding.severity
    detail = f"{finding.summary}: {finding.where}" if finding.where else finding.summary
    return Row(lead, detail, finding.id)


def _check_sections(base: Side, fork: Side, found: Sequence[Fate]) -> list[Section]:
    """The changes that no finding's row tells of already."""
    told = {name for each in found if each.kind != "inherited" for name in each.finding.checks}
    sections = {name: Section(name, []) for name in _CHECKS}
    for heading, check, was, now in changes(base, fork):
        if check.id not in told:
            said = check.got.removeprefix(f"{check.outcome}: ")
            got = f": {said}" if said and now != "absent" else ""
            sections[heading].rows.append(Row(check.id, f"{was} -> {now}{got}"))
    return list(sections.values())


def _facts(before: Side, after: Side) -> Iterator[str]:
    """What a reader must know before trusting the comparison."""
    base, fork = before.report, after.report
    both = {"base": base, "fork": fork}
    for name, report in both.items():
        yield f"{name}{'' if report.complete else ' (incomplete)'}: {View(report).label}"
    shared = len(base.guards.keys() & fork.guards.keys())
    in_common = f"Guards in common: {shared}."
    if base.profile != fork.profile:
        profiles = f"{base.profile} in the base, {fork.profile} in the fork"
        yield f"The profiles differ: {profiles}. {in_common}"
    elif base.guards.keys() != fork.guards.keys():
        yield f"The two runs had different guards. {in_common}"
    if base.kit.catalogue != fork.kit.catalogue:
        versions = f"{base.kit.version} for the base, {fork.kit.version} for the fork"
        yield f"The two runs had different catalogues of checks: kit {versions}."
    if before.predates_findings or after.predates_findings:
        yield "An older kit's report has no findings, so its failures are grouped by requirement."
    digests = {each.target.code.sha256 for each in (base, fork)}
    same = "the same" if len(digests) == 1 else "different"
    yield f"The engine's code is {'not known' if '' in digests else same}."
    for name, report in both.items():
        if programs := report.absent_programs:
            yield f"Absent from the {name}'s build: {', '.join(programs)}."


def _verdicts(base: Report, fork: Report) -> Iterator[str]:
    moved: dict[str, list[str]] = {}
    for name, guard in base.guards.items():
        if name in fork.guards and guard.verdict != (now := fork.guards[name].verdict):
            moved.setdefault(f"{guard.verdict} -> {now}", []).append(name)
    if moved:
        yield "Guards: " + "; ".join(f"{', '.join(names)} {how}" for how, names in moved.items())


def _tally(found: Sequence[Fate]) -> str:
    counts = Counter(each.kind for each in found)
    unknown = counts["not checked in the base"]
    return (
        f"Findings: {counts['inherited']} inherited, {counts['new']} new in the fork, "
        f"{counts['mended']} mended by the fork, {counts['no longer checked']} no longer checked"
        + (f", {unknown} not checked in the base." if unknown else ".")
    )
