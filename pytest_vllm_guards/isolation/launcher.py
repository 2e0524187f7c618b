"""Makes processes that hold a prepared target: forked from one import, or else spawned."""

from __future__ import annotations

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..support.redaction import Censor
from .process import Process

_PACKAGE = Path(__file__).parents[1]
_SCRIPT = """\
import sys
if sys.version_info < (3, 10):
    sys.exit("The engine's interpreter must be Python 3.10 or later.")
if sys.flags.optimize:
    from pytest_vllm_guards.isolation.bytecode import reuse_plain_bytecode
    reuse_plain_bytecode()
if __name__ == "__main__":
    from pytest_vllm_guards.isolation.host import main
    main()
"""


@dataclasses.dataclass(frozen=True)
class Location:
    """Where the engine's interpreter finds a target."""

    module: str
    attribute: str
    folders: tuple[str, ...] = ()
    """Put first on the module search path."""
    fallback: str | None = None
    """The file of the module's top package, in case the interpreter does not find it."""


def linked_kit(parent: Path) -> Path:
    """A folder for an engine's path, with the kit and no other package."""
    kit = parent / "kit"
    kit.mkdir()
    (kit / _PACKAGE.name).symlink_to(_PACKAGE)
    return kit


class Launcher:
    def __init__(
        self,
        python: str,
        location: Location,
        options: Mapping[str, Any],
        guards: Sequence[str],
        timeout: float,
        censor: Censor | None = None,
    ) -> None:
        self._python = python
        self._target = {"location": location, "options": options, "guards": guards}
        self._timeout, self.censor = timeout, censor or Censor()
        self._parents: dict[bool, Process] = {}
        self._loading: dict[bool, Process] = {}
        self._scratch = Path(tempfile.mkdtemp(prefix="guards-"))
        kit = linked_kit(self._scratch)
        self._script = kit / "vllm_guards_host.py"
        self._script.write_text(_SCRIPT)
        self._environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(kit)])),
            "PYTHONUNBUFFERED": "1",
            # Request IDs pass through an engine's sets, whose order would make its schedule vary.
            "PYTHONHASHSEED": "0",
            "TMPDIR": str(self._scratch),
        }

    def preload(self, optimize: bool) -> None:
        """Begin an import that will be needed later, if the target is one that forks."""
        if optimize not in self._parents and optimize not in self._loading:
            self._loading[optimize] = self._spawn(optimize, only_to_fork=True)

    def can_fork(self, optimize: bool) -> bool:
        return optimize in self._parents

    def launch(self, optimize: bool, waiting: Callable[[], None]) -> Process:
        """On failure the exception's `output` holds what the process printed."""
        process = None
        try:
            if optimize not in self._parents:
                preloaded = self._loading.pop(optimize, None)
                process = preloaded or self._spawn(optimize)
                if not process.receive(self._timeout, waiting):
                    if not preloaded:
                        return process
                    process.close()
                    return self.launch(optimize, waiting)
                self._parents[optimize] = process
            process = Process(self.censor)
            process.fork_from(self._parents[optimize], self._timeout)
        except BaseException as error:
            if process is not None:
                error.output = process.take_output()  # type: ignore[attr-defined]
                process.close()
            raise
        return process

    def close(self) -> None:
        for process in (*self._parents.values(), *self._loading.values()):
            process.close()
        self._parents.clear()
        self._loading.clear()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _spawn(self, optimize: bool, *, only_to_fork: bool = False) -> Process:
        process = Process(self.censor)
        # Through the environment, so that the engine's own subprocesses are optimized too.
        level = {"PYTHONOPTIMIZE": "1"} if optimize else {}
        try:
            process.spawn([self._python, str(self._script)], {**self._environment, **level})
        except BaseException:
            process.close()
            raise
        process.send("load", self._timeout, only_to_fork=only_to_fork, **self._target)
        return process
