"""Lets one server try each parser, as a start for each would take minutes in all.

A server's parsers live in the state of its app. For each parser the engine's own code builds that
state anew, from the arguments that would have named it. The core is not told, so it holds a reply
to its grammar from the first token, as it does when started with no reasoning parser.
"""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ...contract import Request, Unsupported
from .shared import shared

_WANTED, _REFUSAL = "parser", "parser-refusal"


@contextlib.contextmanager
def serving(requests: Sequence[Request]) -> Iterator[None]:
    """Meanwhile the server has the parser that these requests name."""
    (parser, *others) = {each.parser for each in requests}
    if others:
        raise Unsupported("requests side by side share their parser")
    if not parser:
        yield
        return
    shared(_WANTED).write_text(parser)
    try:
        yield
    finally:
        shared(_WANTED).write_text("")
        if (refusal := shared(f"{_REFUSAL}-{parser.encode().hex()}")).exists():
            raise Unsupported(f"the server does not start with {parser}: {refusal.read_text()}")


class Switch(abc.ABC):
    """An ASGI middleware."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._states: dict[str, Any] = {}

    @abc.abstractmethod
    async def build(self, state: Any, parser: str) -> None:
        """Gives a copy of the server's first state this parser."""

    def enter(self, parser: str) -> None:  # noqa: B027
        """For what the engine keeps outside that state."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and shared(_WANTED).exists():
            server, parser = scope["app"], shared(_WANTED).read_text()
            first = self._states.setdefault("", server.state)
            self.enter(parser)
            if parser not in self._states:
                self._states[parser] = await self._state_with(parser, first)
            server.state = self._states[parser]
        await self._app(scope, receive, send)

    async def _state_with(self, parser: str, first: Any) -> Any:
        state = type(first)(dict(first._state))
        try:
            await self.build(state, parser)
        except Exception as error:
            shared(f"{_REFUSAL}-{parser.encode().hex()}").write_text(str(error))
            return first
        return state
