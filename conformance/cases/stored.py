"""Responses that a server keeps: fetched again, or named as the start of a conversation."""

from __future__ import annotations

import json
from typing import Any

from pytest_vllm_guards.checks.scenario import (
    Answer,
    Formula,
    Role,
    Send,
    Words,
    expect,
    formula,
    rule,
)
from pytest_vllm_guards.contract import Config, Request, Unsupported
from pytest_vllm_guards.contract.routes import ROUTES

from .agreement import document_of
from .reply_pairs import prompt_count

EXTRAS = Config(task="chat", extras=True)
TOOLS = [{"type": "function", "name": "f", "parameters": {"type": "object", "properties": {}}}]


def respond(*rules: Formula, says: str = "", about: str = "", **fields: Any) -> Send:
    """A response to be stored. `about` is what a finding calls it."""
    body = {**ROUTES["responses"].probe, "store": True, **fields}
    request = Request("", body, "json", route="responses", says=says)
    return Send(request, "control", rules, about=_about(about or "a stored response"))


def fetch(earlier: Send, *rules: Formula, role: Role = "control") -> Send:
    request = Request("", {"id": id_of(earlier)}, "json", route="stored_response")
    return Send(request, role, rules, about=_about("a response that is fetched by its ID"))


def _about(words: str) -> dict[str, Words]:
    return {words.replace(" ", "-"): Words(words)}


def calling(word: str) -> str:
    """In the syntax of the kit's own chat template."""
    call = json.dumps({"name": "f", "arguments": {"x": word}})
    return f"<think>a</think><tool_call>\n{call}\n</tool_call>"


@formula
def id_of(answer: Answer) -> str:
    if not (name := document_of(answer).get("id")):
        raise Unsupported("the response has no ID")
    return str(name)


@formula
def result_for(answer: Answer) -> list[dict[str, Any]]:
    """The input that answers a response's calls."""
    calls = [it for it in document_of(answer)["output"] if it.get("type") == "function_call"]
    if not calls:
        raise Unsupported("the response calls no tool")
    return [
        {"type": "function_call_output", "call_id": each.get("call_id"), "output": "a"}
        for each in calls
    ]


@rule
def is_kept_as(answer: Answer, earlier: Answer) -> None:
    kept, first = document_of(answer), document_of(earlier)
    for name in ("id", "status", "output", "usage", "instructions", "metadata"):
        got = f"{name} is {kept.get(name)!r:.150}, and was {first.get(name)!r:.150}"
        expect(kept.get(name) == first.get(name), "the response as it was first given", got)


@rule
def has_ended_as(answer: Answer, other: Answer) -> None:
    """For a response that ran in the background, and one that did not."""
    status = document_of(answer).get("status")
    if status in ("queued", "in_progress"):
        raise Unsupported("the response had not ended when it was fetched")
    own = status, answer.reply.text, prompt_count(answer), answer.length
    wanted = document_of(other).get("status"), other.reply.text, prompt_count(other), other.length
    expect(own == wanted, "the response that it gets in the foreground", f"{own}, not {wanted}")
