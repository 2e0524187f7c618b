"""Lets a rule that needs only the reply judge the ordinary replies of the whole run."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial

from pytest_vllm_guards.checks.plans import Watch
from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send, Words
from pytest_vllm_guards.contract import Config, Description, Oracle, Request
from pytest_vllm_guards.contract.routes import ROUTES

from .entries import Changes, Entry, in_words
from .subject import Subject
from .suite import Row, Suite

PLAIN = "plain"
"""In place of a route: the requests that are no whole bodies, which the target writes itself."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Watching(Row):
    on: str
    example: Changes


def in_bulk(
    suite: Suite,
    name: str,
    rule: Formula,
    routes: Mapping[str, Changes],
    oracle: Oracle = "reply",
    *,
    only: Callable[[Request], bool] = lambda request: True,
) -> None:
    """Adds the check `name.ROUTE` for each route.

    The rule must raise `Unsupported` for a reply of which it can say nothing. With each route goes
    what makes its probe a request that the rule can judge, which is sent if the run had none.
    """
    cases = {
        route: _Watching(
            on=route,
            example=example,
            config=Config(task="chat") if route == PLAIN else Entry(route).config,
            watch=Watch(rule, partial(_is_on, route, only), partial(_replay, rule)),
        )
        for route, example in routes.items()
    }

    @suite.check(name, cases=cases, oracle=oracle)
    def with_a_request_of_its_own(engine: Subject, case: _Watching) -> Scenario:
        if case.on == PLAIN:
            request = engine.request(**case.example)
        else:
            request = Entry(case.on).request(engine, case.example)
        return Scenario([Send(request, "control", [rule], about=about(request))])


def about(request: Request, words: str = "") -> dict[str, Words]:
    """Its route and its unusual fields, so that a fault with fewer of them explains this one."""
    usual = {"max_tokens", "max_output_tokens", "temperature"}
    if request.is_body:
        usual |= ROUTES[request.route].probe.keys()
    own = {name: each for name, each in request.params.items() if name not in usual}
    route = request.route or ("chat" if request.form == "chat" else "completions")
    return {"+".join([route, *own]): Words(words) or in_words(own, "as sent")}


def _is_on(route: str, only: Callable[[Request], bool], request: Request) -> bool:
    return route == (request.route if request.is_body else PLAIN) and only(request)


def _replay(rule: Formula, engine: Description, request: Request) -> Scenario:
    # To be refused this time breaks no rule of replies.
    return Scenario(
        [Subject(engine).plain(), Send(request, "either", [rule], about=about(request))]
    )
