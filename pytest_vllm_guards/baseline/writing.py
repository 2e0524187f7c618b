"""Writes a baseline anew, and keeps what people wrote in the entries that still hold."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import tomlkit

from ..contract.requirements import REQUIREMENTS
from ..report.model import CheckResult, Outcome
from .gate import is_elsewhere
from .model import FORMAT, Baseline, Waiver, matches

_HEAD = f"""\
# The shortfalls that this project accepts. Say why in each reason: writing the file again keeps it.
format = {FORMAT}
"""
_ENTRY = "[[waive]]\n"


def rewritten(old: Baseline, checks: Sequence[CheckResult], guards: Collection[str]) -> str:
    short = {each.id: each for each in checks if each.status in ("failed", "unsupported")}
    head, chunks = _split(old)
    by_pattern = defaultdict(list)
    for check in checks:
        by_pattern[old.pattern_for(check.id)].append(check)
    entries = []
    kept: set[str] = set()
    for waiver, chunk in zip(old.waivers, chunks, strict=True):
        holding = []
        for pattern in waiver.checks:
            covered = by_pattern[pattern]
            same = all(_way(each) == (waiver.status, waiver.outcome) for each in covered)
            if same and (covered or is_elsewhere(pattern, guards)):
                holding.append(pattern)
                kept.update(each.id for each in covered)
        if holding:
            entries.append((min(holding), _with_checks(chunk, waiver, holding)))
    fresh = [each for name, each in short.items() if name not in kept]
    for waiver in _new_waivers(fresh, checks, old):
        entries.append((waiver.checks[0], _written(waiver)))
    return "\n".join(f"{each.strip()}\n" for each in (head, *(text for _, text in sorted(entries))))


def _way(check: CheckResult) -> tuple[Any, Outcome | None]:
    return check.status, check.outcome if check.status == "failed" else None


def _new_waivers(
    fresh: Sequence[CheckResult], checks: Sequence[CheckResult], old: Baseline
) -> Iterator[Waiver]:
    groups: dict[tuple[str, Any, Outcome | None, str], list[str]] = defaultdict(list)
    for check in fresh:
        pattern = old.pattern_for(check.id)
        reason = f"Not yet explained. Unmet: {REQUIREMENTS[check.requirement].text}"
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


def _written(waiver: Waiver) -> str:
    fields = {"reason": waiver.reason, "status": waiver.status, "outcome": waiver.outcome}
    checks = tomlkit.item(waiver.checks).multiline(len(waiver.checks) > 1)
    return _ENTRY + tomlkit.dumps({**{k: v for k, v in fields.items() if v}, "checks": checks})


def _split(old: Baseline) -> tuple[str, list[str]]:
    """The text before the entries, and each entry's own, with the comments above it."""
    if not old.text:
        return _HEAD, []
    head, *chunks = re.split(r"(?m)^(?=\[\[waive\]\])", old.text)
    try:
        whole = all(len(tomlkit.parse(each).unwrap()["waive"]) == 1 for each in chunks)
    except ValueError:
        whole = False
    if not whole or len(chunks) != len(old.waivers) or "waive" in tomlkit.parse(head):
        return _HEAD, list(map(_written, old.waivers))  # It is laid out in some other way.
    texts = [head, *chunks]
    for number in range(len(chunks)):
        lines = texts[number].splitlines(keepends=True)
        above = list(itertools.takewhile(_is_comment, reversed(lines)))[::-1]
        texts[number] = "".join(lines[: len(lines) - len(above)])
        texts[number + 1] = "".join(above) + texts[number + 1]
    return texts[0], texts[1:]


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not line.rstrip().endswith(('"""', "'''"))


def _with_checks(chunk: str, waiver: Waiver, holding: list[str]) -> str:
    if holding == waiver.checks:
        return chunk
    document: Any = tomlkit.parse(chunk)
    listed = document["waive"][0]["checks"]
    for index in reversed(range(len(listed))):
        if listed[index] not in holding:
            del listed[index]
    return tomlkit.dumps(document)
