"""The model says bytes that are no text, as any may. The engine must go on serving."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send, Words, expect, rule
from pytest_vllm_guards.contract import Capability, Request

from .bodies import controls, has_result
from .entries import Entry
from .live import Procedure
from .subject import FAVOURED, Subject

_RARE = "\U0010fffd"  # No vocabulary has a token for it, so it is spelled in bytes.
_LIKELY_BYTE = 150
"""A byte above ASCII both where bytes come first, as in GPT-2, and in Llama 2's vocabulary."""
_ABOUT = {"broken-text": Words("model output that is no UTF-8")}
_TOKENIZE = Entry("tokenize", {"add_special_tokens": False})


def from_the_model(engine: Subject, entry: Entry, stream: bool) -> Plan:
    """It says a character's first byte again and again, and then its last."""

    def saying(token: int) -> Request:
        changes: dict[str, Any] = {"stream": True} if stream else {}
        if stream and not entry.shape.last_events:  # Only the usage shows tokens that have no text.
            changes["stream_options"] = {"include_usage": True}
        if engine.can(Capability.LOGITS):
            return replace(entry.request(engine, changes), logits={token: FAVOURED})
        return entry.request(engine, {**changes, "logit_bias": {str(token): FAVOURED}})

    def run(attempt: Attempt) -> Judgement:
        places = _TOKENIZE.shape.texts
        texts = (dict.fromkeys(places, each) for each in ("a", f"a{_RARE}"))
        asked = [Send(_TOKENIZE.request(engine, each), "control") for each in texts]
        if (found := attempt(Scenario(asked))).status == "failed":
            return found
        tokens = _new_ids(*map(found.answers.get, asked)) or [_LIKELY_BYTE]
        cases = [
            Send(saying(each), "either", evidence=[has_no_text()], about=_ABOUT)
            for each in dict.fromkeys([tokens[0], tokens[-1]])
        ]
        before = controls(engine, entry, (), has_result())
        return attempt(Scenario([*before, Send(saying(engine.token), "ordinary"), *cases]))

    return Procedure(run)


def _new_ids(short: Answer | None, longer: Answer | None) -> list[int]:
    known, tokens = (each.reply.tokens or () if each else () for each in (short, longer))
    return [each for each in tokens if type(each) is int and each not in known]


@rule
def has_no_text(answer: Answer) -> None:
    """An engine may replace such bytes, or leave them out."""
    text = answer.reply.text or ""
    is_left_out = not text and answer.length > 1
    expect("\ufffd" in text or is_left_out, "bytes that are no text", repr(text))
