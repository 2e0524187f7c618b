"""Watches an engine's processes during a request, for runaway memory and for a stall."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

import psutil

from .process import Died, Idle

RAN_AWAY = "the kit ended it: its memory grew"
_EVERY_SECONDS = 0.09
_MOMENT_SECONDS = 0.2
_BUSY_SHARE = 0.05  # Of one core. Timers and health loops stay far below it.


class RanAway(Died):
    """The engine has outgrown its bound of memory, and would have died of it."""


class Watch:
    def __init__(self, keeper: int, megabytes: int) -> None:
        self._keeper, self._megabytes = psutil.Process(keeper), megabytes
        self._baseline = _private_bytes(self.processes())
        self._looked = time.monotonic()
        self._samples: list[tuple[float, float, bool]] = []

    def begin(self) -> None:
        self._samples.clear()

    def look(self, stall_seconds: float | None) -> None:
        """Raise as the process would, if the engine has outgrown its bound or does nothing."""
        now = time.monotonic()
        if now - self._looked < _EVERY_SECONDS:
            return
        self._looked, processes = now, self.processes()
        if _private_bytes(processes) - self._baseline > self._megabytes * 2**20:
            raise RanAway(f"{RAN_AWAY} by more than {self._megabytes} MiB")
        if stall_seconds is None:
            return
        samples = self._samples
        samples.append((now, _cpu_seconds(processes), any(map(_is_runnable, processes))))
        while len(samples) > 1 and now - samples[1][0] >= stall_seconds:
            del samples[0]
        seconds, used = now - samples[0][0], samples[-1][1] - samples[0][1]
        # A starved process uses no CPU time either, but it is runnable all the while.
        starved = 2 * sum(runnable for _, _, runnable in samples) >= len(samples)
        if seconds >= stall_seconds and used <= 0.01 + _BUSY_SHARE * seconds and not starved:
            raise Idle("no answer, and every process of the engine is idle")

    def is_at_work(self) -> bool:
        """Looks for a moment, during which the engine is sent nothing. Raises as `look` does."""
        self.look(None)
        processes = self.processes()
        before = _cpu_seconds(processes)
        time.sleep(_MOMENT_SECONDS)
        return _cpu_seconds(processes) - before > _MOMENT_SECONDS / 5

    def processes(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return self._keeper.children(recursive=True)
        return []


def _private_bytes(processes: list[psutil.Process]) -> int:
    """Without mapped files, such as weights that are read on first use."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def _is_runnable(process: psutil.Process) -> bool:
    """True where it cannot be told, as on a system without /proc."""
    try:
        threads = Path(f"/proc/{process.pid}/task").iterdir()
        states = {(each / "stat").read_bytes().rpartition(b")")[2].split()[0] for each in threads}
    except OSError:
        return True
    return not states <= {b"S", b"Z"}
