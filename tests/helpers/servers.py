"""Starts the mock server: in this process, or in one of its own.

    with serving(ReadsAStaleBlock(block_size=256, context=2048)) as server: ...  # server.url
    project.guards(*launching(DiesOfASeed()))

A habit is a `Habit`, or the name of one in habits.py. Keywords are settings of the habit.
"""

import contextlib
import importlib
import json
import os
import shlex
import socket
import subprocess
import sys
import threading
import time

import habits
from mock_server.habit import Habit
from mock_server.server import OFFSET, Server

__all__ = ["KEY", "OFFSET", "Habit", "command", "launching", "running", "serving"]

KEY = habits.KEY


def _habit(habit, settings):
    habit = habit if isinstance(habit, Habit) else habits.named(habit)
    return type(habit)(**habit.settings | settings) if settings else habit


@contextlib.contextmanager
def serving(habit="", *, engine=None, meddle=None, **settings):
    """`meddle` is a function that does what `Habit.on_request` does.

    `engine` is a reference engine with a fault in its checks, its sampler or its routing.
    """
    with Server(0, _habit(habit, settings), engine, meddle) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def command(habit="", **settings):
    """A URL, and the command that starts its server, which imports the habit's module."""
    habit = _habit(habit, settings)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    kind = type(habit)
    module = sys.modules[kind.__module__].__file__
    words = [sys.executable, __file__, str(port), module, kind.__name__, json.dumps(habit.settings)]
    return f"http://127.0.0.1:{port}", shlex.join(words)


def launching(habit="", **settings):
    """A URL, and the flag with which the kit starts its server."""
    url, words = command(habit, **settings)
    return url, f"--vllm-guards-launch={words}"


@contextlib.contextmanager
def running(url, command):
    """The server of any command, in a process of its own."""
    import psutil  # Not at the top, where each launch of the mock would pay for them.

    from pytest_vllm_guards.targets.http.client import Client

    with subprocess.Popen(shlex.split(command)) as server:
        try:
            while not Client(url).is_listening():
                assert server.poll() is None
                time.sleep(0.02)
            yield url
        finally:
            for each in [*psutil.Process(server.pid).children(recursive=True), server]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()


def main(port, file, name, settings):
    folder, module = os.path.split(file.removesuffix(".py"))
    if module == "habit":
        kind = Habit
    else:
        sys.path.append(folder)
        kind = getattr(importlib.import_module(module), name)
    server = Server(int(port), kind(**json.loads(settings)))
    server.is_launched = True
    server.serve_forever()


if __name__ == "__main__":
    sys.modules["servers"] = sys.modules["__main__"]  # A habit's module imports it.
    main(*sys.argv[1:5])  # A test may add flags of its own.
