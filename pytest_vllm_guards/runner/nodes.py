"""Checks as pytest's nodes. They use no fixture, so nothing of the project's own runs with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from ..checks.plans import Check
from ..contract.requirements import REQUIREMENTS
from ..report import terminal
from ..report.model import CheckResult
from ..support.text import one_line
from .catalogue import NODE_PREFIX

Run = Callable[[Check], tuple[CheckResult, str, str]]
"""Gives a check's result, the reason for its waiver, and its problem with the baseline."""


class GuardNode(pytest.Collector):
    def __init__(self, *, name: str, checks: Sequence[Check], run: Run, **node: Any) -> None:
        super().__init__(name=name, nodeid=NODE_PREFIX + name, **node)
        self._checks, self._run = checks, run

    def collect(self) -> list[pytest.Item]:
        return [
            CheckNode.from_parent(self, name=check.id, check=check, run=self._run)
            for check in self._checks
        ]


class CheckNode(pytest.Item):
    def __init__(self, *, check: Check, run: Run, **node: Any) -> None:
        super().__init__(**node)
        self.check, self._run = check, run

    def runtest(self) -> None:
        result, waiver, problem = self._run(self.check)
        if result.status == "failed" and waiver:
            pytest.xfail(f"waived: {one_line(waiver)}")
        if result.status != "failed" and problem:
            pytest.fail(problem, pytrace=False)
        if result.status == "failed":
            requirement = REQUIREMENTS[self.check.requirement]
            pytest.fail(terminal.failure(result, requirement.text), pytrace=False)
        if result.status == "error":
            pytest.fail(f"set-up error: {one_line(result.reason)}", pytrace=False)
        if result.status != "passed":
            pytest.skip(f"{result.status}: {one_line(result.reason)}")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        """pytest would format a traceback for each waived check, at a tenth of a second each."""
        if isinstance(excinfo.value, pytest.xfail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        # Where the node ID ends with this title, -v would print each of its dots as "::".
        title = f"check {self.name}"
        return self.config.rootpath / self.nodeid.partition("::")[0], 0, title


def fail_the_run(session: pytest.Session, objections: Sequence[str]) -> None:
    """Where no check failed and the run does, so that JUnit and pytest's last line are red too."""
    path, text = f"{NODE_PREFIX}run", "\n".join(map(one_line, objections))
    plugins = session.config.pluginmanager
    session.testscollected += 1
    last_failed = [each for each in [plugins.get_plugin("lfplugin")] if each]
    log = plugins.subset_hook_caller("pytest_runtest_logreport", last_failed)
    name, location = f"{path}::verdict", (path, 0, "verdict")
    log(report=pytest.TestReport(name, location, {}, "failed", text, "call"))
    log(report=pytest.TestReport(name, location, {}, "passed", None, "teardown"))
