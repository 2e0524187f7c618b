"""The baseline, format 1. A stored one must open in every later release."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError

from ..errors import GuardsError, explaining
from ..report.model import Outcome
from ..support.reading import check_format, naming, read

FORMAT = 1
MAX_BYTES = 2**20


class Waiver(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    reason: str
    status: Literal["failed", "unsupported"]
    outcome: Outcome | None = None
    checks: list[str]
    """IDs. One that ends in * stands for all that begin so."""


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    require_programs: list[str] = []
    waive: list[Waiver] = []
    served: dict[str, list[str]] | None = None
    passed: dict[str, list[str]] | None = None


def grouped(checks: Iterable[str]) -> dict[str, list[str]]:
    """IDs as the record holds them: the last parts of those that begin alike, sorted."""
    groups: dict[str, list[str]] = {}
    for check in sorted(checks):
        start, _, last = check.rpartition(".")
        start, last = (start, last) if start and last else (check, "")
        groups.setdefault(start, []).append(last)
    return dict(sorted(groups.items()))


def _ungrouped(groups: Mapping[str, Sequence[str]] | None) -> set[str]:
    rows = (groups or {}).items()
    return {f"{start}.{last}" if last else start for start, lasts in rows for last in lasts}


def matches(pattern: str, check: str) -> bool:
    return check.startswith(pattern[:-1]) if pattern.endswith("*") else check == pattern


class Baseline:
    def __init__(self, file: _File | None = None, text: str = "") -> None:
        file = file or _File(FORMAT)
        self.waivers, self.required_programs, self.text = file.waive, file.require_programs, text
        self.served = _ungrouped(file.served)  # The checks that were served, and did not fail.
        self.passed = _ungrouped(file.passed)  # The other checks that passed.
        self.has_record = file.served is not None or file.passed is not None
        self.patterns: dict[str, Waiver] = {}
        for number, waiver in enumerate(self.waivers, 1):
            if not waiver.reason.strip():
                raise GuardsError(f"entry {number} has no reason")
            if not waiver.checks:
                raise GuardsError(f"entry {number} names no check")
            if (waiver.status == "failed") != (waiver.outcome is not None):
                raise GuardsError(f"entry {number} needs an outcome if, and only if, it is failed")
            for pattern in waiver.checks:
                if pattern in self.patterns:
                    raise GuardsError(f"{pattern} is listed twice")
                self.patterns[pattern] = waiver

    def pattern_for(self, check: str) -> str | None:
        """The check's own ID, or else the longest pattern that covers it."""
        wanted = (check, *(f"{check[:end]}*" for end in range(len(check), -1, -1)))
        return next((each for each in wanted if each in self.patterns), None)


def read_baseline(path: Path) -> Baseline:
    with naming(path):
        text = read(path, MAX_BYTES).decode().replace("\r\n", "\n")
        with explaining("not valid TOML, or cut short", TOMLKitError, RecursionError):
            content = tomlkit.parse(text).unwrap()
        check_format(content, FORMAT, "baseline")
        try:
            return Baseline(msgspec.convert(content, _File), text)
        except msgspec.ValidationError as error:
            cause = str(error)
            if ".status" in cause:
                cause += "; it is failed or unsupported, and a set-up error is never waived"
            raise GuardsError(f"not a baseline: {cause}") from None
