"""The pytest hooks of a conformance run."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from typing import Any

import msgspec
import pytest
from hypothesis.configuration import set_hypothesis_home_dir

from ..checks.plans import Check
from ..contract import Config, Description
from ..errors import GuardsError
from ..execution.ledger import in_playing_order
from ..isolation.channel import plain
from ..report.model import CheckResult, Code, Report
from ..report.storage import write_report
from ..report.verdicts import objections
from ..reproductions import folder
from ..reproductions.bug_report import write_files
from ..support.redaction import REDACTED
from ..targets.http.address import is_url
from . import reruns
from .catalogue import catalogue, guard_of, node_id, share_of
from .command_line import CommandLine
from .conductor import Conductor, Record
from .extensions import extended
from .gating import Gatekeeper
from .interruptions import Interruptions
from .lookup import locate
from .nodes import CheckNode, GuardNode, fail_the_run
from .results import Results, exit_code
from .settings import Settings, flag_of
from .summary import Announcer, print_summary, say

_KEY = "vllm_guards"
_SAVE_SECONDS = 10.0
# The kit has deadlines of its own, and repeats a failure in its own way.
_DISPLACED = ("timeout", "rerunfailures")
_ORDINARY_ENDS = (0, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class GuardsSession:
    def __init__(
        self, config: pytest.Config, settings: Settings, typed: CommandLine, gatekeeper: Gatekeeper
    ) -> None:
        self._gatekeeper, self._saved = gatekeeper, 0.0
        self._config, self._settings, self._typed = config, settings, typed
        self._results = Results(settings)
        self._announcer = Announcer(config, gatekeeper)
        self._cleanup = contextlib.ExitStack()
        self._description: Description | None = None
        self._catalogue: list[Check] = []
        self._selected: set[str] = set()
        self._queue: list[Check] = []
        self._report: Report | None = None
        self._error = ""
        self._code: int | None = None

    @property
    def _is_worker(self) -> bool:
        return hasattr(self._config, "workerinput")

    @property
    def _concludes(self) -> bool:
        return self._typed.runs_checks and not self._is_worker

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        self._typed.drop_inherited(config)
        code = yield
        # A plugin can end a run with 0 before it has begun, or after the verdicts.
        if code == 0 and self._concludes and self._code != 0:
            if self._code is None:
                print("vllm-guards: a plugin ended the run before its verdicts", file=sys.stderr)
            return self._code or pytest.ExitCode.INTERRUPTED
        return code

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._interruptions = Interruptions()
        config.add_cleanup(self._interruptions.close)
        config.add_cleanup(self._cleanup.close)
        for name in _DISPLACED:
            if plugin := config.pluginmanager.get_plugin(name):
                config.pluginmanager.unregister(plugin)
        if not self._is_worker:  # The summary groups failures; pytest's own would repeat them.
            config.option.tbstyle = "no"
            if getattr(self._typed.options, "reportchars", None) == "fE":
                config.option.reportchars = "N"
        if is_url(self._settings.target) and getattr(config.option, "tx", None):
            # Workers would share one server, and be blamed for each other's crashes.
            config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
        try:
            self._location = locate(self._settings.target, config)
            if self._settings.repro and self._concludes:
                folder.prepare(self._settings.repro)
            self._save()  # However this run ends, an earlier one's report is not left.
        except GuardsError as error:
            raise pytest.UsageError(f"vllm-guards: {error}") from None
        set_hypothesis_home_dir(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._cleanup.callback(set_hypothesis_home_dir, None)

    def pytest_report_header(self) -> list[str]:
        settings = self._settings
        lines = [f"vllm-guards: {', '.join(settings.guards)} on {settings.shared.target}"]
        if paths := self._typed.paths:
            # A word that names no file may have spilled from a launch command with no quotes.
            shown = [it if os.path.exists(it.partition("::")[0]) else REDACTED for it in paths]
            lines.append(f"vllm-guards: tests under {' '.join(shown)} are not collected")
        for flag in map(flag_of, settings.ignored):
            lines.append(f"vllm-guards: {flag} is ignored in addopts; type it, or use its ini key")
        return lines

    @functools.cached_property
    def _conductor(self) -> Conductor:
        conductor = Conductor(self._settings, self._location, self._say)
        self._cleanup.callback(conductor.pool.close)
        if not self._settings.repeats:
            self._cleanup.callback(conductor.prove_failures(self._announcer.tell).close)
        return conductor

    def _say(self, line: str) -> None:
        say(self._config, f"vllm-guards: {line}")

    def _meet_engine(self) -> Description:
        """Which checks there are depends on the engine, so it starts before they are collected."""
        if self._description is None:
            if self._is_worker:
                described = self._config.workerinput[_KEY]  # type: ignore[attr-defined]
                self._description = msgspec.convert(
                    json.loads(described), Description, str_keys=True
                )
            else:
                self._say(f"starting {self._settings.shared.target}")
                # OFF-3 needs a second import, under python -O. The other core is idle now.
                is_whole = not (self._typed.narrows or getattr(self._config.option, "tx", None))
                if is_whole and "offsets" in self._settings.guards:
                    self._conductor.launcher.preload(optimize=True)
                try:
                    self._description = extended(self._conductor.describe(), self._config)
                    if self._settings.report is not None:
                        self._results.code = msgspec.convert(
                            self._conductor.pool.get(Config()).link.code(), Code
                        )
                except GuardsError as error:
                    self._error = str(error)
                    with contextlib.suppress(GuardsError):
                        self._save()
                    raise pytest.UsageError(f"vllm-guards: {error}") from None
            self._catalogue = catalogue(self._settings.guards, self._description)
            self._named = self._named_checks()
        return self._description

    def _named_checks(self) -> list[Check]:
        def matches(check: Check, wanted: str) -> bool:
            return wanted in (node_id(check.id), node_id(check.id).partition("::")[0])

        typed = self._typed.node_ids
        for wanted in typed:
            if not any(matches(check, wanted) for check in self._catalogue):
                raise pytest.UsageError(f"vllm-guards: this run has no check {wanted}")
        return [
            each for each in self._catalogue if not typed or any(matches(each, w) for w in typed)
        ]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        # An interrupt is raised again at collection, where pytest expects it.
        with contextlib.suppress(KeyboardInterrupt), self._interruptions.allowed():
            # Python's json keeps the NaN or the lone surrogate of an added case.
            node.workerinput[_KEY] = json.dumps(self._meet_engine(), default=plain)
        self._conductor.pool.end_all()  # Each worker has an engine of its own.

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """A worker gets whole shares, so that it knows which checks come next."""
        from xdist.scheduler import LoadScopeScheduling

        class ByShare(LoadScopeScheduling):
            def _split_scope(self, nodeid: str) -> str:
                return share_of(nodeid.partition("::")[2])

        return ByShare(config, log)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._selected.update(each.partition("::")[2] for each in ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        with self._interruptions.allowed():
            self._meet_engine()
            self._config.args = []
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with self._interruptions.allowed():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.Session):
            return None
        guards: list[pytest.Item | pytest.Collector] = [
            GuardNode.from_parent(collector, name=guard, checks=checks, run=self._run)
            for guard in self._settings.guards
            if (checks := [each for each in self._named if guard_of(each.id) == guard])
        ]
        return pytest.CollectReport(collector.nodeid, "passed", None, guards)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        nodes = {item.check.id: item for item in items if isinstance(item, CheckNode)}
        order = in_playing_order([each.check for each in nodes.values()], self._meet_engine())
        items[:] = (nodes[each.id] for each in order)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        checks = self._queue = [item.check for item in session.items if isinstance(item, CheckNode)]
        self._selected.update(check.id for check in checks)
        if not self._is_worker and any(check.config.optimize for check in checks):
            self._conductor.launcher.preload(optimize=True)

    def _run(self, check: Check) -> tuple[CheckResult, str, str]:
        share, alone = share_of(check.id), not self._is_worker
        upcoming = (each for each in self._queue if alone or share_of(each.id) == share)
        result = self._conductor.result(check, upcoming, self._meet_engine())
        return (result, *self._gatekeeper.review(result))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        if self._is_worker:  # An attribute travels with the report, and no marker can change it.
            setattr(report, _KEY, msgspec.to_builtins(self._conductor.news()))
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._is_worker:
            return
        sent = msgspec.convert(getattr(report, _KEY, []), list[Record])
        for record in (*sent, *self._conductor.news()):
            self._results.add(record)
            self._announcer.tell(record)
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            with contextlib.suppress(GuardsError):  # The last write will say so.
                self._save()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        if not self._concludes or exitstatus == pytest.ExitCode.USAGE_ERROR:
            self._cleanup.close()
            return (yield)
        code, selected = exitstatus, self._selected if self._typed.narrows else None
        for record in self._conductor.news(interrupted=exitstatus not in _ORDINARY_ENDS):
            self._results.add(record)
        try:
            report = self._conclude(finished=exitstatus in _ORDINARY_ENDS)
            if exitstatus in _ORDINARY_ENDS and self._settings.repeats:
                code = reruns.outcome(report, selected)
                if code == reruns.CANNOT_TELL:
                    self._say("cannot tell whether the fault is there: a check reached no verdict")
            elif exitstatus in _ORDINARY_ENDS:
                code = exit_code(report, selected)
            if code == pytest.ExitCode.TESTS_FAILED and not session.testsfailed:
                fail_the_run(session, objections(report, selected))
        except GuardsError as error:
            self._say(str(error))
            code = pytest.ExitCode.USAGE_ERROR
        self._code = code
        self._cleanup.close()
        try:
            return (yield)
        finally:
            session.exitstatus = code

    def _save(self) -> None:
        """The results so far, for a run that is killed outright."""
        if self._settings.report is not None and self._concludes:
            report = self._gatekeeper.gated(self._so_far(finished=False))
            write_report(report, self._settings.report)
        self._saved = time.monotonic()

    def _so_far(self, *, finished: bool) -> Report:
        report = self._results.report(self._catalogue, self._description, self._error)
        return msgspec.structs.replace(report, complete=report.complete and finished)

    def _conclude(self, *, finished: bool) -> Report:
        report = self._so_far(finished=finished)
        try:
            self._gatekeeper.write(report)
            if into := self._settings.repro:
                start = self._config.invocation_params.dir
                report.findings = [
                    write_files(*each, report, into, start, self._say)
                    for each in self._results.findings()
                ]
        finally:
            self._report = report = self._gatekeeper.gated(report)
            if self._settings.report is not None:
                write_report(report, self._settings.report)
        if not self._settings.repeats:
            reruns.remember(self._config, report)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        yield
        if self._report is not None and not self._is_worker:
            short = reruns.remembers(self._config, self._report)
            print_summary(terminalreporter, self._report, self._settings, short)
