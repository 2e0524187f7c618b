"""A server that the kit starts. It is a child of the engine's process, and so ends with it."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time

import psutil

from ...contract import EngineDied, InternalError
from ...errors import GuardsError
from .client import Client, Late

_QUIET = ("DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS")
_RELEASE_SECONDS = 3.0


class Launch:
    def __init__(self, command: str, client: Client) -> None:
        """Returns when the server is ready. The kit's limit on a start bounds the wait."""
        self._client = client
        deadline = time.monotonic() + _RELEASE_SECONDS  # The last launch may still be dying.
        while client.is_listening():
            if time.monotonic() > deadline:
                raise GuardsError(
                    f"something listens on port {client.port} already, and the checks would "
                    "judge it in place of the launched server. Stop it, or use another port"
                )
            time.sleep(0.05)
        environment = {**dict.fromkeys(_QUIET, "1"), **os.environ}
        self._shell = subprocess.Popen(command, shell=True, env=environment)
        while not self._is_ready():
            time.sleep(0.05)

    def _is_ready(self) -> bool:
        """An exit code of 0 is no failure: the command may have left the server running."""
        with contextlib.suppress(InternalError, EngineDied, Late):
            if self._client.exchange("/v1/models", seconds=self._client.timeout).status != 503:
                return True
        if code := self._shell.poll():
            raise GuardsError(f"the launch command exited with code {code}")
        if code == 0 and not self._processes():
            raise GuardsError("the launch command ended, and left no server running")
        return False

    def listeners(self) -> list[psutil.Process]:
        """None of the launch's processes listens if the server is in a container, say."""
        found = []
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                ports = [e.laddr.port for e in process.net_connections() if e.status == "LISTEN"]
                found += [process] if self._client.port in ports else []
        return found

    def is_optimized_python(self) -> bool:
        """Whether `python -O` reached the server."""
        for process in self.listeners():
            with contextlib.suppress(psutil.Error):
                python = "python" in os.path.basename(process.exe()).lower()
                deaf = {"-E", "-I"} & set(process.cmdline()[1:3])
                return python and not deaf and bool(process.environ().get("PYTHONOPTIMIZE"))
        return False

    def stop(self) -> None:
        """Ask first, so that a wrapper such as `docker run` can take its server with it."""
        processes = self._processes()
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    end(process)
            _, processes = psutil.wait_procs(processes, _RELEASE_SECONDS)

    def _processes(self) -> list[psutil.Process]:
        # Orphans fall to the keeper, which is this process's parent.
        family = psutil.Process(os.getppid()).children(recursive=True)
        return [each for each in family if each.pid != os.getpid()]
