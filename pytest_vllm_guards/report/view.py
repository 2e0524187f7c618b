"""What the HTML page and the Markdown summary both show of a report."""

from __future__ import annotations

import dataclasses
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..contract.requirements import PROFILES
from .model import STATUSES, CheckResult, Report, RequirementText
from .verdicts import verdict

_LATE_FIX = (
    "Look for what the requests of the history leave behind: a slot, a task or shared state."
)


@dataclasses.dataclass(frozen=True)
class Section:
    """One requirement."""

    id: str
    about: RequirementText
    checks: Sequence[CheckResult]

    def having(self, status: str) -> list[CheckResult]:
        return [each for each in self.checks if each.status == status]

    @property
    def verdict(self) -> str:
        return verdict(self.checks).verdict

    @property
    def shortfalls(self) -> dict[tuple[str, str], list[str]]:
        """The IDs of the checks that proved nothing, by status and reason."""
        groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        for check in self.checks:
            if check.status not in ("passed", "failed"):
                groups[check.status, check.reason].append(check.id)
        return groups


class View:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.title = f"{report.target.engine or report.target.name} {report.target.version}".strip()
        self.label = " ".join([self.title, *map("=".join, report.run.options.items())])
        self._counts = Counter((each.guard, each.status) for each in report.records)
        groups = defaultdict(list)
        for check in report.records:
            groups[check.requirement].append(check)
        unknown = RequirementText(text="", fix="")
        self.sections = [
            Section(name, report.requirements.get(name, unknown), groups[name])
            for name in dict.fromkeys([*report.requirements, *groups])
            if name in groups
        ]

    def counts(self, guard: str) -> list[int]:
        return [self._counts[guard, each] for each in STATUSES]

    @property
    def notices(self) -> Iterator[str]:
        """What a reader must know before trusting the verdicts."""
        report = self.report
        if not report.complete:
            yield "This run is incomplete, so it proves no profile."
        if left := [each for each in PROFILES.get(report.profile, ()) if each not in report.guards]:
            yield f"This run leaves out part of the profile: {', '.join(left)}."
        if report.target.detached:
            yield "The kit could not see the engine's processes: a worker may have died unnoticed."
        for name, values in report.target.also_legal.items():
            yield f"The target declares these values of {name} legal: {values}."
        if waived := sum(bool(each.waiver) for each in report.records):
            yield f"A baseline waives {waived} of the checks. A waiver changes no verdict."

    @property
    def facts(self) -> dict[str, str]:
        kit, target, run = self.report.kit, self.report.target, self.report.run
        code = target.code
        prefix = f"PYTHONPATH={shlex.quote(run.pythonpath)} " if run.pythonpath else ""
        facts = {
            "Error": run.error,
            "Target": target.name,
            "Plugins": target.plugins,
            "Code": code.sha256
            and f"sha256:{code.sha256} ({code.files} files of {', '.join(code.of)})",
            "Device": target.device,
            "Python": code.python,
            "Kit": f"{kit.version}, catalogue {kit.catalogue[:16] or 'unknown'}",
            "Seed": str(run.seed),
            "Date": run.date,
            "Repeat": prefix + run.command,
        }
        return {name: value for name, value in facts.items() if value}


def guards_of(views: Iterable[View]) -> list[str]:
    return list(dict.fromkeys(guard for view in views for guard in view.report.guards))


def details(check: CheckResult, requirement: RequirementText) -> dict[str, str]:
    rows = {
        "sent": check.sent,
        "expected": check.expected,
        "got": check.got,
        "history": "; ".join(check.history),
        "blame": "unconfirmed: it was not seen to repeat on a fresh engine"
        * (check.confirmed is False),
        "fix": _LATE_FIX if check.history and check.confirmed else requirement.fix,
        "reported": " ".join(check.reports),
        "waived": check.waiver,
        "repeat": check.repeat,
    }
    return {label: value for label, value in rows.items() if value}
