"""What `vllm serve` offers, and what it answers to an exception."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from . import release


def token_route_switch() -> dict[str, bool]:
    """The argument of `serve` that opens its token route, where that is closed by default."""
    return {"enable_scale_out": True} if "enable_scale_out" in _own_arguments() else {}


def for_the_library(engine_args: Mapping[str, Any]) -> dict[str, Any]:
    """Without the arguments that only the server takes, such as a tool parser."""
    library = {
        *inspect.signature(release.module().LLM.__init__).parameters,
        *release.fields(release.module("engine.arg_utils").EngineArgs),
    }
    only_served = set() if engine_args.keys() <= library else _own_arguments() - library
    return {name: value for name, value in engine_args.items() if name not in only_served}


def _own_arguments() -> set[str]:
    parser = getattr(release.module("entrypoints.cli.serve"), "make_arg_parser", None)
    arguments = getattr(inspect.getmodule(parser), "FrontendArgs", None)
    return release.fields(arguments) if arguments else set()


def rust_binary() -> Path | None:
    given = os.environ.get(release.variable("RUST_FRONTEND_PATH"), "auto")
    path = (
        Path(release.module().__file__).with_name(f"{release.package()}-rs")
        if given == "auto"
        else Path(given)
    )
    return path if path.is_file() else None


def http_status(error: Exception, *, in_engine: bool) -> int | None:
    """By the server's own code, or None if that is not found.

    `in_engine` means after rendering. The server is then in `AsyncLLM.generate`, which lets
    only some exceptions through and wraps the others.
    """
    respond = release.find("create_error_response", "entrypoints.serve", "entrypoints.utils")
    if respond is None:
        return None
    if in_engine:
        engine = mock.Mock(add_request=mock.Mock(side_effect=error), log_requests=False)
        generate = release.module("v1.engine.async_llm").AsyncLLM.generate
        try:
            anext(generate(engine, "", None, "0")).send(None)
        except Exception as passed_on:
            error = passed_on
    return int(respond(error).error.code)


def error_of(output: Any) -> Exception | None:
    """What the server raises for an output of the core that carries an error."""
    error = getattr(output, "error", None)
    return error.to_exception() if error else None
