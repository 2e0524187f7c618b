"""The keeper: a small parent that sees to it that no process of an engine outlives the run.

The kit holds the other end of its lifeline. When that end closes, for whatever reason, or when the
kept process ends, the keeper kills everything below it. Only then does it report the exit code.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import sys
import threading
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def keep(lifeline: socket.socket, channel: socket.socket) -> None:
    """Fork. Return in the child, which leads a new process group; the parent is its keeper."""
    if sys.platform == "linux":
        # Orphans then fall to the keeper, even those that have left the process group.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        lifeline.close()
        return
    try:
        channel.close()
        for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(ignored, signal.SIG_IGN)
        threading.Thread(target=_watch, args=(lifeline, child), daemon=True).start()
        while (ended := os.wait())[0] != child:
            pass
        _kill(-child)
        _kill_orphans()
        lifeline.sendall(str(os.waitstatus_to_exitcode(ended[1])).encode())
    finally:
        os._exit(0)


def _watch(lifeline: socket.socket, child: int) -> None:
    with contextlib.suppress(OSError):
        lifeline.recv(1)
    _kill(child)


def _kill_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for orphan in children(os.getpid()):
                    _kill(orphan)
                os.wait()


def children(parent: int) -> list[int]:
    """The processes whose parent this is. Empty on a system without /proc."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == parent:
                found.append(int(stat.parent.name))
    return found


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)
