"""The model says bytes that are no text, as any may. The engine must go on serving."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pytest_vllm_guards.checks.judgement import Judgement
from pytest_vllm_guards.checks.plans import Attempt, Plan
from pytest_vllm_guards.checks.scenario import Answer, Scenario, Send, Words, expect, rule
from pytest_vllm_guards.contract import Capability, Request

from .bodies import controls, has_result
from .entries import Changes, Entry
from .live import GENERATING, Procedure
from .subject import FAVOURED, Subject
from .suite import Row, Rows

_RARE = "\U0010fffd"  # No vocabulary has a token for it, so it is spelled in bytes.
_LIKELY_BYTE = 150
"""A byte above ASCII both where bytes come first, as in GPT-2, and in Llama 2's vocabulary."""
_ABOUT = {"broken-text": Words("model output that is no UTF-8")}
_TOKENIZE = Entry("tokenize", {"add_special_tokens": False})
# A model prefers the letter to a lone byte, until the penalty has worn that down.
_MIXED = {"max_tokens": 32, "temperature": 1, "seed": 1, "frequency_penalty": 2}
_FEATURES: dict[str, dict[str, Changes]] = {
    "completions": {"+logprobs": {"logprobs": 2}, "+stop": {"stop": ["END"]}, "+letters": _MIXED},
    "chat": {
        "+logprobs": {"logprobs": True, "top_logprobs": 2},
        "+stop": {"stop": ["END"]},
        "+letters": _MIXED,
    },
}


@dataclass(frozen=True)
class Broken(Row):
    entry: Entry
    changes: Changes


def outputs(engine: Subject) -> Rows[Broken]:
    """Whole and streamed, and with each feature for which an engine reads the output's text."""
    for entry in map(Entry, GENERATING):
        # Only the usage shows tokens that have no text.
        usage = {} if entry.shape.last_events else {"stream_options": {"include_usage": True}}
        for feature, changes in {"": {}, **_FEATURES.get(entry.route, {})}.items():
            name = f"{entry.route}.output.not-utf-8{feature}"
            streamed = {**changes, "stream": True, **usage}
            yield name, Broken(entry, changes, config=entry.config)
            yield f"{name}+stream", Broken(entry, streamed, config=entry.config)


def from_the_model(engine: Subject, case: Broken) -> Plan:
    """It says a character's first byte again and again, and then its last."""

    def saying(*tokens: int) -> Request:
        if engine.can(Capability.LOGITS):
            request = case.entry.request(engine, case.changes)
            # A stand-in for the sampler may be always greedy, and so never mix two tokens.
            emits = tokens * 8 if tokens[1:] and engine.can(Capability.EMITS) else ()
            return replace(request, logits=dict.fromkeys(tokens, FAVOURED), emits=emits)
        bias = dict.fromkeys(map(str, tokens), FAVOURED)
        return case.entry.request(engine, {**case.changes, "logit_bias": bias})

    def run(attempt: Attempt) -> Judgement:
        places = _TOKENIZE.shape.texts
        texts = (dict.fromkeys(places, each) for each in ("a", f"a{_RARE}"))
        asked = [Send(_TOKENIZE.request(engine, each), "control") for each in texts]
        if (found := attempt(Scenario(asked))).status == "failed":
            return found
        known, more = (_ids(found.answers.get(each)) for each in asked)
        letter = known[-1] if known else engine.token
        pieces = [each for each in more if each not in known] or [_LIKELY_BYTE]
        others = [letter] if case.changes.get("temperature") else []
        cases = [
            Send(saying(each, *others), "either", [is_no_error()], [has_no_text()], about=_ABOUT)
            for each in dict.fromkeys([pieces[0], pieces[-1]])
        ]
        before = controls(engine, case.entry, (), has_result())
        return attempt(Scenario([*before, Send(saying(letter), "ordinary"), *cases]))

    return Procedure(run)


def _ids(tokenized: Answer | None) -> list[int]:
    tokens = tokenized.reply.tokens if tokenized else None
    return [each for each in tokens or () if type(each) is int]


@rule
def is_no_error(answer: Answer) -> None:
    """For the sake of other checks, a URL's target takes an error of this cause for a reply."""
    is_an_error = answer.reply.status not in (None, 200)
    expect(not is_an_error, "a reply", "an internal error that quotes the bytes", "internal_error")


@rule
def has_no_text(answer: Answer) -> None:
    """An engine may replace such bytes, or leave them out. An end token has no text either."""
    text = answer.reply.text or ""
    is_left_out = len(text.strip()) < answer.length - 1
    expect("\ufffd" in text or is_left_out, "bytes that are no text", repr(text))
