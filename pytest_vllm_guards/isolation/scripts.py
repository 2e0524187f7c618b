"""Has a built-in target run a finding's script, on an engine of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, Literal

from ..contract import Config, Unsupported
from ..errors import GuardsError
from .launcher import Launcher
from .link import Limits
from .process import Died, Process, TimedOut
from .watch import RanAway, Watch

Form = Literal["default", "switched", "library"]
"""A server as started by default, one with the flags that the config means, or the class LLM."""

_ENGINE_MEGABYTES = 4096  # For the start itself, beyond what a request may add.
_TROUBLES = (Died, TimedOut, GuardsError, Unsupported)


class ScriptRunner:
    """Starts are dear, so a server stays up for the next script until it is closed."""

    def __init__(self, launcher: Launcher, limits: Limits) -> None:
        self._launcher, self._limits = launcher, limits
        self._open: tuple[Config, Form, Process, Watch] | None = None

    def access(self, config: Config) -> Any:
        """The fields of `targets.http.scripts.Access`, or None for a target that has no scripts."""
        try:
            with contextlib.closing(self._launcher.launch(False, lambda: None)) as process:
                return process.call("access", self._limits.start_seconds, config=config)
        except _TROUBLES:
            return None

    def run(self, config: Config, form: Form, words: Sequence[str]) -> tuple[int, str]:
        """`words` are a script's path and its options. Gives its exit code and its last line.

        Raises `RanAway` if the engine outgrows its bound of memory.
        """
        seconds = self._limits.start_seconds
        try:
            process, watch = self._process(config, form)
            process.send("run_script", seconds, config=config, form=form, words=words)
            code, output = process.receive(seconds, lambda: watch.look(None))
        except _TROUBLES as error:
            self.close()
            if isinstance(error, RanAway):
                raise
            return 2, str(error)
        return code, output.rstrip().rpartition("\n")[2]

    def close(self) -> None:
        if self._open:
            self._open[2].close()
            self._open = None

    def _process(self, config: Config, form: Form) -> tuple[Process, Watch]:
        if self._open is None or self._open[:2] != (config, form):
            self.close()
            with contextlib.ExitStack() as on_failure:
                process = self._launcher.launch(config.optimize, lambda: None)
                on_failure.callback(process.close)
                keeper = process.call("keeper", self._limits.start_seconds)
                watch = Watch(keeper, self._limits.megabytes + _ENGINE_MEGABYTES)
                on_failure.pop_all()
            self._open = config, form, process, watch
        return self._open[2:]
