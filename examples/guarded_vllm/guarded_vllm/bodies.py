"""How a guard sees an HTTP body, before pydantic and vLLM's own validators do."""

import contextlib
from argparse import Namespace
from collections.abc import Callable
from types import ModuleType
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.requests import HTTPConnection

from .hooks import Original, when_imported, wrap

Body = dict[str, Any]

_checks: list[Callable[[Body], None]] = []


def check_bodies(check: Callable[[Body], None]) -> None:
    """Run `check` on each JSON object that comes to any route. It may raise a client error."""
    if not _checks:
        when_imported("vllm.entrypoints.launchers.app", _patch)
    _checks.append(check)


def objects_in(value: object) -> list[Body]:
    """Whatever else a list holds is left for pydantic to refuse."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _patch(launcher: ModuleType) -> None:
    wrap(launcher, "register_api_routers", _on_every_route)


def _on_every_route(register: Original, args: Namespace, app: FastAPI, *more: Any) -> None:
    app.router.dependencies.append(Depends(_check))
    register(args, app, *more)


async def _check(connection: HTTPConnection) -> None:
    """FastAPI runs this after it has parsed the body, and before it validates it."""
    body = None
    is_json = connection.headers.get("content-type", "").lower().startswith("application/json")
    if is_json and isinstance(connection, Request):
        with contextlib.suppress(ValueError):  # A route that takes no body may get an empty one.
            body = await connection.json()
    if isinstance(body, dict):
        for check in _checks:
            check(body)
