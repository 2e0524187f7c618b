"""The kit's handle on one host process: commands with a deadline, its output, and its end."""

from __future__ import annotations

import contextlib
import fcntl
import os
import selectors
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..checks.scenario import Misfit
from ..contract import Config, Unsupported
from ..errors import GuardsError
from ..support.redaction import Censor
from .channel import Channel
from .unread import Notes

MAX_OUTPUT_BYTES = 64 * 1024
_TICK_SECONDS = 0.1
_KILL_SECONDS = 10.0
# The fields of an answer that are told to people, and those that hold a model's output.
_PROSE = frozenset(
    "error unsupported message name version ran replaced sent got story held "
    "impossible steering_caveat admission_caveat notices".split()
)
_OUTPUT = ("text", "reasoning", "body", "events")
_PARTS = ("dialect", "model", "scheduler", "worker")


class Died(Exception):
    """The process ended before it answered."""


class TimedOut(Exception):
    """The process did not answer by the deadline."""


class Idle(TimedOut):
    """The deadline has not passed, but nothing is at work on an answer."""


class HostError(GuardsError):
    """The host answered a command with an error."""

    def __init__(self, message: str, has_traceback: bool) -> None:
        super().__init__(message)
        self.has_traceback = has_traceback


class Process:
    def __init__(self, censor: Censor | None = None) -> None:
        self._censor = censor or Censor()
        near, far = socket.socketpair()
        self._channel = Channel(near)
        self._lifeline, far_lifeline = socket.socketpair()
        self._far = (far, far_lifeline)
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        self.notes = Notes()
        self._popen: subprocess.Popen[bytes] | None = None
        self._selector = selectors.DefaultSelector()
        self._selector.register(near, selectors.EVENT_READ)
        # A grandchild can hold the channel open, so its end of file is not enough.
        self._selector.register(self._lifeline, selectors.EVENT_READ)

    def spawn(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        descriptors = [each.fileno() for each in self._far]
        try:
            self._popen = subprocess.Popen(
                [*command, *map(str, descriptors)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except OSError as error:
            raise GuardsError(f"cannot run {command[0]}: {error.strerror}") from None
        finally:
            self._release_far_ends()

    def fork_from(self, parent: Process, timeout: float) -> None:
        try:
            descriptors = [each.fileno() for each in (*self._far, self._output)]
            parent._channel.send({"command": "fork"}, descriptors)
        except OSError:
            raise Died(parent._exit()) from None
        finally:
            self._release_far_ends()
        parent.receive(timeout)
        self.receive(timeout)

    def start_engine(self, config: Config, timeout: float) -> None:
        self.send("start", timeout, config=config, notes=self.notes.path)

    def call(self, command: str, timeout: float, **arguments: Any) -> Any:
        self.send(command, timeout, **arguments)
        return self.receive(timeout)

    def send(self, command: str, timeout: float, **arguments: Any) -> None:
        self._channel.socket.settimeout(timeout)
        # If the process is gone or stuck, `receive` finds out which.
        with contextlib.suppress(OSError):
            self._channel.send({"command": command, **arguments})

    def receive(self, timeout: float, waiting: Callable[[], None] = lambda: None) -> Any:
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            ready = [key.fileobj for key, _ in self._selector.select(min(left, _TICK_SECONDS))]
            if self._channel.socket in ready:
                try:
                    answer = self._channel.read()
                except (EOFError, OSError):
                    raise Died(self._exit()) from None
                except ValueError as error:
                    raise GuardsError(f"the target's answer is unreadable: {error}") from None
                if answer is not None:
                    return _value(self._censored(answer) if self._censor else answer)
            elif ready:
                raise Died(self._exit())
            else:
                waiting()
        raise TimedOut(f"no answer in {timeout:g} s")

    def has_printed(self, words: bytes) -> bool:
        return words in os.pread(self._output.fileno(), MAX_OUTPUT_BYTES, 0)

    def take_output(self) -> str:
        """What was printed since the last call. Of a flood, the beginning and the end."""
        descriptor = self._output.fileno()
        size = os.fstat(descriptor).st_size
        if not size:
            return ""
        half = MAX_OUTPUT_BYTES // 2
        if size <= MAX_OUTPUT_BYTES:
            data = os.pread(descriptor, size, 0)
        else:
            # Indented, and between whole lines, so that it does not end a traceback.
            head, tail = os.pread(descriptor, half, 0), os.pread(descriptor, half, size - half)
            data = head.rsplit(b"\n", 1)[0] + b"\n  ...\n" + tail.split(b"\n", 1)[-1]
        os.ftruncate(descriptor, 0)
        return self._censor.prose(data.decode(errors="replace").replace("\r\n", "\n"))

    def close(self) -> None:
        """Kill the process and all below it, and wait until they are gone."""
        self._release_far_ends()
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        self._exit()
        if self._popen is not None:
            self._popen.kill()  # Only if it never became a keeper is it still there.
            self._popen.wait()
        for resource in (self._selector, self._channel.socket, self._lifeline, self._output):
            resource.close()
        self.notes.close()

    def _censored(self, value: Any, field: str = "", prose: bool = False) -> Any:
        prose = prose or field in _PROSE
        if isinstance(value, dict):
            return {name: self._censored(each, name, prose) for name, each in value.items()}
        if isinstance(value, list) and value and not isinstance(value[0], int):
            return [self._censored(each, field, prose) for each in value]
        if not isinstance(value, str):
            return value
        if prose and field in _PARTS:
            return ", ".join(map(self._censor.part, value.split(", ")))
        if prose:
            return self._censor.prose(value)
        return self._censor.reply(value) if field in _OUTPUT else value

    def _exit(self) -> str:
        """Wait for the keeper's last word."""
        code = None
        with contextlib.suppress(OSError, ValueError):
            self._lifeline.settimeout(_KILL_SECONDS)
            code = int(self._lifeline.recv(16))
        return f"the process {'ended' if code is None else ending(code)}"

    def _release_far_ends(self) -> None:
        for each in self._far:
            each.close()


def ending(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with code {code}"


def _value(answer: dict[str, Any]) -> Any:
    if "unsupported" in answer:
        raise (Misfit if answer["misfit"] else Unsupported)(answer["unsupported"])
    if "error" in answer:
        raise HostError(answer["error"], answer.get("traceback", False))
    return answer["value"]
