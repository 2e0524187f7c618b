"""A run in the terminal: its progress, and at its end the findings and the verdicts."""

from __future__ import annotations

import contextlib
import operator
import os
from typing import Any

import pytest

from ..checks.causes import Cause
from ..findings.grouping import findings as grouped
from ..report import terminal
from ..report.model import SEVERITIES, Finding, Report
from ..report.view import View
from ..support.text import one_line
from .conductor import Record
from .gating import Gatekeeper
from .settings import Settings

_SCREEN_LINES, _OTHER_LINES, _MINOR_REASONS = 56, 8, 2
_COLOURS = {"pass": "green", "fail": "red", "unproven": "yellow", "not_offered": "light"}


def say(config: pytest.Config, line: str) -> None:
    """Write a line now, even while a test's output is being captured."""
    writer, capture = map(config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
    if writer is not None and not hasattr(config, "workerinput"):
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            writer.ensure_newline()
            if config.get_terminal_writer().width_of_current_line:  # Under -q, after the dots.
                writer.line("")
            writer.line(line)
            writer.flush()


class Announcer:
    """Gives each finding a line when it first shows, unless a baseline waives it."""

    def __init__(self, config: pytest.Config, gatekeeper: Gatekeeper) -> None:
        self._config, self._gatekeeper = config, gatekeeper
        self._told: list[Cause] = []

    def tell(self, record: Record) -> None:
        failure = record.failure
        if failure is None or any(each.explains(failure.cause) for each in self._told):
            return
        if not self._gatekeeper.review(record.check)[0]:
            self._told.append(failure.cause)
            ((finding, _),) = grouped([failure])
            say(self._config, f"vllm-guards: found {terminal.headline(finding)}")


def print_summary(writer: Any, report: Report, settings: Settings, short_reruns: bool) -> None:
    def commands(finding: Finding) -> dict[str, str]:
        rows = {"rerun": f"vllm-guards rerun {finding.id}" if short_reruns else finding.repeat}
        if settings.repro and finding.script:
            rows["script"] = os.path.relpath(settings.repro / finding.script)
        return rows

    everything = writer.verbosity > 0
    shortfalls = list(terminal.shortfalls(report, None if everything else _MINOR_REASONS))
    problems = list(terminal.problems(report, everything=everything))
    room = _SCREEN_LINES - len(shortfalls) - len(problems) - len(report.guards) - _OTHER_LINES
    findings = list(terminal.findings(report, commands, None if everything else room))
    sections = {"findings": findings, "not checked": shortfalls, "against the baseline": problems}
    for title, lines in filter(operator.itemgetter(1), sections.items()):
        writer.section(
            f"vllm-guards: {title}", red=lines is not shortfalls, yellow=lines is shortfalls
        )
        for line in lines:
            writer.line(line, bold=lines is findings and line.startswith(SEVERITIES))

    engine = one_line(f"{report.target.engine} {report.target.version}")
    writer.section(f"vllm-guards: {report.profile} on {engine}", bold=True)
    heading, *rows = terminal.verdicts(report)
    writer.line(heading, bold=True)
    for row, guard in zip(rows, report.guards.values(), strict=True):
        writer.line(row, **{_COLOURS[guard.verdict]: True})
    if report.target.dialect:
        writer.line(f"dialect: {one_line(report.target.dialect)}")
    for notice in View(report).notices:
        writer.line(notice, yellow=True)
    if settings.write_baseline is not None:
        done = "written" if report.complete else "left as it was, because the run is incomplete"
        writer.line(f"baseline: {settings.write_baseline} is {done}")
    if settings.report is not None:
        writer.line(f"report: {settings.report}")
