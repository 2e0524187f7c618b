"""The fields of the server's routes, read from its application with no server running."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....contract.routes import USUAL_ROUTES
from ...http import openapi
from . import release

_POOLING = ("embed", "scoring", "score")


@contextlib.contextmanager
def read_meanwhile(file: Path) -> Iterator[None]:
    """In a process of its own, while the engine starts, so that it adds nothing to the wait."""
    reader = multiprocessing.get_context("fork").Process(target=_write, args=(file,))
    reader.start()
    try:
        yield
    finally:
        reader.join()


def surface(file: Path) -> dict[str, Any]:
    """As fields of a `Description`."""
    return dict(json.loads(file.read_text())) if file.exists() else {}


def _write(file: Path) -> None:
    try:
        found = openapi.routes_surface(_document())
    except Exception as error:
        told = "The kit could not read the routes' own fields, and checks only the usual ones"
        found = {"notices": [f"{told}: {error!r}"]}
    draft = file.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(found))
    draft.replace(file)


def _document() -> Any:
    build = release.find("build_app", "entrypoints.launchers.app", "entrypoints.openai.api_server")
    if build is None:
        raise LookupError("the server has no build_app where the kit looks for it")
    parser = release.module("utils.argparse_utils").FlexibleArgumentParser()
    arguments = release.module("entrypoints.cli.serve").make_arg_parser(parser).parse_args([])
    application = build(arguments, ("generate",))
    for each in _POOLING:  # The application takes these only from a model that is loaded.
        if home := release.optional_module(f"entrypoints.pooling.{each}.api_router"):
            application.include_router(home.router)
    wanted = {path for route in USUAL_ROUTES.values() for path in route.paths}
    routes = application.router.routes
    routes[:] = (each for each in routes if getattr(each, "path", None) in {None, *wanted})
    return application.openapi()
