"""Servers whose harm comes late, after many requests, at random, or past their supervisor."""

import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import servers
from servers import OFFSET
from unruly import HOSTILE

CULPRIT = 2**31  # Only OFF-2.2e31 and OFF-3.2e31 send it.


class Habits:
    """Each sees a request first, and returns true if it answered it."""

    def __init__(self, folder, number=0):
        self.folder, self.number, self.count = Path(folder), float(number), 0
        self.worker = None

    def first_time(self):
        mark = self.folder / "mark"
        return not mark.exists() and not mark.touch()

    def dies_later(self, handler, body):
        if body.get(OFFSET) == CULPRIT:
            threading.Timer(self.number, os._exit, [1]).start()

    def leaks(self, handler, body):
        if self.count >= self.number:
            os._exit(1)
        self.count += body.get(OFFSET, 0) >= CULPRIT

    def dies_once_in_a_control(self, handler, body):
        if body.get("max_tokens") == 1 and OFFSET not in body and self.first_time():
            os._exit(1)

    def errs_once(self, handler, body):
        return body.get(OFFSET) == CULPRIT and self.first_time() and not handler.errs()

    def loses_its_worker(self, handler, body):
        if self.worker is None:
            threading.Thread(target=self.supervise, daemon=True).start()
            while self.worker is None:
                time.sleep(0.01)
        if body.get(OFFSET) == CULPRIT:
            threading.Timer(self.number, self.worker.send_signal, [signal.SIGKILL]).start()

    def supervise(self):
        while True:
            self.worker = subprocess.Popen(["sleep", "600"])
            self.worker.wait()

    def errs_once_and_dies_on_token_ids(self, handler, body):
        tokens = isinstance(body.get("prompt"), list)
        if tokens and body.get(OFFSET, 0) < 0:
            os._exit(1)
        return tokens and self.first_time() and not handler.refuse(500, "warming up")

    def has_three_faults(self, handler, body):
        """Unless a file named for the fault says that it is mended."""

        def broken(name):
            return not (self.folder / name).exists()

        stop, top_k = body.get("stop"), body.get("top_k")
        if broken("offset") and type(body.get(OFFSET)) is int and body[OFFSET] >= 2**31:
            os._exit(1)
        if broken("stop") and isinstance(stop, list) and len(stop) > 100:
            return not handler.refuse(500, HOSTILE)
        if broken("top_k") and type(top_k) is int and not 0 <= top_k < 2**31:
            time.sleep(600)

    def clamps(self, handler, body):
        if not (self.folder / "mended").exists() and body.get(OFFSET, 0) < 0:
            body[OFFSET] = 0

    def ignores_n(self, handler, body):
        if not (self.folder / "mended").exists():
            body.pop("n", None)

    def says_nothing(self, handler, body):
        return body.get(OFFSET) == 0 and not handler.answer(200, {"choices": [{"text": ""}]})


class Unsteady(servers.Habit):
    folder, name, number = "", "", 0

    def __init__(self, **settings):
        super().__init__(**settings)
        self.meddle = getattr(Habits(self.folder, self.number), self.name)

    def on_request(self, exchange, body):
        return body and self.meddle(exchange, body)


def launching(folder, habit, number=0):
    """A URL, and the flag that starts its server."""
    return servers.launching(Unsteady(folder=str(folder), name=habit, number=number))
