"""Gathers the results of a run, from however many workers, into its report and exit code."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Sequence

import pytest

from .. import __version__
from ..checks import Check
from ..contract import Description
from ..contract.requirements import REQUIREMENTS
from ..report import model
from .catalogue import version as catalogue_version
from .execution import result_of
from .settings import Settings
from .verdicts import judge


class Results:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._checks: dict[str, model.CheckResult] = {}
        self._parts: list[model.Parts] = []
        self.code = model.Code()

    def add(self, result: model.CheckResult, parts: model.Parts | None) -> None:
        earlier = self._checks.get(result.id)
        if earlier is None or earlier.status != "failed":  # A rerun does not undo a failure.
            self._checks[result.id] = result
        if parts is None:
            return
        for known in self._parts:
            if (known.ran, known.replaced) == (parts.ran, parts.replaced):
                known.requirements = sorted({*known.requirements, *parts.requirements})
                return
        self._parts.append(parts)

    def report(
        self, catalogue: Sequence[Check], engine: Description | None, error: str
    ) -> model.Report:
        settings = self._settings
        checks = [self._checks.get(each.id) or result_of(each, "not_run") for each in catalogue]
        unfinished = any(each.status in ("not_run", "error") for each in checks)
        return model.Report(
            format=1,
            profile=settings.profile,
            complete=bool(checks) and not unfinished and not error,
            kit=model.Kit(version=__version__, catalogue=catalogue_version()),
            target=model.TargetInfo(
                name=settings.target,
                engine=engine.name if engine else "",
                version=engine.version if engine else "",
                plugins=engine.ran.get("plugins", "") if engine else "",
                device=_device(engine) if engine else "",
                code=self.code,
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
            guards={guard: judge(guard, checks) for guard in settings.guards},
            requirements={
                each.id: model.RequirementText(text=each.text, fix=each.fix)
                for each in REQUIREMENTS.values()
                if each.guard in settings.guards
            },
            checks=checks,
        )


def _device(engine: Description) -> str:
    unnamed = "none: the kit stands in for it" if engine.cpu_only else "not seen"
    return engine.ran.get("device", unnamed)


def exit_code(report: model.Report, selected: Collection[str] | None) -> pytest.ExitCode:
    """`selected` holds the IDs of the checks, if the user narrowed the run."""
    checks = [each for each in report.checks if selected is None or each.id in selected]
    statuses = {each.status for each in checks}
    if "error" in statuses:
        return pytest.ExitCode.INTERNAL_ERROR
    if not checks and selected is not None:
        return pytest.ExitCode.NO_TESTS_COLLECTED
    whole = selected is None or report.complete
    if report.gate is not None:
        problems = [each for each in report.gate.problems if whole or each in (selected or ())]
        good = not problems and "not_run" not in statuses
    elif whole:
        good = all(guard.verdict == "pass" for guard in report.guards.values())
    else:
        good = "passed" in statuses and not statuses & {"failed", "not_run"}
    return pytest.ExitCode.OK if good else pytest.ExitCode.TESTS_FAILED
