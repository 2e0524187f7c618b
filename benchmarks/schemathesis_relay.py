"""Runs Schemathesis against a loopback relay, which hands each request to a watched engine."""

from __future__ import annotations

import contextlib
import http.server
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from relay_targets import raw

from pytest_vllm_guards.contract import Unsupported, routes
from pytest_vllm_guards.execution.engine import Engine

ROUTES = (*(path for it in routes.ROUTES.values() for path in it.paths), "/inference/v1/generate")
FETCHES = re.compile(r"image|audio|video|media|transfer|(^|_)(url|file|mm|features)(_|$)")
"""Fields that could make a server open a file or a connection. Neither tool gets them."""
_ADDRESS = re.compile(r"://|^\s*(file|data):", re.IGNORECASE)
_INPUTS = ("prompt", "messages", "token_ids", "input")
_SETTINGS = "[phases.coverage]\nunexpected-methods = []\n"


def fetch(engine: Engine, path: str) -> Any:
    return json.loads(json.loads(engine.send([raw(path)])[0].reply.text or "")[1])


def prepared(document: dict[str, Any], model: str) -> dict[str, Any]:
    """The inference routes, with what a request needs to get past validation."""
    document = dict(_without_fetches(document))
    document["paths"] = {k: v for k, v in document["paths"].items() if k in ROUTES}
    for route in document["paths"].values():
        whole = route["post"]["requestBody"]["content"]["application/json"]["schema"]
        for body in whole.get("anyOf", [whole]):
            if "$ref" in body:
                body = document["components"]["schemas"][body["$ref"].rpartition("/")[2]]
            _require_an_input(body, model)
    return document


def _require_an_input(body: dict[str, Any], model: str) -> None:
    fields = body["properties"]
    fields["model"] = {"type": "string", "enum": [model]}
    inputs = [each for each in _INPUTS if each in fields]
    body["required"] = sorted({*body.get("required", ()), "model", *inputs})
    for name in inputs:
        _require_content(fields[name])


def _require_content(schema: dict[str, Any]) -> None:
    schema.pop("default", None)
    if "anyOf" in schema:
        schema["anyOf"] = [each for each in schema["anyOf"] if each.get("type") != "null"]
    for each in schema.get("anyOf", [schema]):
        if least := {"string": "minLength", "array": "minItems"}.get(each.get("type")):
            each[least] = 1


def _without_fetches(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_without_fetches, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: _without_fetches(value) for key, value in schema.items()}
    for key in ("properties", "required"):
        if isinstance(named := kept.get(key), dict):
            kept[key] = {k: v for k, v in named.items() if not FETCHES.search(k)}
        elif isinstance(named, list):
            kept[key] = [each for each in named if not FETCHES.search(str(each))]
    for key in ("anyOf", "oneOf"):
        if isinstance(kept.get(key), list):
            kept[key] = [each for each in kept[key] if not _is_media(each)] or kept[key]
    return kept


def _is_media(schema: Any) -> bool:
    return bool(re.search("Image|Audio|Video|File", str(schema.get("$ref"))))


def could_fetch(value: Any) -> bool:
    """The document names no such field, but Schemathesis also makes up names of its own."""
    if isinstance(value, dict):
        return any(FETCHES.search(key) or could_fetch(each) for key, each in value.items())
    if isinstance(value, list):
        return any(map(could_fetch, value))
    return isinstance(value, str) and bool(_ADDRESS.search(value))


def _answer(engine: Engine, path: str, body: bytes) -> tuple[int, str]:
    fields = None
    with contextlib.suppress(ValueError):
        fields = json.loads(body)
    if path not in ROUTES or not body or could_fetch(fields):
        return 400, "{}"
    # The kit's rule for its own search: a large `n`, or a real model, may be merely slow.
    slow = not engine.description.cpu_only or (isinstance(fields, dict) and "n" in fields)
    try:
        (result,) = engine.send([raw(path, body, costly=slow)])
    except Unsupported:  # It was merely slow.
        return 200, "{}"
    if result.outcome not in ("accepted", "rejected"):
        return 500, json.dumps({"error": {"message": result.message}})
    status, text = json.loads(result.reply.text or result.message)
    return status, text


def run(
    program: str,
    engine: Callable[[], Engine],
    document: dict[str, Any],
    *,
    seconds: int,
    seed: int,
    going: Callable[[], bool],
) -> str:
    """Returns what Schemathesis printed."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, text = _answer(engine(), self.path, body)
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(text.encode(errors="replace"))

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with (
        tempfile.TemporaryDirectory() as folder,
        http.server.HTTPServer(("127.0.0.1", 0), Handler) as relay,
        Path(folder, "output").open("w+") as output,
    ):
        Path(folder, "openapi.json").write_text(json.dumps(document))
        Path(folder, "schemathesis.toml").write_text(_SETTINGS)
        options = {
            "url": f"http://127.0.0.1:{relay.server_port}",
            "checks": "not_a_server_error",
            "max-time": seconds,
            "seed": seed,
            "request-timeout": 600,  # The relay answers for a hung server.
            "max-redirects": 0,
            "suppress-health-check": "all",
            "generation-database": "none",
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        tool = subprocess.Popen(
            [program, "run", "openapi.json", *flags, "--continue-on-failure", "--no-shrink"],
            cwd=folder,
            env={**direct, "DO_NOT_TRACK": "1", "SCHEMATHESIS_TELEMETRY": "false"},
            stdout=output,
            stderr=output,
        )
        relay.timeout = 0.1
        try:
            while going() and tool.poll() is None:
                relay.handle_request()
        finally:
            tool.kill()
            tool.wait()
        output.seek(0)
        return output.read()
