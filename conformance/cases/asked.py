"""The requests whose replies must agree with them: each route that generates, with each feature.

They are sent as controls. So several checks share one reply, and a feature that a server refuses
is one that it does not offer.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection

from pytest_vllm_guards.checks.scenario import Formula, Send
from pytest_vllm_guards.contract import Capability, Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import POOLING, ROUTES

from .bodies import turns
from .bulk import about
from .entries import MISSING, Changes, Entry
from .subject import Subject
from .suite import Row, Rows, dotted

CHAT, POOLED = Config(task="chat"), Config(task="pooling")
GENERATING = ("completions", "chat", "responses", "messages")
TOKEN_ROUTE = "token-route"
LIMIT = 16  # The least that OpenAI takes for a response.
_OF_THE_TEMPLATE = ("chat_template_kwargs", "continue_final_message")
_LIKELIEST = "abcdefg"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Asked(Row):
    on: str
    changes: Changes = dataclasses.field(default_factory=dict)
    config: Config | None = CHAT

    def also(self, changes: Changes) -> Asked:
        return dataclasses.replace(self, changes={**self.changes, **changes})

    def request(self, engine: Subject, says: str = "") -> Request:
        """Where it can be steered, the model says one letter again and again."""
        if self.on == TOKEN_ROUTE:
            request = engine.request(engine.tokens(3), **{"max_tokens": LIMIT, **self.changes})
            request = dataclasses.replace(request, route=_token_route(engine))
        else:
            limit = {ROUTES[self.on].length: LIMIT} if ROUTES[self.on].length else {}
            request = Entry(self.on, limit).request(engine, self.changes)
        if says:
            return dataclasses.replace(request, says=says)
        return dataclasses.replace(request, logits=self.logits(engine))

    def send(self, engine: Subject, *rules: Formula, says: str = "", words: str = "") -> Send:
        request = self.request(engine, says)
        return Send(request, "control", rules, about=about(request, words))

    def logits(self, engine: Subject) -> dict[int, float]:
        routes = ["completions", "chat", "chat_batch", TOKEN_ROUTE]
        if not engine.described.steers_by_bias:  # The other APIs have no `logit_bias`.
            routes += GENERATING
        is_steered = engine.can(Capability.LOGITS) and self.on in routes
        return engine.favouring(_LIKELIEST) if is_steered else {}


def _token_route(engine: Subject) -> str:
    for route in engine.described.routes:
        if route != "chat":
            return route
    raise Unsupported("the target names no route that takes token IDs and sampling parameters")


def _rows_of_ids(engine: Subject) -> list[list[int]]:
    return [engine.tokens(length) for length in (5, 2, 9)]


_IDS: Changes = {"prompt": lambda engine: engine.tokens(7)}
_BATCH: Changes = {"prompt": ["a b c d", "e", "f g"]}
_THREE: Changes = {"n": 3, "temperature": 1}
_BEAMS: Changes = {"n": 2, "use_beam_search": True, "max_tokens": 3}
_SHOWN: Changes = {"return_token_ids": True}
_SCORED: Changes = {"include": ["message.output_text.logprobs"]}
_COUNTS = (0, 1, 3)
FEATURES: dict[str, dict[str, Changes]] = {
    "completions": {
        "plain": {},
        "one-token": {"max_tokens": 1},
        "ids": _IDS,
        "shown-ids": _SHOWN,
        "n": {**_IDS, **_THREE},
        "n+shown-ids": {**_THREE, **_SHOWN},
        "n+beams": _BEAMS,
        "batch": _BATCH,
        "batch+beams": {**_BATCH, **_BEAMS},
        "batch-of-one": {"prompt": ["a b"]},
        "batch-of-equals": {"prompt": ["a b", "a b"]},
        "batch-of-ids": {"prompt": _rows_of_ids},
        "batch+n": {"prompt": _rows_of_ids, "n": 2, "temperature": 1},
        "echo": {**_IDS, "echo": True},
        "echo-alone": {**_IDS, "echo": True, "max_tokens": 0},
        "echo-alone+n": {**_IDS, **_THREE, "echo": True, "max_tokens": 0},
        **{f"logprobs-{count}": {"logprobs": count} for count in _COUNTS},
        "logprobs+n": {**_THREE, "logprobs": 2},
        "logprobs+batch": {**_BATCH, "logprobs": 2},
        "logprobs+echo": {**_IDS, "echo": True, "logprobs": 1},
    },
    "chat": {
        "plain": {},
        "one-token": {"max_tokens": 1},
        "shown-ids": _SHOWN,
        # A server that passes over the limit must still come to an end.
        "newer-limit": {"max_tokens": MISSING, "max_completion_tokens": 5, "stop": ["a" * 24]},
        "n": _THREE,
        "n+shown-ids": {**_THREE, **_SHOWN},
        "n+beams": _BEAMS,
        "logprobs": {"logprobs": True},
        **{f"logprobs-{count}": {"logprobs": True, "top_logprobs": count} for count in _COUNTS},
        "logprobs+n": {**_THREE, "logprobs": True, "top_logprobs": 2},
        "shown-ids+logprobs": {**_SHOWN, "logprobs": True, "top_logprobs": 2},
    },
    "chat_batch": {
        "batch": {"messages": [turns("user", content=each) for each in ("a b c d", "e", "f g")]},
        "logprobs-3": {"messages": [turns("user")] * 2, "logprobs": True, "top_logprobs": 3},
    },
    "responses": {
        "plain": {},
        "one-token": {"max_output_tokens": 1},
        **{f"logprobs-{count}": {**_SCORED, "top_logprobs": count} for count in _COUNTS},
    },
    "messages": {"plain": {}, "one-token": {"max_tokens": 1}},
    TOKEN_ROUTE: {
        "plain": {},
        "n": _THREE,
        **{f"logprobs-{count}": {"logprobs": count} for count in _COUNTS},
    },
}


def _is_offered(engine: Subject, route: str, changes: Changes) -> bool:
    """A target that scripts its model may list only the fields of its sampler."""
    if "echo" in changes and not (engine.knows("echo") or engine.can(Capability.EMITS)):
        return False
    if "use_beam_search" in changes and not has_field(engine, "chat", "use_beam_search"):
        return False
    if "include" in changes and not has_field(engine, route, "include"):
        return False
    return engine.knows(*(each for each in ("n", "logprobs") if each in changes))


def asked(*features: str, routes: Collection[str] = tuple(FEATURES)) -> Callable[..., Rows[Asked]]:
    """The cases whose labels begin with one of these, or all. A server may do without some."""

    def rows(engine: Subject) -> Rows[Asked]:
        for route in routes:
            for label, changes in FEATURES[route].items():
                if label.startswith(features or "") and _is_offered(engine, route, changes):
                    yield dotted(route, label), Asked(on=route, changes=changes)

    return rows


def on_each(*routes: str) -> dict[str, Asked]:
    pooling = (*POOLING, "pooling", "classify", "cohere_embed")
    return {it: Asked(on=it, config=POOLED if it in pooling else CHAT) for it in routes}


def has_field(engine: Subject, route: str, name: str) -> bool:
    """Whether the server claims a field that many pass over. Only a table of cases can ask."""
    if route == "chat" and name in _OF_THE_TEMPLATE and engine.can(Capability.TEMPLATE):
        return True
    return name in engine.described.route_fields.get(route, ())
