"""Writes a baseline anew, and keeps what people wrote in the entries that still hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import tomlkit
from tomlkit.items import AoT, Comment, Table

from ..contract.requirements import INCIDENTS, REQUIREMENTS
from ..report.model import CheckResult, Outcome
from .gate import is_elsewhere, is_waivable
from .model import FORMAT, Baseline, Waiver, matches

_HEAD = f"""\
# The shortfalls that this project accepts. Say why in each reason: writing the file again keeps it.
format = {FORMAT}
"""


def rewritten(old: Baseline, checks: Sequence[CheckResult], guards: Collection[str]) -> str:
    checks = list(filter(is_waivable, checks))
    short = {each.id: each for each in checks if each.status in ("failed", "unsupported")}
    head, tables = _parsed(old)
    by_pattern = defaultdict(list)
    for check in checks:
        by_pattern[old.pattern_for(check.id)].append(check)
    entries = []
    kept: set[str] = set()
    for waiver, (above, table) in zip(old.waivers, tables, strict=True):
        holding = []
        for pattern in waiver.checks:
            covered = by_pattern[pattern]
            same = all(_way(each) == (waiver.status, waiver.outcome) for each in covered)
            if same and (covered or is_elsewhere(pattern, guards)):
                holding.append(pattern)
                kept.update(each.id for each in covered)
        if holding:
            _keep_only(table, set(holding))
            entries.append((min(holding), above + _text(table)))
    fresh = [each for name, each in short.items() if name not in kept]
    for waiver in _new_waivers(fresh, checks, old):
        entries.append((waiver.checks[0], _text(_table(waiver))))
    return "\n".join(f"{each.strip()}\n" for each in (head, *(text for _, text in sorted(entries))))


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
        if (
            status == "unsupported"
            and names[1:]
            and names == [c.id for c in checks if matches(every, c.id)]
        ):
            names = [every]
        yield Waiver(reason=reason, status=status, outcome=outcome, checks=sorted(names))


def _table(waiver: Waiver) -> Table:
    fields = {"reason": waiver.reason, "status": waiver.status, "outcome": waiver.outcome}
    checks = tomlkit.item(waiver.checks).multiline(len(waiver.checks) > 1)
    table: Table = tomlkit.item({**{k: v for k, v in fields.items() if v}, "checks": checks})
    return table


def _text(table: Table) -> str:
    return tomlkit.dumps({"waive": AoT([table], parsed=True)})


def _parsed(old: Baseline) -> tuple[str, list[tuple[str, Table]]]:
    """The text before the entries, and each entry with the comments above it."""
    document = tomlkit.parse(old.text)
    entries = document.get("waive")
    if entries is None:
        return old.text or _HEAD, []
    if not isinstance(entries, AoT):  # They are written inline.
        return _HEAD, [("", _table(each)) for each in old.waivers]
    document.body.pop()
    # To tomlkit, the comments above an entry are the end of what comes before it.
    before = [document, *(each.value for each in entries.body[:-1])]
    above = [_take_last_comments(each.body) for each in before]
    return document.as_string(), list(zip(above, entries.body, strict=True))


def _take_last_comments(body: list[Any]) -> str:
    lines = []
    while isinstance(body[-1][1], Comment):
        lines.append(body.pop()[1].as_string())
    return "".join(reversed(lines))


def _keep_only(table: Any, patterns: Collection[str]) -> None:
    listed = table["checks"]
    for index in reversed(range(len(listed))):
        if listed[index] not in patterns:
            del listed[index]
