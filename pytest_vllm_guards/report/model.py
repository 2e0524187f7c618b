"""The report, format 1. `schema.json` is made from these classes; docs/report.md explains them.

A stored report must open in every later release: give a new field a default, and remove none.
"""

from __future__ import annotations

from typing import Literal, get_args

import msgspec

from ..checks.scenario import Outcome as Outcome
from ..checks.scenario import Severity as Severity
from ..contract import Oracle

FORMAT = 1

Status = Literal["passed", "failed", "unsupported", "error", "not_run"]
Verdict = Literal["pass", "fail", "unproven", "not_offered"]
Reach = Literal["http", "http_with_flags", "library", "internal"]
REACHES: tuple[Reach, ...] = get_args(Reach)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
STATUSES: tuple[Status, ...] = get_args(Status)


def is_worse(outcome: Outcome | None, than: Outcome | None) -> bool:
    """A wrong answer harms one request, an error may harm more, and a crash or a hang all."""
    harm: dict[Outcome | None, int] = {"errored": 1, "crashed": 2, "hung": 2}
    return harm.get(outcome, 0) > harm.get(than, 0)


class CheckResult(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    guard: str
    requirement: str
    status: Status
    outcome: Outcome | None
    search: bool = False
    expectation: Literal["valid", "invalid", "either"] | None = msgspec.field(
        default=None, name="class"
    )
    reports: tuple[str, ...] = ()
    oracle: Oracle | None = None
    """Where it had the right answer from."""
    reason: str = ""
    absent_program: str = ""
    lacking: bool = False
    """It is `unsupported` because the engine cleanly refused its legal request."""
    misfit: bool = False
    """It is `unsupported` because the kit does not fit the engine. Its guard cannot pass."""
    never_had: bool = False
    """It is `unsupported` because the engine is without the feature."""
    sent: str = ""
    expected: str = ""
    got: str = ""
    output: str = ""
    fix: str = ""
    repeat: str = ""
    waiver: str = ""
    confirmed: bool | None = None
    history: tuple[str, ...] = ()
    reached: dict[str, int] = {}
    """Of a simulated check: how often each state of the engine was reached."""

    @property
    def served(self) -> bool:
        """Whether the engine served a fixed case that it is allowed to serve."""
        return self.outcome == "accepted" and not self.search and self.expectation != "invalid"

    @property
    def refused(self) -> bool:
        """Whether it refused such a case. A refusal that failed for its wording is none."""
        if self.status == "failed" and self.expected != "accepted":
            return False
        return self.outcome == "rejected" and not self.search and self.expectation != "invalid"


class Finding(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One fault of the engine. The first of its checks is the simplest that shows it."""

    id: str
    severity: Severity
    confirmed: bool
    summary: str
    checks: list[str]
    reach: Reach | None = None
    """Who can cause it. Reports of earlier releases do not say."""
    flags: list[str] = []
    """Those of the server that it needs."""
    serve: str = ""
    """The command that starts the server."""
    sent: str = ""
    where: str = ""
    fix: str = ""
    repeat: str = ""
    script: str = ""
    defence_in_depth: bool = False
    cause: list[str] = []
    """What its ID is made of."""
    example: CheckResult | None = None
    """What its first check saw of it, if that check's own record shows another fault."""


class Guard(msgspec.Struct, kw_only=True, omit_defaults=True):
    verdict: Verdict
    reason: str = ""
    oracles: list[Oracle] = []
    """Those of its checks that passed or failed, the weakest first."""


class RequirementText(msgspec.Struct, kw_only=True, omit_defaults=True):
    text: str
    fix: str
    source: str = ""


class Kit(msgspec.Struct, kw_only=True):
    version: str
    catalogue: str = ""


class Code(msgspec.Struct, kw_only=True):
    """The digest of the engine's files. It is empty where they cannot be seen."""

    sha256: str = ""
    of: list[str] = []
    files: int = 0
    python: str = ""


class Gate(msgspec.Struct, kw_only=True):
    baseline: str
    problems: dict[str, str]


class Parts(msgspec.Struct, kw_only=True):
    """What ran and what was replaced, for the checks of these requirements."""

    requirements: list[str]
    ran: dict[str, str]
    replaced: dict[str, str]


class TargetInfo(msgspec.Struct, kw_only=True):
    name: str
    version: str
    engine: str = ""
    dialect: str = ""
    plugins: str = ""
    device: str = ""
    code: Code = msgspec.field(default_factory=Code)
    parts: list[Parts] = []
    also_legal: dict[str, list[int | float]] = {}
    detached: bool = False
    notices: list[str] = []


class Run(msgspec.Struct, kw_only=True):
    command: str = ""
    seed: int = 0
    options: dict[str, str] = {}
    pythonpath: str = ""
    date: str = ""
    error: str = ""


class Report(msgspec.Struct, kw_only=True):
    format: Literal[1]
    profile: str
    complete: bool
    kit: Kit
    target: TargetInfo
    run: Run = msgspec.field(default_factory=Run)
    guards: dict[str, Guard]
    findings: list[Finding] = []
    gate: Gate | None = None
    requirements: dict[str, RequirementText] = {}
    checks: list[CheckResult]
    incidents: list[CheckResult] = []
    """Harm that is pinned on no check."""
    reached: dict[str, int] = {}
    """The sum of the checks'."""

    @property
    def records(self) -> list[CheckResult]:
        return [*self.incidents, *self.checks]

    @property
    def absent_programs(self) -> list[str]:
        """The engine's separate programs that checks are about, and that this build lacks."""
        return sorted({each.absent_program for each in self.checks} - {""})
