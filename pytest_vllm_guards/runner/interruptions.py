"""Ctrl-C and SIGTERM end a run's checks at once, and never cut short its report or JUnit file."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator


class Interruptions:
    """pytest writes its files only after an interrupt that came while it collected or ran tests."""

    def __init__(self) -> None:
        self._allowed, self._pending = False, ""
        self._handlers = contextlib.ExitStack()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) != signal.SIG_IGN:  # As in a shell's background job.
                    previous = signal.signal(number, self._on_signal)
                    self._handlers.callback(signal.signal, number, previous)

    def close(self) -> None:
        self._handlers.close()

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        """A signal that came outside such a block takes effect at the start of the next."""
        before, self._allowed = self._allowed, True
        try:
            if self._pending:
                raise KeyboardInterrupt(self._pending)
            yield
        finally:
            self._allowed = before

    def _on_signal(self, number: int, frame: object) -> None:
        self._pending = signal.Signals(number).name
        if self._allowed:
            raise KeyboardInterrupt(self._pending)
