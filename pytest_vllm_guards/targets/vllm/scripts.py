"""Says how a maintainer would start the engine, and runs findings' scripts on it."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import os
import runpy
import sys
import tempfile
from collections.abc import Sequence

from ..http.scripts import Access, run
from ..weightless import late_imports
from ..weightless.scripts import Arguments, typed
from . import variables
from .compat import imports, release, server
from .frontends.served import ServedFrontEnd
from .starting import Start

__all__ = ["access", "run", "run_in_the_library", "serve"]

# With their defaults, the arguments by which the kit switches a feature on for its checks.
_SWITCHES = {
    **dict.fromkeys(("enable_prompt_embeds", "enable_mm_embeds", "enable_auto_tool_choice"), False),
    **dict.fromkeys(("speculative_config", "structured_outputs_config", "async_scheduling")),
    **dict.fromkeys(("tool_call_parser", "reasoning_parser")),
    **dict.fromkeys(("enable_return_routed_experts", "enable_prompt_tokens_details"), False),
}


def access(start: Start) -> Access:
    frontend = start.options.frontend
    given = _arguments(start).typed(negatable=True)
    given["switches"] += map("=".join, variables.for_config(start.config, frontend).items())
    if frontend == "rust":
        given["flags"].append(f"{release.variable('USE_RUST_FRONTEND')}=1")
    # The class LLM has no token route, and to look for the flag would import the server.
    opening = [] if frontend == "offline" else typed(server.token_route_switch(), negatable=True)
    return Access(
        dialect="vllm",
        served=frontend != "offline" or bool(start.config.task),
        command=f"{release.package()} serve MODEL",
        route_flags={"generate": opening[0]} if opening else {},
        **given,
    )


def serve(start: Start, form: str) -> str:
    """Gives its URL."""
    imports.import_engine(serving=True)
    for name, value in variables.for_config(start.config, start.options.frontend).items():
        os.environ[name] = "0" if form == "default" else value
    rust = start.options.frontend == "rust"
    front = ServedFrontEnd(_arguments(start).of_a_server(form), rust=rust, paced=not rust)
    late_imports.note()
    return f"http://127.0.0.1:{front.client.port}"


def run_in_the_library(start: Start, words: Sequence[str]) -> tuple[int, str]:
    """Forked, because this process has imported the engine already."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:

        def main() -> None:
            arguments = server.for_the_library(start.arguments)
            sys.argv = [*words, arguments["model"], json.dumps(arguments)]
            with contextlib.redirect_stdout(output):
                runpy.run_path(words[0], run_name="__main__")

        script = multiprocessing.get_context("fork").Process(target=main)
        script.start()
        script.join()
        output.seek(0)
        return script.exitcode or 0, output.read()


def _arguments(start: Start) -> Arguments:
    return Arguments(start.arguments, start.options.engine_args, _SWITCHES)
