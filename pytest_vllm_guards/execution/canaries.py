"""A canary is a legal request that shows whether the engine still serves. This picks them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..checks.calls import Call, as_request, is_small
from ..checks.scenario import Answer
from ..contract import Capability, Description, Request


def plain_request(description: Description) -> Request:
    """The one that every engine must serve."""
    letters = [token for token, text in description.characters.items() if text.islower()]
    # Random weights may stop at once, so a model that is steered from inside is told what to say.
    steered = Capability.LOGITS in description.capabilities and not description.steers_by_bias
    return description.plain or Request(
        "hello" if Capability.TEXT in description.capabilities else letters[:3] or [1, 2, 3],
        {"max_tokens": 2, "temperature": 0},
        logits=dict.fromkeys(letters[:1], 100.0) if steered else {},
    )


class Canaries:
    """The legal requests that an engine has served, and so must go on serving."""

    def __init__(self, description: Description) -> None:
        self.plain = plain_request(description)
        self._by_route = {_route(self.plain): self.plain}
        self._by_shape: dict[str, Request] = {}

    def note(self, legal: Answer) -> None:
        request = as_request(legal.request)
        if _is_sure_to_repeat(legal) and is_small(request):
            self._by_route.setdefault(_route(request), request)
            if request.is_body:
                self._by_shape.setdefault(f"{request.route} {_shape(request.params)}", request)

    def after(self, case: Call, controls: Iterable[Answer]) -> Request:
        """The check's last control on the case's route, which has the feature that was abused."""
        route = _route(as_request(case))
        served = [as_request(each.request) for each in controls if _is_sure_to_repeat(each)]
        alike = (each for each in reversed(served) if _route(each) == route)
        return next(alike, self._by_route.get(route, self.plain))

    def of_each_route(self) -> list[Request]:
        return [*self._by_route.values()]

    def of_each_use(self) -> list[Request]:
        """Also one of each shape of body, such as a stream or a conversation of several turns."""
        return [*self._by_route.values(), *self._by_shape.values()]


def _route(request: Request) -> str:
    """Two kinds of request may reach one route of a server, and then it gets two canaries."""
    return request.route if request.is_body else f"{request.form} {request.route}"


def _is_sure_to_repeat(answer: Answer) -> bool:
    """Random output may be empty the next time, and an engine may take a request's ID only once."""
    request = as_request(answer.request)
    if request is not answer.request or request.costly or request.hang_up:
        return False
    is_random = request.params.get("temperature", 0) != 0 and "seed" not in request.params
    served = answer.outcome == "accepted" and answer.has_output
    return served and not is_random and "request_id" not in request.params


def _shape(value: Any) -> object:
    if isinstance(value, dict):
        return {name: _shape(each) for name, each in value.items()}
    return list(map(_shape, value[:3])) if isinstance(value, list) else None
