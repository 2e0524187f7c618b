"""Spells requests for scripts that need no kit, and runs them on the weightless engine."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import runpy
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from ....contract import Request
from ...http import scripts
from ...http.dialects import DIALECTS
from ...weightless import late_imports
from ..compat import parameters, release, server
from ..starting import Start


def spell(steps: Sequence[Sequence[Request]], frontend: str) -> dict[str, Any]:
    forms = scripts.unsteered(DIALECTS["vllm"], steps)
    requests = [each for step in steps for each in step]
    if forms and frontend == "offline" and not any(each.is_body for each in requests):
        forms["server"]["exact"] = False
        if len(requests) == len(steps):
            calls = [list(map(parameters.library_call, step)) for step in steps]
            forms["library"] = {"model": release.package(), "steps": calls, "exact": False}
    return forms


def run(form: str, file: str, start: Start) -> tuple[int, str]:
    if form == "server":
        port = start.server(start.options.frontend).client.port
        late_imports.note()
        return scripts.run(file, f"http://127.0.0.1:{port}")
    arguments = start.arguments
    with tempfile.TemporaryFile("w+", errors="replace") as output:

        def main() -> None:
            sys.argv = [file, arguments["model"], json.dumps(server.for_the_library(arguments))]
            with contextlib.redirect_stdout(output):
                runpy.run_path(file, run_name="__main__")

        # Forked, because this process has imported the engine already.
        script = multiprocessing.get_context("fork").Process(target=main)
        script.start()
        script.join()
        output.seek(0)
        return script.exitcode or 0, output.read()
