"""The end of a run in the terminal: failures by requirement, then the verdicts."""

from __future__ import annotations

from typing import Any

from ..report import terminal
from ..report.model import Report
from ..report.view import View
from ..support.text import one_line
from .settings import Settings

_COLOURS = {"pass": "green", "fail": "red", "unproven": "yellow"}


def print_summary(writer: Any, report: Report, settings: Settings) -> None:
    if failed := [
        check for check in report.checks if check.status == "failed" and not check.waiver
    ]:
        writer.section("vllm-guards: failures", red=True)
        for line in terminal.failures(report, failed, everything=writer.verbosity > 0):
            writer.line(line)
    if shortfalls := list(terminal.shortfalls(report)):
        writer.section("vllm-guards: not checked", yellow=True)
        for line in shortfalls:
            writer.line(line)

    if problems := list(terminal.problems(report)):
        writer.section("vllm-guards: against the baseline", red=True)
        for line in problems:
            writer.line(line)

    engine = one_line(f"{report.target.engine} {report.target.version}")
    writer.section(f"vllm-guards: {report.profile} on {engine}", bold=True)
    heading, *rows = terminal.verdicts(report)
    writer.line(heading, bold=True)
    for row, guard in zip(rows, report.guards.values(), strict=True):
        writer.line(row, **{_COLOURS[guard.verdict]: True})
    for notice in View(report).notices:
        writer.line(notice, yellow=True)
    if settings.write_baseline is not None:
        done = "written" if report.complete else "left as it was, because the run is incomplete"
        writer.line(f"baseline: {settings.write_baseline} is {done}")
    if settings.report is not None:
        writer.line(f"report: {settings.report}")
