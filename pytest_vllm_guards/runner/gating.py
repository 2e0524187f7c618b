"""A run's dealings with its baseline: waiving, finding problems, and writing it anew."""

from __future__ import annotations

import msgspec

from ..baseline.gate import missing, review
from ..baseline.model import MAX_BYTES, Baseline, read_baseline
from ..baseline.writing import rewritten
from ..errors import GuardsError
from ..report.model import CheckResult, Gate, Report
from ..support.files import write_atomically
from .settings import Settings


class Gatekeeper:
    def __init__(self, settings: Settings) -> None:
        """Both files are read now, so that a bad one costs no run."""
        self._settings, written = settings, settings.write_baseline
        self._file = settings.baseline
        if written and self._file and written.resolve() == self._file.resolve():
            self._file = None  # It is about to be replaced.
        self._baseline = read_baseline(self._file) if self._file else None
        exists = written is not None and written.is_file() and written.stat().st_size
        self._earlier = read_baseline(written) if written and exists else self._baseline

    def review(self, check: CheckResult) -> tuple[str, str]:
        """As the check ends: why it is waived, or else what is wrong."""
        if self._baseline is not None:
            return review(check, self._baseline)
        recorded = self._settings.write_baseline and check.status == "failed"
        return "it goes into the baseline" if recorded else "", ""

    def write(self, report: Report) -> None:
        """An incomplete run would drop the entries of the checks that it did not reach."""
        if (path := self._settings.write_baseline) and report.complete:
            text = rewritten(self._earlier or Baseline(), report.records, report.guards)
            if len(data := text.encode()) > MAX_BYTES:
                raise GuardsError(
                    f"{path} would be larger than the limit of {MAX_BYTES >> 20} MiB: "
                    "write one for each guard, with --vllm-guards-only"
                )
            write_atomically(path, data)
            if self._baseline is None:
                self._file, self._baseline = path, read_baseline(path)

    def gated(self, report: Report) -> Report:
        if self._file is None or self._baseline is None or not report.checks:
            return report
        checks, problems = [], {}
        for check in report.records:
            waiver, problem = review(check, self._baseline)
            checks.append(msgspec.structs.replace(check, waiver=waiver))
            if problem:
                problems[check.id] = problem
        problems.update(missing(checks, self._baseline, report.guards))
        gate = Gate(baseline=self._file.name, problems=problems)
        incidents, checks = checks[: len(report.incidents)], checks[len(report.incidents) :]
        return msgspec.structs.replace(report, checks=checks, incidents=incidents, gate=gate)
