"""The weightless real vLLM for a test's own requests, in a process of its own."""

from __future__ import annotations

from collections.abc import Sequence

from ..checks.scenario import Answer
from ..contract import Config, Description, Request
from ..execution.engine import Engine
from ..execution.pool import Pool

__all__ = ["WeightlessEngine"]

_PLAIN = Config()


class WeightlessEngine:
    """What the `guards_engine` fixture hands out. A crash or a hang is an outcome, not an error.

    The engine starts at the first call, and again after it dies or when `config` changes.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def describe(self, config: Config = _PLAIN) -> Description:
        return self._only(config).description

    def generate(self, request: Request, config: Config = _PLAIN) -> Answer:
        return self.generate_batch([request], config)[0]

    def generate_batch(self, requests: Sequence[Request], config: Config = _PLAIN) -> list[Answer]:
        return self._only(config).send(requests) if requests else []

    def _only(self, config: Config) -> Engine:
        self._pool.keep_only({config})
        return self._pool.get(config)
