"""What the files of the guard share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.scenario import Formula, Scenario, Send
from pytest_vllm_guards.contract import Capability
from pytest_vllm_guards.contract.routes import POOLING, ROUTES

from ...cases.asked import GENERATING, Asked
from ...cases.bodies import WHOLE_BODIES
from ...cases.bulk import PLAIN
from ...cases.entries import Changes
from ...cases.subject import Subject
from ...cases.suite import Suite

suite = Suite("replies")

COUNTED = [*WHOLE_BODIES, Capability.TEMPLATE]
"""With the kit's own template and tokenizer, a prompt's tokens can be counted in advance."""
SCRIPTED = [*COUNTED, Capability.SAYS]
WITH_CHOICES = (PLAIN, "completions", "chat")
ALL_ROUTES = (*GENERATING, *POOLING)
TEXTS = ["a b c d", "e", "hello"]
"""They end differently, as a vector may be that of the last token. One is the probes' query."""
HELLO = ROUTES["chat"].probe["messages"]
SAID = "<think>bc</think>defg"
STOPS = {"completions": "stop", "chat": "stop", "messages": "stop_sequences"}


def probes(*routes: str) -> dict[str, Changes]:
    return {each: {} for each in routes}


def alone(engine: Subject, case: Asked, *rules: Formula, says: str = "") -> Scenario:
    return Scenario([case.send(engine, *rules, says=says)])


def after(*sends: Send) -> Scenario:
    return Scenario(sends)


def with_field(send: Send, name: str, value: Formula) -> Send:
    request: Any = send.call
    return replace(send, call=replace(request, params={**request.params, name: value}))
