"""Asks a built-in target to spell requests for a script, and to run one on an engine of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..contract import Config, Unsupported
from ..errors import GuardsError
from .launcher import Launcher
from .link import Limits
from .process import Died, TimedOut
from .watch import Watch

_ENGINE_MEGABYTES = 4096  # For the start itself, beyond what a request may add.


def spelled(launcher: Launcher, limits: Limits, steps: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """By the script's form, the most portable first."""
    with contextlib.closing(launcher.launch(False, lambda: None)) as process:
        return dict(process.call("spell", limits.start_seconds, steps=steps))


def run_script(
    launcher: Launcher, limits: Limits, config: Config, form: str, file: Path
) -> tuple[int, str]:
    """Its exit code, and what it printed."""
    seconds = limits.start_seconds
    try:
        with contextlib.closing(launcher.launch(config.optimize, lambda: None)) as process:
            megabytes = limits.megabytes + _ENGINE_MEGABYTES
            watch = Watch(process.call("keeper", seconds), megabytes)
            process.send("run_script", seconds, config=config, form=form, file=str(file))
            code, output = process.receive(seconds, lambda: watch.look(None))
            return code, output
    except (Died, TimedOut, GuardsError, Unsupported) as error:
        return 2, str(error)
