"""A failure in the words of the engine's API: what was sent, and what went wrong."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..checks.calls import Call, DrawPrompts, HandToGrammar, as_request, in_words
from ..checks.causes import Cause, place_of
from ..checks.judgement import Judgement
from ..checks.scenario import Severity, Words, members
from ..checks.suspects import kind_of, oddity_of, suspects
from ..contract import Request
from ..contract.routes import ROUTES
from ..support.text import brief, shortened
from . import schedules
from .effects import BY_RULE

EFFECTS = {
    "crashed": "kills the engine",
    "hung": "hangs the engine",
    "errored": "gets an internal error",
    "rejected": "is refused",
    "accepted": "is accepted",
}
ODDITIES = {"lone-surrogate": "a lone surrogate", "not-finite": "NaN or infinity"}
_HANG_UPS = {
    "uploading": "halfway through its upload",
    "sent": "right after its upload",
    "unanswered": "before its first token",
    "overtaken": "while its request waits",
    "decoding": "between two tokens",
    "finished": "after its last token",
}
_MOST_FIELDS = 3


class Title(NamedTuple):
    subject: str
    effect: str
    path: str = ""
    """Of the route, unless that is the usual one."""


def of(failure: Judgement, severity: Severity) -> Title:
    assert failure.answer is not None
    effect = _effect(failure, severity)
    if schedule := schedules.among(failure.sent):
        under = schedules.conditions(schedule, failure.answer.engine)
        effect = Cause.of(failure).sign or effect
        if place := place_of(failure.answer):
            effect += f" with {place.exception} in {place.function}"
        return Title(schedules.subject(schedule), effect + under)
    call = failure.sent[0] if failure.sent else failure.answer.request
    if failure.is_late and failure.history[1:] and failure.fatal:
        effect += f", after {len(failure.history)} requests"
    return Title(subject(failure), effect, _path(as_request(call)))


def unexplained(outcome: str) -> Title:
    effect = "gets a wrong reply" if outcome == "accepted" else EFFECTS[outcome]
    return Title("something", f"{effect}, and no request was found to cause it")


def subject(failure: Judgement) -> str:
    call = failure.sent[0] if failure.sent else Request(())
    if isinstance(call, DrawPrompts):
        return f"the random-prompt generator {call.generator}"
    if isinstance(call, HandToGrammar):
        return f"passing {brief(call.token_ids)} to the {call.backend} grammar backend"
    parts = [_field(*each, as_request(call)) for each in suspects(failure).items()]
    if parts[_MOST_FIELDS + 1 :]:
        parts[_MOST_FIELDS:] = [f"{len(parts) - _MOST_FIELDS} more fields"]
    return " with ".join(parts) or "an ordinary request"


def steps(failure: Judgement) -> list[str]:
    """The requests that it takes, one a line. Those with one number are sent side by side."""
    batches: list[Sequence[Call]] = [[each.call for each in step] for step in failure.history]
    if not batches and failure.rule and failure.scenario:  # A reply is judged by earlier ones.
        batches = [[each.call for each in members(step)] for step in failure.scenario.steps]
    numbered = enumerate(batches or [failure.sent], 1)
    return [f"{n}. {shortened(_call(each), 1000)}" for n, calls in numbered for each in calls]


def _effect(failure: Judgement, severity: Severity) -> str:
    answer = failure.answer
    assert answer is not None
    known = BY_RULE.get(failure.rule.rpartition(".")[2])
    if answer.outcome in ("crashed", "hung"):
        return EFFECTS[answer.outcome] + (" after its reply" if failure.is_late else "")
    if answer.fatal:
        return "makes the engine fail all later requests"
    if failure.is_late:
        return "breaks later requests"
    if failure.role == "bystander" and severity == "corruption":
        harm = "changes the replies to" if answer.outcome == "accepted" else "fails"
        return f"{harm} the requests beside it"
    if (place := place_of(answer)) and place.function:
        return f"raises {place.exception} in {place.function}"
    if not failure.rule:
        is_empty = answer.outcome == "accepted" and failure.role != "invalid"
        return "gets an empty reply" if is_empty else EFFECTS[answer.outcome]
    if answer.outcome == "rejected" and not failure.rule.startswith(("refusals.", "clients.")):
        return "is refused too late, or without naming the field"
    return known or f"does not get {shortened(failure.expected, 80)}"


def _field(name: str, value: Any, request: Request) -> str:
    if isinstance(value, Words):
        return str(value)
    special = {
        "logits": "a high logit for certain token IDs",
        "drafts": f"the speculative draft {brief(request.drafts[0]) if request.drafts else ''}",
        "hang_up": f"a client that disconnects {_HANG_UPS.get(request.hang_up)}",
        "form": "a chat message" if value == "chat" else "prompt_embeds",
        "route": f"the {request.route} route",
    }
    if name in special:
        return special[name]
    if kind_of(name, value).startswith("long-"):
        return f"{name} of {len(value):,} {'characters' if isinstance(value, str) else 'entries'}"
    if oddity_of(value) == "lone-surrogate":
        return f"a lone surrogate in {name}"
    if type(value) is int and (bits := (abs(value) + 1).bit_length() - 1) >= 31:
        near = {2**bits: "", 2**bits - 1: "-1", 2**bits + 1: "+1"}
        if value in near:
            return f"{name}=2**{bits}{near[value]}"
    prompt = request.prompt
    if name.endswith("_start") and not isinstance(prompt, str) and value == len(prompt):
        return f"{name}={value} (the prompt's length)"
    return f"{name}={brief(value, 80)}"


def _path(request: Request) -> str:
    name = "chat" if request.form == "chat" else request.route
    return ROUTES[name].paths[0] if name in ROUTES else ""


def _call(call: Call) -> str:
    if not isinstance(call, Request):
        return in_words(call)
    path = _path(call)
    bare = dataclasses.replace(call.unscripted, hang_up="")
    if path:
        bare = dataclasses.replace(bare, route="", form=call.form if call.is_body else "plain")
    remarks = {
        f"POST {path}": path,
        in_words(bare): True,
        f"(the logits of these token IDs are raised: {brief(call.logits)})": call.logits,
        f"(the model's logits, step by step, are {brief(call.logit_rows)})": call.logit_rows,
        f"(the drafter proposes {brief(call.drafts)})": call.drafts,
        f"(the model outputs {brief(call.says)})": call.says,
        f"(the model outputs the IDs {brief(call.emits)})": call.emits,
        f"(in steps of {brief(call.pace)} tokens)": call.pace,
        f"(the client disconnects {_HANG_UPS.get(call.hang_up)})": call.hang_up,
    }
    return "  ".join(words for words, applies in remarks.items() if applies)
