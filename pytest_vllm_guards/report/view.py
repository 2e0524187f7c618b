"""What the HTML page and the Markdown summary both show of a report."""

from __future__ import annotations

import dataclasses
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..contract.requirements import PROFILES
from ..support.text import one_line
from .model import STATUSES, CheckResult, Finding, Report, RequirementText
from .verdicts import verdict
from .weakening import weaknesses

_REACHES = {
    "http": "any HTTP client",
    "http_with_flags": "any HTTP client, with {flags}",
    "library": "a caller in the engine's process",
    "internal": "only the kit's own calls",
}
_ORACLES = {
    "types": "the API's types",
    "reply": "the reply itself",
    "request": "another request",
    "script": "a script",
}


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
        # A report may name a guard only in its checks. They must not go unseen.
        unlisted = {each.guard: None for each in report.records if each.guard not in report.guards}
        self.guards = report.guards | {
            name: verdict([each for each in report.records if each.guard == name])
            for name in unlisted
        }
        groups = defaultdict(list)
        for check in report.records:
            groups[check.requirement].append(check)
        unknown = RequirementText(text="", fix="")
        self.sections = [
            Section(name, report.requirements.get(name, unknown), groups[name])
            for name in dict.fromkeys([*report.requirements, *groups])
            if name in groups
        ]

    @property
    def findings(self) -> Iterator[tuple[Finding, CheckResult, dict[str, str], bool]]:
        """Each with its simplest check, its details, and whether all its checks are waived."""
        records = {each.id: each for each in self.report.records}
        for finding in self.report.findings:
            if checks := [records[each] for each in finding.checks if each in records]:
                shown = finding.example or checks[0]
                yield finding, shown, details(shown, "", finding), all(it.waiver for it in checks)

    @property
    def headline(self) -> str:
        counts = Counter(each.severity.replace("_", " ") for each in self.report.findings)
        kinds = ", ".join(f"{count} {severity}" for severity, count in counts.items())
        return f"{counts.total()} {'finding' if counts.total() == 1 else 'findings'}: {kinds}"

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
        if report.complete and not left and (weak := weaknesses(report, report.profile)):
            yield f"This run proves no profile, because it was weakened by {', '.join(weak)}."
        if absent := [name for name, it in report.guards.items() if it.verdict == "not_offered"]:
            yield f"The engine does not offer, and was not proven on: {', '.join(absent)}."
        judged = defaultdict(list)
        for name, guard in report.guards.items():
            judged[", ".join(_ORACLES[each] for each in guard.oracles)].append(name)
        for oracles, names in judged.items():
            if oracles:
                yield f"The right answers of {', '.join(names)} came from: {oracles}."
        yield from map(one_line, report.target.notices)
        if report.target.detached:
            yield "The kit could not see the engine's processes: a worker may have died unnoticed."
        for program in report.absent_programs:
            yield f"The program {program} was absent from this build, and was not checked."
        for name, values in report.target.also_legal.items():
            yield f"The engine's API has its own rule for these values of {name}: {values}."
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
            "Dialect": target.dialect,
            "Plugins": target.plugins,
            "Code": code.sha256
            and f"sha256:{code.sha256} ({code.files} files of {', '.join(code.of)})",
            "Device": target.device,
            "Python": code.python,
            "Kit": f"{kit.version}, catalogue {kit.catalogue[:16] or 'unknown'}",
            "Reached": ", ".join(
                f"{name}: {count:,}" for name, count in self.report.reached.items()
            ),
            "Seed": str(run.seed),
            "Date": run.date,
            "Repeat": prefix + run.command,
        }
        return {name: value for name, value in facts.items() if value}


def reach_of(finding: Finding) -> str:
    """Who can cause it, in words."""
    return _REACHES.get(finding.reach or "", "").format(flags=" ".join(finding.flags))


def remarks(finding: Finding) -> str:
    """What follows its title."""
    count = len(finding.checks)
    parts = [reach_of(finding), f"{count} checks" if count > 1 else ""]
    return f"({'; '.join(filter(None, parts))})" if any(parts) else ""


def details(check: CheckResult, usual_fix: str, finding: Finding | None = None) -> dict[str, str]:
    """Of a failed check, or of the finding that it is the example of."""
    rows = {
        "serve": finding.serve if finding else "",
        "sent": (finding and finding.sent) or check.sent,
        "history": "\n".join(check.history),
        "expected": check.expected,
        "got": check.got,
        "where": finding.where if finding else "",
        "blame": f"unconfirmed: {doubt(check)}" if (finding or check).confirmed is False else "",
        "fix": (finding or check).fix or usual_fix,
        "reported": " ".join(check.reports),
        "waived": check.waiver,
        "repeat": (finding or check).repeat,
        "script": finding.script if finding else "",
    }
    return {label: value for label, value in rows.items() if value}


def doubt(check: CheckResult) -> str:
    return check.reason or "it was not seen to repeat on a fresh engine"


def labelled(rows: Mapping[str, str]) -> Iterator[str]:
    """A line for each row, and for each request of a history."""
    for label, value in rows.items():
        first, *others = value.split("\n") if label == "history" else [value]
        yield f"{label:<10}{one_line(first)}"
        yield from (f"{'':<10}{one_line(each)}" for each in others)
