"""The processes that an engine keeps running. One may die behind its own supervisor's back."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
from collections.abc import Callable
from pathlib import Path

import psutil

from .process import ending

# Linux 6.15 and later keep the exit status of a process for whoever holds a descriptor of it.
_PIDFD_GET_INFO, _INFO_EXIT, _INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")


class Residents:
    def __init__(self, processes: Callable[[], list[psutil.Process]]) -> None:
        self._processes = processes
        self._known: dict[psutil.Process, tuple[str, int | None]] = {}
        self.adopt()

    def adopt(self) -> None:
        for process in set(self._processes()) - set(self._known):
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    self._known[process] = process.name(), _descriptor(process.pid)

    def death(self) -> str:
        """How one of them ended, unless it ended well. Its successor is then watched instead."""
        for process in [each for each in self._known if not _lives(each)]:
            name, descriptor = self._known.pop(process)
            status = _status(process.pid, descriptor)
            before = set(self._known)
            self.adopt()
            replaced = name in (self._known[each][0] for each in set(self._known) - before)
            if status:
                return (
                    f"a process of the engine, {name}, {ending(os.waitstatus_to_exitcode(status))}"
                )
            if status is None and replaced:
                return f"a process of the engine, {name}, ended and was replaced"
        return ""

    def close(self) -> None:
        while self._known:
            if (descriptor := self._known.popitem()[1][1]) is not None:
                os.close(descriptor)


def _lives(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _descriptor(pid: int) -> int | None:
    with contextlib.suppress(AttributeError, OSError):
        return os.pidfd_open(pid)
    return None


def _status(pid: int, descriptor: int | None) -> int | None:
    """As `waitpid` gives it. None if the process is reaped, and the system does not tell."""
    try:
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            if fields[0] == b"Z":
                return int(fields[49])
        with contextlib.suppress(OSError):
            if descriptor is not None:
                info = fcntl.ioctl(descriptor, _PIDFD_GET_INFO, _INFO.pack(_INFO_EXIT, 0))
                mask, status = _INFO.unpack(info)
                return int(status) if mask & _INFO_EXIT else None
        return None
    finally:
        if descriptor is not None:
            os.close(descriptor)
