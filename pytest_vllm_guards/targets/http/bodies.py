"""Writes a request in a server's dialect."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from typing import Any

from ...contract import Request
from .dialects import Dialect

_BESIDE_SAMPLING = ("model", "priority", "cache_salt", "request_id", "stream", "stream_options")


def written(
    request: Request, dialect: Dialect, model: str, steering: Mapping[str, Any]
) -> tuple[str, bytes]:
    """The route and the body. NaN and infinities go out as Python's servers read them."""
    chat = request.form == "chat"
    body: dict[str, Any] = {"model": model}
    if chat:
        body["messages"] = [{"role": "user", "content": request.prompt}]
    else:
        body["prompt"] = request.prompt
    if request.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    params: dict[str, Any] = {}
    for name in request.params:
        params |= copy.deepcopy(dict(dialect.companions.get(name, {})))
    embedded = {}
    for name, value in {**params, **request.params}.items():
        if name in dialect.embedded and isinstance(value, str):
            embedded[json.dumps(f"\0{name}")], value = value, f"\0{name}"
        if chat and name == "logprobs":
            body["logprobs"], name = True, "top_logprobs"
        _put(body, dialect.names.get(name, name), value)
    body |= steering
    if request.route:
        route, body = dialect.token_routes[request.route], _for_a_token_route(body)
    else:
        route = "/v1/chat/completions" if chat else "/v1/completions"
        body = {**dialect.extras, **body}
    text = json.dumps(body)
    for placeholder, value in embedded.items():
        text = text.replace(placeholder, value)
    return route, text.encode(errors="backslashreplace")


def _put(body: dict[str, Any], path: str, value: Any) -> None:
    *parents, last = path.split(".")
    place: Any = body
    for parent in parents:
        place = place[0] if parent == "0" else place.setdefault(parent, {})
    place[last] = value


def _for_a_token_route(body: dict[str, Any]) -> dict[str, Any]:
    outer = {name: body.pop(name) for name in _BESIDE_SAMPLING if name in body}
    if steering := [name for name in body if name.endswith("_xargs")]:
        body["extra_args"] = body.pop(steering[0])
    return {**outer, "token_ids": body.pop("prompt"), "sampling_params": body}
