"""Gathers the results of a run, from however many workers, into its report and exit code."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import pytest

from .. import __version__
from ..checks.judgement import Judgement
from ..checks.plans import Check
from ..contract import Description
from ..contract.requirements import INCIDENTS, REQUIREMENTS
from ..findings.failures import Failure
from ..findings.grouping import findings
from ..report import model
from ..report.verdicts import objections, verdict
from ..reproductions.proof import Proof
from .catalogue import node_id
from .catalogue import version as catalogue_version
from .conductor import Record
from .records import result_of
from .settings import Settings

_RERUN_SECONDS = 5


class Results:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._checks: dict[str, model.CheckResult] = {}
        self._incidents: dict[tuple[str, str], model.CheckResult] = {}
        self._failures: dict[tuple[str, int], Record] = {}
        self._parts: list[model.Parts] = []
        self.code = model.Code()

    def add(self, record: Record) -> None:
        result, parts, failure, _ = record
        if failure is not None:
            self._failures[result.id, failure.number] = record
            if failure.number:
                return
        if result.requirement in INCIDENTS:
            self._incidents.setdefault((result.id, result.guard), result)
        elif result.id not in self._checks or result.status in ("failed", "error"):
            self._checks[result.id] = result
        if parts is None:
            return
        for known in self._parts:
            if (known.ran, known.replaced) == (parts.ran, parts.replaced):
                known.requirements = sorted({*known.requirements, *parts.requirements})
                return
        self._parts.append(parts)

    def findings(self) -> Iterator[tuple[model.Finding, Failure, Proof | None]]:
        passed = [it.id for it in self._checks.values() if it.status == "passed" and not it.search]
        for finding, failure in findings(
            [it.failure for it in self._failures.values() if it.failure]
        ):
            check = failure.check
            finding.repeat = check.repeat
            # The hang has been held to the whole deadline, and a rerun need not wait so long.
            if failure.early and self._settings.timeout == Settings.timeout:
                finding.repeat += f" --vllm-guards-timeout={_RERUN_SECONDS}"
            if check.requirement == "RUN-1" and passed:  # Any run meets it, so take the least.
                finding.repeat = self._settings.repeat(node_id(min(passed)))
            yield finding, failure, self._failures[check.id, failure.number].proof

    def report(
        self, catalogue: Sequence[Check], engine: Description | None, error: str
    ) -> model.Report:
        settings = self._settings
        not_run = Judgement("not_run")
        checks = [self._checks.get(it.id) or result_of(it, not_run, settings) for it in catalogue]
        incidents = [each for _, each in sorted(self._incidents.items())]
        broken = {each.requirement for each in incidents}
        unfinished = any(each.status in ("not_run", "error") for each in checks)
        return model.Report(
            format=1,
            profile=settings.profile,
            complete=bool(checks) and not unfinished and not error,
            kit=model.Kit(version=__version__, catalogue=catalogue_version()),
            target=model.TargetInfo(
                name=settings.shared.target,
                engine=engine.name if engine else "",
                version=engine.version if engine else "",
                dialect=engine.ran.get("dialect", "") if engine else "",
                plugins=engine.ran.get("plugins", "") if engine else "",
                device=_device(engine) if engine else "",
                code=self.code,
                also_legal={k: list(v) for k, v in engine.also_legal.items()} if engine else {},
                detached=bool(engine and engine.detached),
                notices=list(engine.notices) if engine else [],
                parts=sorted(self._parts, key=lambda each: (each.requirements, repr(each))),
            ),
            run=model.Run(
                command=settings.command(),
                seed=settings.seed,
                options=settings.stored_options,
                pythonpath=os.environ.get("PYTHONPATH", ""),
                date=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                error=error,
            ),
            guards={
                guard: verdict([each for each in (*incidents, *checks) if each.guard == guard])
                for guard in settings.guards
            },
            requirements={
                each.id: model.RequirementText(text=each.text, fix=each.fix, source=each.source)
                for each in (INCIDENTS | REQUIREMENTS).values()
                if each.guard in settings.guards or each.id in broken
            },
            findings=[each for each, *_ in self.findings()],
            checks=checks,
            incidents=incidents,
            reached=dict(
                sorted(sum((Counter(it.reached) for it in checks if it.reached), Counter()).items())
            ),
        )


def _device(engine: Description) -> str:
    unnamed = "none: the kit stands in for it" if engine.cpu_only else "not seen"
    return engine.ran.get("device", unnamed)


def exit_code(report: model.Report, selected: Collection[str] | None) -> pytest.ExitCode:
    checks = [each for each in report.checks if selected is None or each.id in selected]
    if any(each.status == "error" for each in checks):
        return pytest.ExitCode.INTERNAL_ERROR
    if not checks and selected is not None:
        return pytest.ExitCode.NO_TESTS_COLLECTED
    return pytest.ExitCode.TESTS_FAILED if objections(report, selected) else pytest.ExitCode.OK
