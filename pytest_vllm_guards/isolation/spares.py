"""Engines that start on another core while the checks run, because they are likely to be needed."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from ..contract import Config
from ..errors import GuardsError
from .launcher import Launcher
from .process import Died, Process, TimedOut


class Spares:
    def __init__(self, launcher: Launcher, seconds: float) -> None:
        self._launcher, self._seconds = launcher, seconds
        self._starting: dict[Config, Process] = {}

    def add(self, config: Config) -> None:
        if config not in self._starting and self._launcher.can_fork(config.optimize):
            # If this fails, so will the start that is needed, and that one says why.
            with contextlib.suppress(Died, TimedOut, GuardsError):
                process = self._launcher.launch(config.optimize, lambda: None)
                self._starting[config] = process
                process.start_engine(config, self._seconds)

    def take(self, config: Config) -> Process | None:
        return self._starting.pop(config, None)

    def keep_only(self, configs: Collection[Config]) -> None:
        for config in self._starting.keys() - configs:
            self._starting.pop(config).close()
