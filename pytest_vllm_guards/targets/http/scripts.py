"""What a script needs in order to send the kit's requests to a server by itself."""

from __future__ import annotations

import dataclasses
import json
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from ...checks.calls import is_small
from ...contract import Request
from ...support.redaction import API_KEY_VARIABLE
from .api import Api
from .client import Client
from .dialects import Dialect

_DEEPEST = 20


def spell(
    api: Api, steps: Sequence[Sequence[Request]], key_variable: str, *, exact: bool
) -> dict[str, Any]:
    """`exact`: the script sends just what the kit sent, so it gets the reply that the kit got."""
    unnamed = dataclasses.replace(api, model="$MODEL")
    written = [[_spelled(unnamed, each) for each in step] for step in steps]
    # Load explains no lasting 503 for these.
    small = all(len(step) == 1 and is_small(step[0]) for step in steps)
    facts = {"model": api.model, "key_variable": key_variable, "exact": exact, "small": small}
    return {**facts, "steps": written}


def unsteered(dialect: Dialect, steps: Sequence[Sequence[Request]]) -> dict[str, Any]:
    """For a weightless engine's server, without the steering that only a stand-in obeys."""
    requests = [each for step in steps for each in step]
    if any(each.drafts or each.says or each.form == "embeddings" for each in requests):
        return {}
    api = Api(Client("http://127.0.0.1"), dialect, "", lambda request: {})
    exact = not any(each.logits for each in requests)
    return {"server": spell(api, steps, API_KEY_VARIABLE, exact=exact)}


def run(file: str, url: str) -> tuple[int, str]:
    """The kit has judged the URL already."""
    command = [sys.executable, "-I", file, url, "--allow-remote"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return done.returncode, done.stdout + done.stderr


def _spelled(api: Api, request: Request) -> list[Any]:
    route, body = api.written(request)
    text = body.decode(errors="surrogateescape")
    readable = text if request.form == "raw" else _readable(text)
    return [route, readable, request.hang_up] if request.hang_up else [route, readable]


def _readable(text: str) -> Any:
    """As an object, unless a malformed or deep schema stands in it."""
    try:
        return json.loads(text) if text.count("{") < _DEEPEST else text
    except (ValueError, RecursionError):
        return text
