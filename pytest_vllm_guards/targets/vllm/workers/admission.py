"""Takes each request through the engine's own model runner, as far as it goes without a model.

That code copies a request's values into buffers of fixed size and type, and an exception in it
ends the engine. A scripted worker alone would serve what kills the real one.
"""

from __future__ import annotations

import copy
from typing import Any

import torch

from ..compat import release, runner
from ..probes import witness
from .platform import StandInPlatform
from .reading import passed_on, unknown_in


class Admission:
    def __init__(self, config: Any, device: torch.device, cache_config: Any) -> None:
        self._runner, self._has_worked = None, False
        if not isinstance(release.module("platforms").current_platform, StandInPlatform):
            witness.note(admission_caveat="the platform's own worker runs only with worker=own")
            return
        try:
            self._runner = _started(config, device, cache_config)
        except Exception as error:
            if config.speculative_config and _starts_plainly(config, device, cache_config):
                witness.note(refusal=repr(error))
            else:
                caveat = f"the engine's model runner does not start here: {error!r}"
                witness.note(admission_caveat=caveat)
        else:
            older = release.picks_older_runner(config)
            witness.note(admission=release.qualified(self._runner), older_runner=older)

    def admit(self, scheduled: Any) -> None:
        if self._runner is None or not scheduled.scheduled_new_reqs:
            return
        try:
            with torch.inference_mode(), passed_on(scheduled):
                runner.admit_and_release(self._runner, scheduled, unknown_in(scheduled))
        except Exception as error:
            if self._has_worked:
                raise
            # The first request is the target's own plain one, so the kit does not fit this runner.
            self._runner = None
            witness.note(admission_caveat=f"the kit cannot call the engine's runner: {error!r}")
        self._has_worked = True


def _started(config: Any, device: torch.device, cache_config: Any) -> Any:
    started = runner.load(config, device)
    runner.initialize_without_cache(started, config, cache_config)
    runner.skip_device_copies()
    return started


def _starts_plainly(config: Any, device: torch.device, cache_config: Any) -> bool:
    """If it starts without speculation, it is no lack of a device that stopped it."""
    config = copy.copy(config)
    config.speculative_config = None
    try:
        _started(config, device, cache_config)
    except Exception:
        return False
    return True
