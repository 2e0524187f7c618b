"""Requests that a server refuses, and what its errors must be like."""

from __future__ import annotations

import dataclasses

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt
from pytest_vllm_guards.checks.scenario import Answer, Scenario, expect, rule
from pytest_vllm_guards.contract import Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from .agreement import parsed
from .entries import MISSING, Changes, Verbatim
from .subject import Subject

SECRET = "qzsecretzq"
_LONGEST_CONTEXT = 2**16
PUBLISHED = ("completions", "chat", "responses", "embeddings", "messages", "count_tokens")
"""The routes whose errors have a published shape."""
_OF_ANTHROPIC = ("messages", "count_tokens")


def _too_long(engine: Subject) -> str:
    if engine.context > _LONGEST_CONTEXT:
        raise Unsupported("to fill this context takes too long")
    return engine.text(engine.context + 8)


def mistakes(route: str) -> dict[str, Changes]:
    """By the layer that meets them: the parser, the schema, the handler and the engine."""
    shape = ROUTES[route]
    field = next(iter(shape.probe))
    found: dict[str, Changes] = {
        "not-json": {field: Verbatim("[")},
        "missing-field": {field: MISSING},
        "wrong-type": {field: 1.5},
        "unknown-model": {"model": "no-such-model"},
    }
    if shape.texts:
        found["too-long"] = {shape.texts[0]: _too_long}
    if shape.length:
        found["out-of-range"] = {"top_p": -1}
    return found


@dataclasses.dataclass(frozen=True)
class IfRefused:
    """A scenario whose invalid request may be served: other guards judge that."""

    scenario: Scenario

    def run(self, attempt: Attempt) -> Judgement:
        found = attempt.glance(self.scenario)
        if found.status != "failed" or found.answer is None or found.answer.harmful:
            return found
        if found.role == "invalid" and found.answer.is_served:
            return Judgement("unsupported", "the server takes this request, so it has no error")
        return attempt(self.scenario)


def _body(answer: Answer) -> str:
    if answer.reply.body is None or "body" in answer.reply.abridged:
        raise Unsupported("the target does not show the body of an error")
    return answer.reply.body


@rule
def is_an_error_object(answer: Answer) -> None:
    """OpenAI's client takes the details from under `error`, or else from the top."""
    document, got = parsed(_body(answer)), _body(answer)[:160]
    expect(isinstance(document, dict), "an error that is a JSON object", got)
    error = document.get("error", document)
    has_both = isinstance(error, dict) and all(
        isinstance(error.get(each), str) and error[each] for each in ("message", "type")
    )
    expect(has_both, "an error object with a message and a type", got)
    if as_request(answer.request).route in _OF_ANTHROPIC:
        holds = document.get("type") == "error" and "error" in document
        expect(holds, "an error in the shape of Anthropic's API", got)


@rule
def has_a_fitting_status(answer: Answer) -> None:
    status = answer.reply.status
    if status is None:
        raise Unsupported("the target does not show the status of an error")
    expect(status >= 400, "the status of an error, or no client raises", str(status))
    document = parsed(_body(answer))
    error = document.get("error", document) if isinstance(document, dict) else None
    code = error.get("code") if isinstance(error, dict) else None
    if type(code) is int and 400 <= code < 600:
        expect(code == status, "the status that its body names", f"{status} with the code {code}")


@rule
def holds_nothing_of(answer: Answer, *others: Answer | None) -> None:
    """Of the earlier requests, each of which had the secret."""
    if not any(each and each.is_served for each in others):
        raise Unsupported("no request with the secret was served")
    body = _body(answer)
    place = body.find(SECRET)
    got = body[max(0, place - 60) : place + 60]
    expect(place < 0, "an answer that holds nothing of another request", got, "corruption")
