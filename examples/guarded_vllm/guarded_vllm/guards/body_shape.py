"""Refuse an HTTP body whose `structured_outputs` is no object.

A validator of vLLM's looks into it before pydantic has checked its type, and the answer is a 500.
"""

import contextlib
from argparse import Namespace
from types import ModuleType
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.requests import HTTPConnection
from vllm.exceptions import VLLMValidationError

from ..hooks import Original, when_imported, wrap


def install() -> None:
    when_imported("vllm.entrypoints.launchers.app", patch)


def patch(launcher: ModuleType) -> None:
    wrap(launcher, "register_api_routers", check_on_every_route)


def check_on_every_route(register: Original, args: Namespace, app: FastAPI, *more: Any) -> None:
    app.router.dependencies.append(Depends(check_body))
    register(args, app, *more)


async def check_body(connection: HTTPConnection) -> None:
    """FastAPI runs this after it has parsed the body, and before it validates it."""
    body = None
    is_json = connection.headers.get("content-type", "").lower().startswith("application/json")
    if is_json and isinstance(connection, Request):
        with contextlib.suppress(ValueError):  # A route that takes no body may get an empty one.
            body = await connection.json()
    if isinstance(body, dict) and not isinstance(body.get("structured_outputs"), dict | None):
        message = "structured_outputs must be an object."
        raise VLLMValidationError(message, parameter="structured_outputs")
