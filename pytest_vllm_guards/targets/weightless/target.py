"""What the targets that run an engine without weights have in common."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from ...contract import GrammarCall, Reply, Request, Target
from ...contract.requirements import CORE, OF_CACHES
from . import parser_switch, spy


class FrontEnd(abc.ABC):
    """A way into a started engine."""

    own_tokenizer: Any

    @abc.abstractmethod
    def serve(self, requests: Sequence[Request]) -> list[Reply | Exception]:
        """Side by side, submitted in order."""

    @abc.abstractmethod
    def cpu_seconds(self) -> float:
        """Of all that prepares requests and replies."""

    def generate(self, request: Request) -> Reply:
        (answer,) = self.serve([request])
        if isinstance(answer, Exception):
            raise answer
        return answer


class WeightlessTarget(Target):
    _front: FrontEnd
    _url = ""
    """Of the server that this process has started for findings' scripts."""

    def _needs_routes(self) -> bool:
        """A server's OpenAPI document takes seconds to make, and some guards do not read it."""
        return self.selected_guards is None or not set(self.selected_guards) <= {*CORE, *OF_CACHES}

    def _needs_syntaxes(self) -> bool:
        """To learn them, each parser must be imported."""
        return self.selected_guards is None or "calls" in self.selected_guards

    def generate(self, request: Request) -> Reply:
        with parser_switch.serving([request]):
            return self._front.generate(request)

    def generate_batch(self, requests: Sequence[Request]) -> Sequence[Reply | Exception]:
        with parser_switch.serving(requests):
            return self._front.serve(requests)

    def grammar_calls(self) -> Sequence[GrammarCall]:
        return spy.take_calls()

    def front_end_seconds(self) -> float:
        return self._front.cpu_seconds()
