"""Writes a baseline anew, and keeps what people wrote in the entries that still hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import tomlkit
from tomlkit.items import AoT, Comment, Table

from ..contract.requirements import INCIDENTS, REQUIREMENTS
from ..report.model import CheckResult, Outcome
from .gate import is_absent, is_elsewhere, is_waivable
from .layout import Section, sections
from .model import FORMAT, Baseline, Waiver, grouped, matches

_HEAD = f"""\
# The shortfalls that this project accepts. Say why in each reason: writing the file again keeps it.
format = {FORMAT}
"""
_ABOVE = {
    "served": "# The checks whose request was served. None may be refused, or vanish.\n",
    "passed": "# The other checks that passed. None may vanish.\n",
}
_WIDTH = 100


def rewritten(old: Baseline, checks: Sequence[CheckResult], guards: Collection[str]) -> str:
    head, found = sections(old.text)
    # Entries that are written inline have no section.
    tables = found["waive"] or [Section("", _table(each)) for each in old.waivers]
    parts = [head or _HEAD, *_entries(old, tables, list(filter(is_waivable, checks)), guards)]

    unseen = {each.id for each in checks if is_absent(each)}
    served = {each.id for each in checks if each.served and each.status != "failed"}
    passed = {each.id for each in checks if each.status == "passed"} - served
    for name, now, before in (("served", served, old.served), ("passed", passed, old.passed)):
        now.update(each for each in before if each in unseen or is_elsewhere(each, guards))
        (section,) = found[name] or [Section(_ABOVE[name], tomlkit.table())]
        parts.append(_record(name, now, section))
    return "\n".join(f"{each.strip()}\n" for each in parts)


def _entries(
    old: Baseline, tables: Sequence[Section], checks: Sequence[CheckResult], guards: Collection[str]
) -> list[str]:
    seen = [each for each in checks if not is_absent(each)]
    short = {each.id: each for each in seen if each.status in ("failed", "unsupported")}
    by_pattern = defaultdict(list)
    for check in checks:
        by_pattern[old.pattern_for(check.id)].append(check)
    entries = []
    kept: set[str] = set()
    for waiver, (above, table) in zip(old.waivers, tables, strict=True):
        holding = []
        for pattern in waiver.checks:
            covered = by_pattern[pattern]
            way = (waiver.status, waiver.outcome)
            same = all(is_absent(each) or _way(each) == way for each in covered)
            if same and (covered or is_elsewhere(pattern, guards)):
                holding.append(pattern)
                kept.update(each.id for each in covered)
        if holding:
            _keep_only(table["checks"], set(holding))
            entries.append((min(holding), above + _text(table)))
    fresh = [each for name, each in short.items() if name not in kept]
    for waiver in _new_waivers(fresh, checks, old):
        entries.append((waiver.checks[0], _text(_table(waiver))))
    return [text for _, text in sorted(entries)]


def _way(check: CheckResult) -> tuple[Any, Outcome | None]:
    return check.status, check.outcome if check.status == "failed" else None


def _new_waivers(
    fresh: Sequence[CheckResult], checks: Sequence[CheckResult], old: Baseline
) -> Iterator[Waiver]:
    groups: dict[tuple[str, Any, Outcome | None, str], list[str]] = defaultdict(list)
    for check in fresh:
        pattern = old.pattern_for(check.id)
        known = (REQUIREMENTS | INCIDENTS).get(check.requirement)
        reason = f"Not yet explained. Unmet: {known.text if known else check.requirement}"
        reason = reason if pattern is None else old.patterns[pattern].reason
        groups[(check.requirement, *_way(check), reason)].append(check.id)
    for (requirement, status, outcome, reason), names in groups.items():
        # Failures are named one by one, so that none can hide behind another.
        every = f"{requirement}.*"
        is_whole = names == [each.id for each in checks if matches(every, each.id)]
        if status == "unsupported" and len(names) > 1 and is_whole:
            names = [every]
        yield Waiver(reason=reason, status=status, outcome=outcome, checks=sorted(names))


def _table(waiver: Waiver) -> Table:
    fields = {"reason": waiver.reason, "status": waiver.status, "outcome": waiver.outcome}
    checks = tomlkit.item(waiver.checks).multiline(len(waiver.checks) > 1)
    table: Table = tomlkit.item({**{k: v for k, v in fields.items() if v}, "checks": checks})
    return table


def _text(table: Table) -> str:
    return tomlkit.dumps({"waive": AoT([table], parsed=True)})


def _keep_only(listed: Any, patterns: Collection[str]) -> None:
    for index in reversed(range(len(listed))):
        if listed[index] not in patterns:
            del listed[index]


def _record(name: str, checks: Collection[str], old: Section) -> str:
    """A row for each group of IDs, so that a change to one field changes one row."""
    above, comments = {}, ""
    for key, item in old.table.value.body:
        if isinstance(item, Comment):
            comments += f"{item.as_string().strip()}\n"
        elif key is not None:
            above[key.key], comments = comments, ""
    rows = [
        f"{above.get(start, '')}{_row(start, lasts, old.table.get(start))}\n"
        for start, lasts in grouped(checks).items()
    ]
    return f"{old.above}[{name}]{_remark(old.table)}\n{''.join(rows)}{comments}"


def _row(start: str, lasts: Sequence[str], old: Any) -> str:
    key = tomlkit.string(start).as_string()
    remark = "" if old is None else _remark(old)
    if old is not None and "#" in old.as_string():  # There are comments between its items.
        _keep_only(old, lasts)
        old.extend([each for each in lasts if each not in old])
        return f"{key} = {old.as_string()}{remark}"
    words = [tomlkit.string(each).as_string() for each in lasts]
    if len(row := f"{key} = [{', '.join(words)}]") <= _WIDTH:
        return row + remark
    lines = [""]
    for word in words:
        if lines[-1] and len(f"   {lines[-1]} {word},") > _WIDTH:
            lines.append("")
        lines[-1] += f" {word},"
    return "\n".join([f"{key} = [", *(f"   {each}" for each in lines), f"]{remark}"])


def _remark(item: Any) -> str:
    """The comment at the end of its line."""
    return f"{item.trivia.comment_ws}{item.trivia.comment}" if item.trivia.comment else ""
