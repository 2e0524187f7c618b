"""Rules that hold a reply against another request's, or against the model's script."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, Unmet, expect, formula, rule
from pytest_vllm_guards.contract import Unsupported

from .agreement import (
    alternatives_asked,
    alternatives_given,
    document_of,
    lengths_of,
    limit_of,
    output_count,
    prompts_of,
)

_ENDINGS = {
    "responses": {"end": ["completed"], "limit": ["incomplete"], "context": ["incomplete"]},
    "messages": {
        "end": ["end_turn"],
        "stop": ["stop_sequence"],
        "limit": ["max_tokens"],
        "context": ["max_tokens", "model_context_window_exceeded"],
    },
}
_OF_CHOICES = {"end": ["stop"], "stop": ["stop"], "limit": ["length"], "context": ["length"]}
_WHY = {
    "end": "the model ended it",
    "stop": "a stop string ended it",
    "limit": "its limit cut it short",
    "context": "the context is full",
}
_RESERVED = 8  # Some servers keep a few places of the context to themselves, or for the output.
_LATEST_SECOND = 10**11  # In milliseconds, each day since 1973 is past this.


def prompt_count(answer: Answer) -> int:
    """Of any route: in its usage, or as the tokens that it returns."""
    reply = answer.reply
    count = len(reply.tokens or ()) or reply.prompt_length
    if count is None and reply.scores:
        count = (reply.usage or {}).get("total_tokens")
    if not count:
        raise Unsupported("the server does not say how many tokens the prompt has")
    return count


@rule
def ends_because(answer: Answer, cause: str) -> None:
    _ends_because(answer, cause)


def _ends_because(answer: Answer, cause: str) -> None:
    route = as_request(answer.request).route
    reasons = [each.finish_reason for each in answer.reply.choices or ()] or [
        answer.reply.finish_reason
    ]
    if route in _ENDINGS:
        reasons = [document_of(answer).get("status" if route == "responses" else "stop_reason")]
    fitting = _ENDINGS.get(route, _OF_CHOICES)[cause]
    holds = all(each in fitting for each in reasons)
    expect(
        holds, f"the finish reason {fitting[0]!r} when {_WHY[cause]}", ", ".join(map(repr, reasons))
    )


@rule
def names_its_stop(answer: Answer, stop: str | None) -> None:
    """In the field that its API or its engine has for that. A token is named by its ID."""
    document = document_of(answer)
    holder = (document.get("choices") or [document])[0]
    names = ("stop_reason", "matched_stop") if "choices" in document else ("stop_sequence",)
    for named in (holder[each] for each in names if each in holder):
        holds = named == stop or (stop is None and type(named) is int)
        expect(holds, "the stop string that ended it named, and no other", repr(named))


@rule
def has_the_choices_of(answer: Answer, why: str, *others: Answer) -> None:
    """For a model that is told what to say."""
    own = answer.reply.choices or ()
    wanted = [choice for each in others for choice in each.reply.choices or ()]
    expect(len(own) == len(wanted), f"the choices that {why}", f"{len(own)} of {len(wanted)}")
    for choice, other in zip(own, wanted, strict=True):
        for name in ("text", "reasoning", "calls", "finish_reason", "logprobs"):
            got, right = getattr(choice, name), getattr(other, name)
            expect(got == right, f"the choices that {why}", f"{name} {got!r}, and not {right!r}")
    counts = [output_count(each) or 0 for each in others]
    got = f"{output_count(answer)} output tokens, and not {sum(counts)}"
    expect(output_count(answer) == sum(counts), f"the usage that {why}", got)


@rule
def is_cut_short(answer: Answer, shorter: Answer, longer: Answer) -> None:
    """For a model that nobody steers. With two limits, no chance makes it end at both."""
    for each in (shorter, answer):
        start = (each.reply.text or "")[:-1]  # The last character may be unfinished.
        goes_on = each.length < longer.length and (longer.reply.text or "").startswith(start)
        if each.length != limit_of(each) or not goes_on:
            raise Unsupported("the model is not seen to go on past the limit")
    with contextlib.suppress(Unmet):
        return _ends_because(shorter, "limit")
    _ends_because(answer, "limit")


def _stop_in(answer: Answer) -> str:
    """The first letter or digit inside its text that has not come before."""
    text = answer.reply.text or ""
    for place in range(2, len(text) - 2):
        if text[place].isascii() and text[place].isalnum() and text[place] not in text[:place]:
            return text[place]
    raise Unsupported("the model's output has nothing that could be a stop string")


@formula
def stop_in(answer: Answer) -> list[str]:
    return [_stop_in(answer)]


@rule
def is_stopped(answer: Answer, whole: Answer) -> None:
    """For a model that nobody steers, and a request with `stop_in(whole)`."""
    before = (whole.reply.text or "").partition(_stop_in(whole))[0]
    if (answer.reply.text or "").strip() != before.strip():
        raise Unsupported("the output is not seen to end at the stop string")
    _ends_because(answer, "stop")


@rule
def has_the_texts_of(answer: Answer, repeats: int, *others: Answer) -> None:
    """For a batch that echoes its prompts, which shows whose each choice is."""
    starts = [(it.reply.text or "")[: len(str(prompts_of(it)[0]))] for it in others]
    wanted = [each for each in starts for _ in range(repeats)]
    if len(set(starts)) < len(starts):
        raise Unsupported("the server does not echo its prompts")
    texts = [each.text for each in answer.reply.choices or ()]
    holds = len(texts) == len(wanted) and all(map(str.startswith, texts, wanted))
    expect(holds, "the choices of each prompt together, in the order of the prompts", f"{texts}")


@rule
def reaches_its_limit(answer: Answer) -> None:
    """For a model that never ends."""
    limit = limit_of(answer)
    for length in lengths_of(answer):
        expect(length in (None, limit), f"{limit} tokens of output", f"{length} tokens")


@rule
def is_stopped_early(answer: Answer) -> None:
    """For a model that never ends, and says its stop string at once."""
    if answer.length >= (limit_of(answer) or 0):
        raise Unsupported("the output is not seen to end at the stop string")
    _ends_because(answer, "stop")


@rule
def fits_the_context(answer: Answer, context: int) -> None:
    total = prompt_count(answer) + answer.length
    expect(total <= context + _RESERVED, f"at most {context} tokens in all", str(total))


@rule
def has_cached_tokens(answer: Answer) -> None:
    expect(answer.reply.cached_tokens, "a prompt from the cache", "no cached tokens")


@rule
def fills_the_context(answer: Answer, context: int) -> None:
    """The last token needs no place in it."""
    total = prompt_count(answer) + answer.length
    expect(abs(total - context) <= _RESERVED, f"about {context} tokens in all", str(total))


@formula
def leaving_room(short: Answer, body: Any, room: int) -> Any:
    """The field of a prompt that is the letter "a", with more of it until only `room` is left."""
    text = "a" * ((short.engine.context_length or 0) - room - prompt_count(short) + 1)
    return text if isinstance(body, str) else [{**body[0], "content": text}]


@rule
def bills_what_was_said(answer: Answer, least: int, most: int) -> None:
    count = output_count(answer)
    if count is None:
        raise Unsupported("the usage does not count the output")
    expected = f"a usage that counts the {least} tokens that the model said"
    expect(least <= count <= most, expected, f"{count} tokens")


@rule
def bills_the_reasoning(answer: Answer, least: int, most: int) -> None:
    usage = answer.reply.usage or {}
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or usage
    count = details.get("reasoning_tokens", details.get("thinking_tokens"))
    if count is None or (least and not answer.reply.reasoning):
        raise Unsupported("the server does not count reasoning")
    expect(least <= count <= most, f"a usage that counts {least} reasoning tokens", f"{count}")


@rule
def has_the_prompt_count_of(answer: Answer, why: str, leeway: int, *others: Answer) -> None:
    count, wanted = prompt_count(answer), sum(map(prompt_count, others))
    got = f"{count}, and not {wanted}"
    expect(abs(count - wanted) <= leeway, f"as many prompt tokens as {why}", got)


@rule
def has_the_cached_tokens_of(answer: Answer, why: str, *others: Answer) -> None:
    counts = [each.reply.cached_tokens or 0 for each in others]
    if not all(counts) or answer.reply.cached_tokens is None:
        raise Unsupported("the server counts no cached tokens for a prompt that it has seen")
    got = f"{answer.reply.cached_tokens}, and not {sum(counts)}"
    expect(answer.reply.cached_tokens == sum(counts), f"as many cached tokens as {why}", got)


@rule
def has_each_alternative(answer: Answer) -> None:
    """For a model whose likeliest tokens are letters, no two of which are spelt alike."""
    asked, given = alternatives_asked(answer), alternatives_given(answer)
    if not all(given):
        raise Unsupported("the reply has no log-probabilities")
    least = min(count for each in given for count in each)
    expect(least >= asked, f"the {asked} alternatives that it asks for", f"{least} for a token")


@rule
def scores_the_tokens_of_its_text(answer: Answer) -> None:
    """For a model that says letters until its limit."""
    written = document_of(answer).get("choices") or ()
    for choice, given in zip(answer.reply.choices or (), written, strict=True):
        if not (logprobs := given.get("logprobs")):
            raise Unsupported("the reply has no log-probabilities")
        tokens = logprobs.get("tokens") or [it["token"] for it in logprobs.get("content") or ()]
        got = f"{tokens} for the text {choice.text!r}"
        expect("".join(tokens) == choice.text, "log-probabilities of its text's tokens", got)


@rule
def leaves_its_answer_incomplete(answer: Answer) -> None:
    """For a response whose limit falls inside its message."""
    document = document_of(answer)
    last = (document.get("output") or [{}])[-1]
    if document.get("status") != "incomplete" or last.get("type") != "message":
        raise Unsupported("the response is not seen to be cut inside its message")
    expected = "a status other than 'completed' for the message that its limit cut"
    expect(last.get("status") != "completed", expected, "'completed'")


def _ids(answer: Answer) -> list[Any]:
    document = document_of(answer)
    items = document.get("output") if as_request(answer.request).route == "responses" else None
    return [each["id"] for each in (document, *(items or ())) if each.get("id")]


@rule
def has_new_ids(answer: Answer, earlier: Answer) -> None:
    ids = [*_ids(earlier), *_ids(answer)]
    if not ids:
        raise Unsupported("the reply has no ID")
    expect(len(set(map(str, ids))) == len(ids), "an ID of its own", f"{ids} in two replies")


@rule
def is_dated_in_seconds(answer: Answer) -> None:
    document = document_of(answer)
    time = document.get("created", document.get("created_at"))
    if not isinstance(time, int | float):
        raise Unsupported("the reply has no time")
    expect(10**9 < time < _LATEST_SECOND, "a Unix time in seconds", str(time))


@formula
def model_of(answer: Answer) -> str:
    return _model(answer)


def _model(answer: Answer) -> str:
    if not (name := document_of(answer).get("model")):
        raise Unsupported("the reply names no model")
    return str(name)


@rule
def names_the_model_of(answer: Answer, other: Answer) -> None:
    name = _model(other)
    expect(_model(answer) == name, "the name of the model that it asks for", _model(answer))


@rule
def echoes(answer: Answer, fields: Mapping[str, Any]) -> None:
    """A server may leave a field out or empty, or add to an object."""
    document = document_of(answer)
    shown = {name: document[name] for name in fields if document.get(name) not in (None, {}, [])}
    if not shown:
        raise Unsupported("the reply echoes none of these fields")
    for name, value in shown.items():
        expect(holds_all_of(value, fields[name]), f"its own {name} echoed", f"{value!r}"[:200])


def holds_all_of(echoed: Any, sent: Any) -> bool:
    if isinstance(sent, dict):
        return isinstance(echoed, dict) and all(
            holds_all_of(echoed.get(k), v) for k, v in sent.items()
        )
    if isinstance(sent, list):
        is_alike = isinstance(echoed, list) and len(echoed) == len(sent)
        return is_alike and all(map(holds_all_of, echoed, sent))
    if isinstance(sent, float) and isinstance(echoed, float):
        return math.isclose(echoed, sent, rel_tol=1e-6)
    return bool(echoed == sent)


@rule
def is_cut_to(answer: Answer, whole: Answer, least: int, most: int) -> None:
    if prompt_count(whole) <= most:
        raise Unsupported("the prompt is short enough as it is")
    count = prompt_count(answer)
    got = f"{count} tokens, and {prompt_count(whole)} without the field"
    expect(least <= count <= most, f"a prompt that is cut to {most} tokens", got)


@rule
def changes_the_prompt(answer: Answer, without: Answer) -> None:
    count = prompt_count(answer)
    got = f"{count} tokens with the field and without"
    expect(count != prompt_count(without), "a prompt that shows the field's effect", got)
