"""Puts requests to a server's routes."""

from __future__ import annotations

import concurrent.futures
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...contract import Rejected, Reply, Request
from .bodies import written
from .client import Client, Late, Progress
from .dialects import Dialect
from .replies import read_cancelled, read_reply

_STAGGER_SECONDS, _STREAM_SECONDS = 0.002, 1.0
_PATIENCE_SECONDS = 3.0  # With a costly request. Closing its connection cancels it.


class Api:
    def __init__(
        self,
        client: Client,
        dialect: Dialect,
        model: str,
        steer: Callable[[Request, int], Mapping[str, Any]],
        *,
        chat_only: bool = False,
    ) -> None:
        """`steer` gives the fields that stand for a request's logits, drafts and embeddings."""
        self._client, self._dialect, self._model, self._steer = client, dialect, model, steer
        self._chat_only = chat_only

    def generate(
        self,
        request: Request,
        batch_size: int = 1,
        *,
        bounded: bool = False,
        progress: Progress | None = None,
    ) -> Reply:
        if self._chat_only or any(each in request.params for each in self._dialect.chat_only):
            text = request.prompt if isinstance(request.prompt, str) else "hello"
            request = dataclasses.replace(request, prompt=text, form="chat")
        route, body = written(request, self._dialect, self._model, self._steer(request, batch_size))
        seconds = self._client.timeout if bounded else None
        if request.costly:
            seconds = min(_PATIENCE_SECONDS, self._client.timeout / 2)
        try:
            response = self._client.exchange(route, body, seconds=seconds, progress=progress)
        except Late as late:
            if not request.costly:
                raise
            return read_cancelled(late.response)
        try:
            return read_reply(response, stream=request.stream, echo="echo" in request.params)
        except Rejected as refusal:
            words = f"{refusal.parameter} {refusal}"
            for name in request.params:  # The checks know a parameter by the kit's name for it.
                if name in self._dialect.names and self._dialect.names[name] in words:
                    refusal.parameter = name
            raise

    def generate_batch(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        """In order. Each is sent whole, and a stream has begun, before the next is sent."""

        def answer(request: Request, progress: Progress) -> Reply | Exception:
            try:
                return self.generate(request, len(requests), progress=progress)
            except Exception as error:
                return error
            finally:
                progress.sent.set()
                progress.begun.set()

        with concurrent.futures.ThreadPoolExecutor(len(requests)) as threads:
            futures = []
            for request in requests:
                futures.append(threads.submit(answer, request, progress := Progress()))
                progress.sent.wait()
                progress.begun.wait(_STREAM_SECONDS if request.stream else _STAGGER_SECONDS)
        return [each.result() for each in futures]
