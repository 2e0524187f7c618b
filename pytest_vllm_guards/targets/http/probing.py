"""Sends the probes of discovery: waits for a busy server, and keeps a record of all harm."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from ...contract import Busy, EngineDied, Harm, InternalError, Rejected
from ...errors import GuardsError
from .client import Client, Late
from .failures import NotImplementedThere

_T = TypeVar("_T")

LEAST_PATIENCE_SECONDS = 10.0
_LEAST_PAUSE_SECONDS = 0.1


def unanswered(probe: str, got: object) -> GuardsError:
    return GuardsError(f"the server does not answer: the probe {probe} got: {got}")


class Prober:
    def __init__(self, client: Client, relaunch: Callable[[], None] | None) -> None:
        self.client, self.relaunch = client, relaunch
        self.harm: dict[str, Harm] = {}
        self.undecided: set[str] = set()
        """The probes that met harm at both tries, so that no answer says what is offered."""
        self.canary: Callable[[], object] | None = None
        """The first plain request that was served. Until then, the list of models stands in."""
        self._is_stuck = False

    def ask(self, path: str, body: Any = None, name: str = "") -> dict[str, Any]:
        sent = f"POST {path} {json.dumps(body)}" if body else f"GET {path}"
        name = name or path.rpartition("/")[2]
        return self.probe(name, sent, lambda: self.client.ask(path, body)) or {}

    def guess(self, path: str, body: Any = None) -> dict[str, Any]:
        """For a route or a field of some other engine. An error only shows that this is not it."""
        name = "dialect"
        answer = self.ask(path, body, name)
        if name in self.harm and self.harm[name].outcome == "errored":
            del self.harm[name]
        return answer

    def probe(self, name: str, sent: str, send: Callable[[], _T]) -> _T | None:
        """None if it was refused, or met harm twice."""
        known = self.harm.get(name)
        if known and known.repeated and known.outcome != "errored":
            return None  # A scan would pay a launch or a time-out for each of its probes.
        for repeated in (False, True):
            try:
                return self._patiently(send)
            except (Rejected, NotImplementedThere):
                return None
            except (InternalError, EngineDied, Late) as error:
                outcome = self._recover(name, error)
                met = Harm(name=name, outcome=outcome, sent=sent, got=str(error), repeated=repeated)
                self.harm[name] = max(self.harm.get(name, met), met, key=_gravity)
        self.undecided.add(name)
        return None

    def _patiently(self, send: Callable[[], _T]) -> _T:
        """A doubtful answer that outlasts the wait is an error, and so is any later one."""
        limit = max(LEAST_PATIENCE_SECONDS, 2 * self.client.timeout)
        deadline = time.monotonic() + limit
        while True:
            try:
                return send()
            except Busy as busy:
                left = deadline - time.monotonic()
                if busy.doubtful and (left <= 0 or self._is_stuck):
                    self._is_stuck = True
                    raise InternalError(str(busy)) from None
                if left <= 0:
                    raise GuardsError(f"the server stayed busy for {limit:g} s: {busy}") from None
                time.sleep(min(left, max(busy.seconds or 0, _LEAST_PAUSE_SECONDS)))

    def _recover(self, name: str, error: Exception) -> Literal["errored", "crashed", "hung"]:
        """Leaves a server that works, and says what had become of it."""
        hung = isinstance(error, Late)
        # The canary has two tries, so that one more stray error is not taken for a death.
        trouble = error if hung and self.relaunch else self._trouble() and self._trouble()
        if not trouble:
            return "hung" if hung else "errored"
        if self.relaunch is None:
            raise unanswered(name, error)
        self.relaunch()
        return "hung" if isinstance(trouble, Late) else "crashed"

    def _trouble(self) -> Exception | None:
        try:
            self._patiently(self.canary or (lambda: self.client.ask("/v1/models")))
        except (Rejected, InternalError, EngineDied, Late) as error:
            return error
        return None


def _gravity(harm: Harm) -> tuple[bool, bool]:
    return harm.outcome != "errored", harm.repeated
