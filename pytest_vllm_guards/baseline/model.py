"""The baseline, format 1. A stored one must open in every later release."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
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
    waive: list[Waiver] = []


def matches(pattern: str, check: str) -> bool:
    return check.startswith(pattern[:-1]) if pattern.endswith("*") else check == pattern


@dataclasses.dataclass
class Baseline:
    waivers: Sequence[Waiver] = ()
    text: str = ""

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
            return Baseline(msgspec.convert(content, _File).waive, text)
        except msgspec.ValidationError as error:
            hint = "; it is failed or unsupported, and a set-up error is never waived"
            raise GuardsError(
                f"not a baseline: {error}{hint * ('.status' in str(error))}"
            ) from None
