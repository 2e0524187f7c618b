"""The kit's targets, made to pass on another tool's requests too. Runs in the engine's Python."""

from __future__ import annotations

import dataclasses
import http.client
import json
import traceback

from pytest_vllm_guards.contract import (
    Capability,
    Config,
    Description,
    EngineDied,
    InternalError,
    Rejected,
    Reply,
    Request,
)
from pytest_vllm_guards.targets.http import openapi
from pytest_vllm_guards.targets.http.client import Client, Late
from pytest_vllm_guards.targets.http.dialects import Dialect
from pytest_vllm_guards.targets.http.failures import BadReply
from pytest_vllm_guards.targets.http.replies import read_reply
from pytest_vllm_guards.targets.http.target import HttpTarget
from pytest_vllm_guards.targets.vllm.compat import release
from pytest_vllm_guards.targets.vllm.frontends.served import ServedFrontEnd
from pytest_vllm_guards.targets.vllm.target import VllmTarget

_PATIENCE_SECONDS = 3.0  # As the kit has with its own costly requests.


def raw(path: str, body: bytes = b"", *, costly: bool = False) -> Request:
    """The answer's text or message is the server's status and body, as a JSON pair."""
    return Request(body.decode("latin-1"), route=path, costly=costly)


def is_raw(request: Request) -> bool:
    return (request.route or "").startswith("/")


class Served(VllmTarget):
    def prepare(self) -> None:
        super().prepare()
        # vLLM wraps an unexpected exception in this one, and answers 500 without a word of it.
        wrapper = release.module("v1.engine.exceptions").EngineGenerateError
        initialize = wrapper.__init__

        def telling(error: Exception, *args: object, **kwargs: object) -> None:
            traceback.print_exc()
            initialize(error, *args, **kwargs)

        wrapper.__init__ = telling

    def start(self, config: Config) -> Description:
        """One server for both tools: the kit may not choose a vocabulary or a grammar backend."""
        described = super().start(Config(task="chat"))
        assert isinstance(self._front, ServedFrontEnd)
        if not self._routes.exists():
            found = openapi.routes_surface(self._front.client.ask("/openapi.json"))
            self._routes.write_text(json.dumps(found))
        return dataclasses.replace(
            described,
            capabilities=set(described.capabilities) - {Capability.VOCAB_COST, Capability.SAYS},
            grammar_backends=(),
            configurable=False,
            **self._surface(),
        )

    def generate(self, request: Request) -> Reply:
        assert isinstance(self._front, ServedFrontEnd)
        return _relay(self._front.client, request) if is_raw(request) else super().generate(request)


class Launched(HttpTarget):
    def generate(self, request: Request) -> Reply:
        return _relay(self._client, request) if is_raw(request) else super().generate(request)


def _relay(client: Client, request: Request) -> Reply:
    body = str(request.prompt).encode("latin-1")
    try:
        seconds = _PATIENCE_SECONDS if request.costly else None
        response = client.call(str(request.route), body or None, seconds=seconds)
    except ConnectionRefusedError:
        raise EngineDied("the server no longer accepts connections") from None
    except Late:
        return Reply(cancelled=True, text=json.dumps([200, "{}"]))
    except (OSError, http.client.HTTPException) as error:
        raise InternalError(f"the connection broke: {error!r}") from None
    answer = json.dumps([response.status, response.text])
    try:
        # It raises for a 5xx, also for one inside a stream.
        read_reply(response, Request("", stream=True), Dialect())
    except Rejected:
        raise Rejected(answer) from None
    except BadReply:
        pass
    return Reply(text=answer)
