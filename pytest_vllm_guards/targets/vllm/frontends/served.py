"""The served front ends: requests go over HTTP to the real `vllm serve`, Python or Rust."""

from __future__ import annotations

import base64
import contextlib
import functools
import http.client
import io
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ....contract import Reply, Request
from ....isolation.keeper import children
from ...http import openapi
from ...http.api import Api
from ...http.client import Client, free_port
from ...http.dialects import DIALECTS, OFFSET
from ..compat import parameters, release, server
from ..probes import pacing, steps, witness
from ..probes.steering import extra_arguments

_MODEL = "guards"


class ServedFrontEnd:
    def __init__(self, engine_args: Mapping[str, Any], *, rust: bool, paced: bool = False) -> None:
        self.name = f"{release.package()} serve, with the {'Rust' if rust else 'Python'} front end"
        os.environ[release.variable("USE_RUST_FRONTEND")] = str(int(rust))
        port = free_port()
        own = {"host": "127.0.0.1", "port": port, "served_model_name": _MODEL}
        words = list(_command_line({**server.token_route_switch(), **engine_args, **own}))
        # Forked, because this process has done the server's imports already.
        fork = multiprocessing.get_context("fork")
        self._server = fork.Process(target=_serve, args=(words, paced))
        self._server.start()
        self.client = Client(f"http://127.0.0.1:{port}")
        self._paths: dict[str, str] = {}
        self._wait_until_ready()
        assert self._server.pid is not None
        # The engine core is Python too. The Rust front end is the child that is not.
        self._processes = [self._server.pid, *filter(_is_native, children(self._server.pid))]

    def serve(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        """In order: each has reached the core, or has its answer, before the next is sent."""
        if len(requests) > 1 and all(each.is_body for each in requests):  # No route for tickets.
            return self._api(lambda sent: 0).generate_batch(requests)
        with ThreadPoolExecutor(len(requests)) as threads:
            answers, tickets = [], steps.issue_tickets(requests)
            for request, ticket in zip(requests, tickets, strict=True):
                answers.append(threads.submit(self._answer, request, ticket))
                steps.wait_for_arrival(ticket)
                if request.hang_up:
                    steps.release(tickets)
                    answers[-1].result()
        return [each.result() for each in answers]

    def _answer(self, request: Request, ticket: int) -> Reply | Exception:
        api = self._api(lambda sent: ticket * (sent is request))
        try:
            return steps.with_evidence(api.generate(request), ticket)
        except Exception as error:
            return error
        finally:
            steps.withdraw(ticket)

    def _api(self, ticket_of: Callable[[Request], int]) -> Api:
        def steer(sent: Request) -> dict[str, Any]:
            return _steer(sent, ticket_of(sent), self._tokens_of(sent.says))

        return Api(self.client, DIALECTS["vllm"], _MODEL, steer, paths=self._paths)

    def _tokens_of(self, says: str) -> list[int]:
        if not says:
            return []
        tokenizer = self._own_tokenizer
        return [*tokenizer.encode(says, add_special_tokens=False), tokenizer.eos_token_id]

    @functools.cached_property
    def _own_tokenizer(self) -> Any:
        return self.tokenizer(witness.facts().tokenizer)

    def surface(self) -> dict[str, Any]:
        dialect, document = DIALECTS["vllm"], Path(tempfile.gettempdir(), "openapi.json")
        # The document takes seconds to make, and every start of a run has the same.
        if not document.exists():
            document.write_text(json.dumps(self.client.ask("/openapi.json")))
        fields = openapi.surface(json.loads(document.read_text()), dialect)
        if not parameters.knows_offsets():
            del fields[OFFSET]
        return {"fields": fields, "routes": ["chat", *dialect.token_routes]}

    def has_answered_at(self, route: str) -> bool:
        return route in self._paths

    def close(self) -> None:
        self._server.terminate()
        self._server.join()

    def tokenizer(self, name: str) -> Any:
        return release.module("tokenizers").get_tokenizer(name)

    def cpu_seconds(self) -> float:
        """Linux names the CPU clock of a process by its ID. /proc counts only in 10 ms ticks."""
        seconds = 0.0
        for pid in self._processes:
            with contextlib.suppress(OSError):  # It has died, and the request will say so.
                seconds += time.clock_gettime((~pid << 3) | 2)
        return seconds

    def _wait_until_ready(self) -> None:
        while self._server.is_alive():
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self.client.call("/v1/models").status == 200:
                    return
            time.sleep(0.05)
        raise RuntimeError(f"`{release.package()} serve` exited with code {self._server.exitcode}")


def _command_line(arguments: Mapping[str, Any]) -> Iterator[str]:
    """The arguments of `LLM`, as `vllm serve` takes them."""
    yield arguments["model"]
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if name == "model" or value is None:
            continue
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif isinstance(value, list):
            yield from (f"--{flag}", *map(str, value))
        else:
            yield from (f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value))


def _serve(words: list[str], paced: bool) -> None:
    if paced:
        pacing.install()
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


def _steer(request: Request, ticket: int, says: Sequence[int]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if extra := extra_arguments(request, ticket, says):
        fields[f"{release.package()}_xargs"] = extra
    if request.form == "embeddings":
        import torch

        saved = io.BytesIO()
        torch.save(torch.zeros(len(request.prompt), witness.facts().hidden_size), saved)
        fields |= {"prompt": None, "prompt_embeds": base64.b64encode(saved.getvalue()).decode()}
    return fields
