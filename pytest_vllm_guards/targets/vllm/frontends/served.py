"""The served front ends: requests go over HTTP to the real `vllm serve`, Python or Rust."""

from __future__ import annotations

import base64
import functools
import io
import multiprocessing
import os
import sys
from collections.abc import Mapping
from typing import Any

from ....contract import Request
from ....isolation.keeper import children
from ...http import openapi
from ...http.client import free_port
from ...http.dialects import DIALECTS, OFFSET
from ...weightless import shared
from ...weightless.server import MODEL, ForkedServer, cpu_seconds, flags, pace
from ..compat import parameters, release, server
from ..probes import witness


class ServedFrontEnd(ForkedServer):
    def __init__(self, engine_args: Mapping[str, Any], *, rust: bool, paced: bool = False) -> None:
        command = f"{release.package()} serve"
        self.name = f"{command}, with the {'Rust' if rust else 'Python'} front end"
        os.environ[release.variable("USE_RUST_FRONTEND")] = str(int(rust))
        port = free_port()
        own = {"host": "127.0.0.1", "port": port, "served_model_name": MODEL}
        arguments = {**server.token_route_switch(), **engine_args, **own}
        words = [arguments.pop("model"), *flags(arguments, negatable=True)]
        super().__init__(command, DIALECTS["vllm"], port, lambda: _serve(words, paced))
        assert self.process.pid is not None
        # The engine core is Python too. The Rust front end is the child that is not.
        self._processes = [self.process.pid, *filter(_is_native, children(self.process.pid))]

    def steering_fields(self, request: Request, extra: Mapping[str, str]) -> dict[str, Any]:
        fields: dict[str, Any] = {f"{release.package()}_xargs": extra} if extra else {}
        if request.form == "embeddings":
            import torch

            saved = io.BytesIO()
            torch.save(torch.zeros(len(request.prompt), witness.facts().hidden_size), saved)
            fields |= {"prompt": None, "prompt_embeds": base64.b64encode(saved.getvalue()).decode()}
        return fields

    @functools.cached_property
    def own_tokenizer(self) -> Any:
        return release.module("tokenizers").get_tokenizer(witness.facts().tokenizer)

    def surface(self) -> dict[str, Any]:
        fields = shared.once_a_run(
            "fields", lambda: openapi.surface(self.client.ask("/openapi.json"), self.dialect)
        )
        if not parameters.knows_offsets():
            del fields[OFFSET]
        return {"fields": fields, "routes": ["chat", *self.dialect.token_routes]}

    def cpu_seconds(self) -> float:
        return cpu_seconds(self._processes)


def _serve(words: list[str], paced: bool) -> None:
    if paced:
        pace(release.module("v1.engine.core_client").AsyncMPClient, "get_output_async", turns=4)
    sys.argv = [release.package(), "serve", *words]
    try:
        release.module("entrypoints.cli.main").main()
    finally:  # Or this process would wait for a core that the server has left behind.
        for child in multiprocessing.active_children():
            child.kill()


def _is_native(pid: int) -> bool:
    try:
        return not os.path.samefile(f"/proc/{pid}/exe", "/proc/self/exe")
    except OSError:
        return False
