"""Starts engines in processes of their own, some ahead of need and on another core."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection

from ..checks.scenario import Misfit
from ..contract import Config, Unsupported
from ..errors import GuardsError, StartError
from ..support.text import one_line, quoted
from . import misfits, tracebacks
from .launcher import Launcher
from .link import Limits, ProcessLink
from .process import Died, HostError, Process, TimedOut

_HEARTBEAT_SECONDS = 10.0


class ProcessStarter:
    def __init__(self, launcher: Launcher, limits: Limits, progress: Callable[[str], None]) -> None:
        self._launcher, self._limits, self._progress = launcher, limits, progress
        self._ahead: dict[Config, Process] = {}

    def start(self, config: Config) -> ProcessLink:
        began, beats = time.monotonic(), 1

        def waiting() -> None:
            nonlocal beats
            if time.monotonic() - began >= beats * _HEARTBEAT_SECONDS:
                self._progress(f"the engine is still starting ({beats * _HEARTBEAT_SECONDS:.0f} s)")
                beats += 1

        process = self._ahead.pop(config, None)
        with contextlib.ExitStack() as on_failure:
            try:
                process = process or self._begin(config, waiting)
                on_failure.callback(process.close)
                described = process.receive(self._limits.start_seconds, waiting)
                link = ProcessLink(process, described, self._limits)
            except Misfit:
                raise
            except (Died, TimedOut, GuardsError, Unsupported) as error:
                raise _explained(error, process) from None
            on_failure.pop_all()
        return link

    def start_ahead(self, configs: Collection[Config]) -> None:
        """Begin these starts, and give up any other that was begun."""
        for config in self._ahead.keys() - configs:
            self._ahead.pop(config).close()
        for config in {*configs} - self._ahead.keys():
            # If this fails, so will the start that is needed, and that one says why.
            with contextlib.suppress(Died, TimedOut, GuardsError):
                if self._launcher.can_fork(config.optimize):
                    self._ahead[config] = self._begin(config, lambda: None)

    def close(self) -> None:
        self._launcher.close()

    def _begin(self, config: Config, waiting: Callable[[], None]) -> Process:
        process = self._launcher.launch(config.optimize, waiting)
        process.start_engine(config, self._limits.start_seconds)
        return process


def _explained(error: Exception, process: Process | None) -> Exception:
    output = process.take_output() if process else getattr(error, "output", "")
    if process and (fields := process.notes.take().fields):
        return misfits.of_fields(fields)
    if misfit := misfits.of_exception(tracebacks.raised(output)):
        return misfit
    if isinstance(error, Unsupported):
        cause = tracebacks.cause(output)
        return Unsupported(f"{error}; it printed {cause}" if cause else str(error))
    if isinstance(error, HostError) and not error.has_traceback and process is None:
        output = ""
    # A start often fails in one process, and the traceback is that of another.
    printed = quoted(tracebacks.excerpt(output, lead=8))
    return StartError(f"the engine did not start: {one_line(str(error))}\n{printed}".rstrip())
