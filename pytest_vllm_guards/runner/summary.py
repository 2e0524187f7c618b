"""A run in the terminal: its progress, and at its end the failures and the verdicts."""

from __future__ import annotations

import contextlib
from typing import Any

import pytest

from ..report import terminal
from ..report.model import Report
from ..report.view import View
from ..support.text import one_line
from .settings import Settings

_COLOURS = {"pass": "green", "fail": "red", "unproven": "yellow"}


def say(config: pytest.Config, line: str) -> None:
    """Write a line now, even while a test's output is being captured."""
    writer, capture = map(config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
    if writer is not None and not hasattr(config, "workerinput"):
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            writer.write_line(line)
            writer.flush()


def print_summary(writer: Any, report: Report, settings: Settings) -> None:
    if failed := [
        check for check in report.records if check.status == "failed" and not check.waiver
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
