"""A stream, put together, against the whole reply to the same request: a rule for each field.

Each rule gets the earlier answers to that request, whole or streamed. With one pair, any difference
fails. With more, which is for a model that may be noisy, the whole replies must agree with each
other and every stream must differ from them.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, Unmet, rule
from pytest_vllm_guards.contract import Choice, Unsupported

from .events import body_of, events_of, inner, is_streamed, pieces_by_choice, request_of
from .lifecycles import final_response, written_in

UNSTEADY = "the engine does not repeat its replies, so a difference shows nothing"
_SETTINGS = (
    *("model", "instructions", "max_output_tokens", "temperature", "top_p", "text"),
    *("tools", "tool_choice", "parallel_tool_calls"),
)
_CLOSE = 1e-3  # For log-probabilities, which some servers round as they write them.


@rule
def streams_the_same_text(answer: Answer, *earlier: Answer) -> None:
    _compare("the same text", _texts, *earlier, answer)


@rule
def streams_the_same_text_up_to_a_call(answer: Answer, call: str, whole: Answer) -> None:
    """A call that is cut short may come as a call, as text or not at all."""

    def before_the_call(each: Answer) -> list[str]:
        return [text.partition(call[0])[0].strip() for text in _texts(each)]

    _compare("the same text before a tool call", before_the_call, whole, answer)


@rule
def streams_the_same_reasoning(answer: Answer, *earlier: Answer) -> None:
    def reasonings(each: Answer) -> list[str]:
        return [(choice.reasoning or "").strip() for choice in _choices(each)]

    _compare("the same reasoning", reasonings, *earlier, answer)


@rule
def streams_the_same_calls(answer: Answer, *earlier: Answer) -> None:
    def calls(each: Answer) -> list[Any]:
        return [[(name, _read(it)) for name, it in choice.calls] for choice in _choices(each)]

    _compare("the same tool calls", calls, *earlier, answer)


@rule
def streams_the_same_ending(answer: Answer, *earlier: Answer) -> None:
    _compare("the same finish and stop reasons", _endings, *earlier, answer)


@rule
def streams_the_same_usage(answer: Answer, *earlier: Answer) -> None:
    """That there is one is for another rule. What is cached depends on the requests before."""

    def usage(each: Answer) -> dict[str, Any]:
        given = dict(each.reply.usage or {})
        names = ("completion_tokens", "output_tokens", "total_tokens")
        counts = {name: given[name] for name in names if given.get(name) is not None}
        return {"prompt": each.reply.prompt_length, **counts}

    if answer.reply.usage:
        _compare("the same usage", usage, *earlier, answer)


@rule
def streams_the_same_reasoning_count(answer: Answer, *earlier: Answer) -> None:
    def count(each: Answer) -> int:
        usage = each.reply.usage or {}
        details = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
        return inner(details, "reasoning_tokens") or usage.get("reasoning_tokens") or 0

    if not (answer.reply.usage and any(map(count, (*earlier, answer)))):
        raise Unsupported("the engine counts no reasoning tokens")
    _compare("the same count of reasoning tokens", count, *earlier, answer)


@rule
def streams_the_same_token_ids(answer: Answer, *earlier: Answer) -> None:
    def ids(each: Answer) -> dict[str, Any]:
        parts = _parts(each)
        holders = [*parts, *(it for part in parts for it in part.get("choices") or ())]
        # Chat has them once, beside the choices. Completions have them in each choice.
        prompts = {
            it.get("index") or 0: it["prompt_token_ids"]
            for it in holders
            if it.get("prompt_token_ids") and request_of(each).params.get("return_token_ids")
        }
        outputs = [list(choice.token_ids or ()) for choice in _choices(each)]
        return {"token_ids": outputs, "prompt_token_ids": sorted(prompts.items())}

    _compare("the same token IDs", ids, *earlier, answer)


@rule
def streams_the_same_logprobs(answer: Answer, *earlier: Answer) -> None:
    _compare("the same log-probabilities", _logprobs, *earlier, answer)


@rule
def streams_the_same_offsets(answer: Answer, *earlier: Answer) -> None:
    _compare("the same text offsets", lambda it: _column(it, "text_offset"), *earlier, answer)


@rule
def streams_the_same_items(answer: Answer, *earlier: Answer) -> None:
    """Of `/v1/responses`. An item that holds nothing may be left out. Reasoning needs no status."""

    def items(each: Answer) -> list[Any]:
        output = [it for it in inner(_response(each), "output") or () if written_in(it).strip()]
        cut = {each.get("type") for each in output if each.get("status") == "incomplete"}
        return sorted(cut - {"reasoning"})

    _compare("the same items marked as incomplete", items, *earlier, answer)


@rule
def streams_the_same_settings(answer: Answer, *earlier: Answer) -> None:
    """What a reply repeats of its request, as far as both forms have it."""

    def holder(each: Answer) -> Any:
        first = _response(each) if request_of(each).route == "responses" else _parts(each)[0]
        return first.get("message") or first

    def settings(each: Answer) -> dict[str, Any]:
        return {name: holder(each).get(name) for name in names}

    both = (holder(answer), holder(earlier[0]))
    known = _SETTINGS if request_of(answer).route == "responses" else ("model",)
    names = [name for name in known if all(each.get(name) is not None for each in both)]
    _compare("the same model and settings", settings, *earlier, answer)


def _compare(what: str, view: Callable[[Answer], Any], *answers: Answer) -> None:
    unstreamed = [each for each in answers if not is_streamed(each)]
    wholes, streams = list(map(view, unstreamed)), list(map(view, filter(is_streamed, answers)))
    differences = [_difference(each, wholes[0]) for each in streams]
    if not any(differences):
        return
    said = {repr([it.text for it in _choices(each)]) for each in unstreamed}
    if len(said) > 1 or any(_difference(it, wholes[0]) for it in wholes) or not all(differences):
        raise Unsupported(UNSTEADY)
    raise Unmet(f"{what} when streamed as when not", differences[-1])


def _difference(streamed: Any, whole: Any) -> str:
    """The first, in words. Empty if there is none."""
    if isinstance(streamed, dict) and isinstance(whole, dict) and streamed.keys() == whole.keys():
        named = ((key, _difference(streamed[key], whole[key])) for key in whole)
        return next((f"{key}: {each}" for key, each in named if each), "")
    if isinstance(streamed, list) and isinstance(whole, list):
        if len(streamed) == len(whole):
            return next(filter(None, map(_difference, streamed, whole)), "")
        if len(f"{streamed}{whole}") > 300:
            return f"{len(streamed)} entries in the stream, and {len(whole)} in the whole reply"
    if isinstance(streamed, float) and isinstance(whole, float):
        if math.isclose(streamed, whole, rel_tol=_CLOSE, abs_tol=_CLOSE):
            return ""
    elif streamed == whole:
        return ""
    return f"{streamed!r:.200} in the stream, and {whole!r:.200} in the whole reply"


def _parts(answer: Answer) -> list[Any]:
    """The events of a stream, or else the whole reply."""
    if answer.reply.events is not None:
        return events_of(answer)
    whole = json.loads(body_of(answer))
    return whole if isinstance(whole, list) else [whole]


def _choices(answer: Answer) -> Sequence[Choice]:
    if answer.reply.choices is None:
        raise Unsupported("the target does not show the choices of a reply")
    return answer.reply.choices


def _response(answer: Answer) -> Any:
    return _parts(answer)[0] if answer.reply.events is None else final_response(answer)


def _texts(answer: Answer) -> list[str]:
    """A parser may trim the white space beside reasoning and calls, which a stream cannot."""
    texts = []
    for choice in _choices(answer):
        text = choice.text.replace(choice.reasoning or "", "", 1)
        is_parsed = choice.reasoning or choice.calls or "tools" in request_of(answer).params
        texts.append(text.strip() if is_parsed else text)
    return texts


def _read(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _endings(answer: Answer) -> list[Any]:
    request, parts = request_of(answer), _parts(answer)
    if not request.is_body:
        return [each.finish_reason for each in _choices(answer)]
    if request.route == "responses":
        response = _response(answer)
        reason = inner(response, "incomplete_details", "reason")
        return [{"status": inner(response, "status"), "incomplete_details": reason}]
    if request.route == "messages":
        holders = [each.get("delta") or each for each in parts]
        return [_last_of(holders, "stop_reason", "stop_sequence")]
    names = ("finish_reason", "stop_reason", "matched_stop")
    endings = [_last_of(pieces, *names) for pieces in _pieces(answer)]
    for ending in endings:
        # No document says whether a reply that ends in calls also names the token that ended it.
        if ending["finish_reason"] == "tool_calls":
            ending.update(stop_reason=None, matched_stop=None)
    return endings


def _last_of(holders: list[Any], *names: str) -> dict[str, Any]:
    latest = holders[::-1]
    return {name: next((it[name] for it in latest if it.get(name)), None) for name in names}


def _pieces(answer: Answer) -> list[list[Any]]:
    by_index = pieces_by_choice(_parts(answer))
    return [by_index[each] for each in sorted(by_index, key=str)]


def _column(answer: Answer, name: str) -> list[list[Any]]:
    """Of the log-probabilities, for each choice."""
    return [
        [it for piece in pieces for it in inner(piece, "logprobs", name) or ()]
        for pieces in _pieces(answer)
    ]


def _logprobs(answer: Answer) -> Any:
    request = request_of(answer)
    if not request.is_body:
        scored = answer.reply.scored or ()
        return [[[it.token, it.logprob, dict(it.top)] for it in each] for each in scored]
    if request.route != "responses":
        names = ("tokens", "token_logprobs", "top_logprobs", "content")
        return {name: _column(answer, name) for name in names}
    if answer.reply.events is None:
        items = inner(_response(answer), "output") or ()
        holders = [part for each in items for part in each.get("content") or ()]
    else:
        holders = [it for it in _parts(answer) if it.get("type") == "response.output_text.delta"]
    entries = [it for each in holders for it in each.get("logprobs") or ()]
    # The token that ends an output has no text, and so no delta to come with.
    while entries and (entries[-1].get("token") or "\0") not in (answer.reply.text or ""):
        entries.pop()
    return [
        [it.get("token"), it.get("logprob"), len(it.get("top_logprobs") or ())] for it in entries
    ]
