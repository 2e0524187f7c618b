"""The baseline, format 1. A stored one must open in every later release."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError

from ..errors import GuardsError
from ..report.model import Outcome
from ..support.reading import check_format, decoded, naming, read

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


@dataclasses.dataclass
class Baseline:
    waivers: Sequence[Waiver] = ()
    text: str = ""
    served: Collection[str] = ()
    """The checks whose case was served, and that did not fail."""
    passed: Collection[str] = ()
    """The other checks that passed."""
    has_record: bool = False
    """False for a file that lists only shortfalls."""
    required_programs: Collection[str] = ()

    def __post_init__(self) -> None:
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
        text = decoded(read(path, MAX_BYTES), "TOML").replace("\r\n", "\n")
        try:
            content = tomlkit.parse(text).unwrap()
        except (TOMLKitError, RecursionError) as error:
            raise GuardsError(f"not valid TOML, or cut short: {error}") from None
        check_format(content, FORMAT, "baseline")
        try:
            file = msgspec.convert(content, _File)
        except msgspec.ValidationError as error:
            cause = str(error)
            if ".status" in cause:
                cause += "; it is failed or unsupported, and a set-up error is never waived"
            raise GuardsError(f"not a baseline: {cause}") from None
        return Baseline(
            file.waive,
            text,
            served=_ungrouped(file.served),
            passed=_ungrouped(file.passed),
            has_record=file.served is not None or file.passed is not None,
            required_programs=file.require_programs,
        )
