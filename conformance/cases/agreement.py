"""Rules by which a reply agrees with itself and its request. They also judge replies in bulk.

So each raises `Unsupported` unless it is sure what the request asked for.
"""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Choice, Unsupported

_LIMITS = {
    "chat": ("max_tokens", "max_completion_tokens"),
    "responses": ("max_output_tokens",),
}
_NEVER_END_A_REPLY = {
    *"model prompt messages input instructions system user metadata store".split(),
    *"max_tokens max_completion_tokens max_output_tokens min_tokens ignore_eos".split(),
    *"n seed temperature top_p top_k min_p logit_bias allowed_token_ids priority".split(),
    *"presence_penalty frequency_penalty repetition_penalty cache_salt".split(),
    *"stream stream_options echo logprobs top_logprobs prompt_logprobs include".split(),
    *"return_token_ids truncate_prompt_tokens".split(),
}
_UNDERSTOOD = _NEVER_END_A_REPLY | {
    *"stop stop_sequences stop_token_ids tools tool_choice response_format regex choice".split(),
    *"chat_template_kwargs continue_final_message add_generation_prompt use_beam_search".split(),
}
"""Another field may set a limit of its own, or make more sequences than come back."""
_SHORT = 64  # No server's own bound on the output is below this.
_SMALLEST_CONTEXT, _RESERVED = 128, 8


@functools.lru_cache(maxsize=2)
def parsed(body: str) -> Any:
    """None if it is no JSON."""
    try:
        return json.loads(body)
    except ValueError:
        return None


def document_of(answer: Answer) -> Mapping[str, Any]:
    """The whole reply as the server wrote it."""
    document = parsed(answer.reply.body or "")
    if not isinstance(document, dict):
        raise Unsupported("the target does not show the reply as one JSON object")
    return document


def _params(answer: Answer) -> Mapping[str, Any]:
    params = as_request(answer.request).params
    if unknown := sorted(params.keys() - _UNDERSTOOD):
        raise Unsupported(f"the kit does not know what {unknown[0]} does to a reply")
    return params


def _is_claimed(answer: Answer, name: str) -> bool:
    """A target need list its fields only at its first start, by which the checks were chosen."""
    is_listed = name in answer.engine.fields or not answer.engine.fields
    return is_listed and name not in answer.engine.unclaimed


def _number(answer: Answer, name: str, default: int | None) -> int | None:
    value = _params(answer).get(name)
    if value is None:
        return default
    is_claimed = name.startswith("max_") or _is_claimed(answer, name.removeprefix("top_"))
    if type(value) is not int or value < 0 or not is_claimed:
        raise Unsupported(f"the server may read this {name} in its own way")
    return value


def limit_of(answer: Answer) -> int | None:
    names = _LIMITS.get(as_request(answer.request).route, ("max_tokens",))
    limits = {_number(answer, each, None) for each in names} - {None}
    if len(limits) > 1:
        raise Unsupported("the request has two limits")
    return limits.pop() if limits else None


def prompts_of(answer: Answer) -> list[Any]:
    request = as_request(answer.request)
    if not request.is_body:
        return [request.prompt]
    given = request.params.get("messages" if request.route == "chat_batch" else "prompt")
    is_a_batch = isinstance(given, list) and given and isinstance(given[0], str | list)
    return list(given or ()) if is_a_batch else [given]


def _choices(answer: Answer) -> list[Choice]:
    """An engine that is called as a library shows only its first."""
    reply = answer.reply
    first = Choice(index=0, text="", token_ids=reply.token_ids, finish_reason=reply.finish_reason)
    return list(reply.choices or [first])


def _ids_are_whole(answer: Answer) -> bool:
    """Those that are read from log-probabilities lack a token that ends inside a character."""
    body = answer.reply.body
    shown = all(each.token_ids is not None for each in _choices(answer))
    return shown and (body is None or '"token_ids"' in body) and not _params(answer).get("echo")


def lengths_of(answer: Answer) -> list[int | None]:
    """Of each choice, in tokens."""
    choices = _choices(answer)
    if _ids_are_whole(answer):
        return [len(each.token_ids or ()) for each in choices]
    return [answer.reply.output_length] if len(choices) == 1 else [None] * len(choices)


def _has_room(answer: Answer, limit: int) -> bool:
    """Whether nothing but its own limit can cut it short."""
    prompt, context = answer.reply.prompt_length, answer.engine.context_length or _SMALLEST_CONTEXT
    return prompt is not None and limit <= _SHORT and prompt + limit + _RESERVED <= context


@rule
def has_each_choice(answer: Answer) -> None:
    reply, count = answer.reply, (_number(answer, "n", 1) or 1) * len(prompts_of(answer))
    if reply.completions is None:
        raise Unsupported("the target does not say how many choices came back")
    if count > 1 and isinstance(parsed(reply.body or ""), list):
        raise Unsupported("the server writes a reply of its own for each choice")
    indices = [each.index for each in reply.choices or ()] or list(range(reply.completions))
    written = parsed(reply.body or "")
    if isinstance(written, dict) and isinstance(written.get("choices"), list):
        indices = sorted(int(each.get("index") or 0) for each in written["choices"])
    expected = f"one choice for each prompt and each of n, numbered 0 to {count - 1}"
    expect(indices == list(range(count)), expected, f"the indices {indices}")


@rule
def ends_at_its_limit(answer: Answer) -> None:
    limit, lengths = limit_of(answer), lengths_of(answer)
    if not limit or None in lengths:
        raise Unsupported("the request has no limit, or the reply does not show its length")
    may_stop = not _params(answer).keys() <= _NEVER_END_A_REPLY
    for choice, length in zip(_choices(answer), lengths, strict=True):
        got = f"{length} tokens, and the finish reason {choice.finish_reason!r}"
        expect((length or 0) <= limit, f"at most its limit of {limit} tokens", got)
        if choice.finish_reason == "length" and _has_room(answer, limit):
            expect(length == limit, f"all {limit} tokens before it ends for its length", got)
        last = (choice.token_ids or [-1])[-1] if _ids_are_whole(answer) else -1
        if length == limit and last in answer.engine.characters and not may_stop:
            expect(choice.finish_reason == "length", "the finish reason of a limit", got)


@rule
def says_why_it_ended(answer: Answer) -> None:
    """The APIs of responses and messages say so in two fields."""
    document = document_of(answer)
    if as_request(answer.request).route == "messages":
        reason, stop = document.get("stop_reason"), document.get("stop_sequence")
        stops = as_request(answer.request).params.get("stop_sequences") or ()
        holds = stop in stops if reason == "stop_sequence" else not stop or reason == "tool_use"
        expected = "a stop_sequence of its own exactly when that is its stop_reason"
        return expect(reason and holds, expected, f"stop_reason={reason!r}, stop_sequence={stop!r}")
    status, details = document.get("status"), document.get("incomplete_details")
    if status not in ("completed", "incomplete"):
        raise Unsupported("the response has not ended")
    expected = "incomplete_details exactly when its status is incomplete"
    expect(bool(details) == (status == "incomplete"), expected, f"{status!r} with {details!r}")


def _counts(usage: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in usage.items():
        if isinstance(value, dict):
            yield from _counts(value)
        elif name.endswith("_tokens") and value is not None:
            yield name, value


def _usage(answer: Answer) -> Mapping[str, Any]:
    if not answer.reply.usage or isinstance(parsed(answer.reply.body or ""), list):
        raise Unsupported("the reply has no usage of its own")
    return answer.reply.usage


def output_count(answer: Answer) -> int | None:
    usage = _usage(answer)
    count: int | None = usage.get("completion_tokens", usage.get("output_tokens"))
    return count


@rule
def usage_adds_up(answer: Answer) -> None:
    usage, reply = _usage(answer), answer.reply
    got, counts = json.dumps(usage), list(_counts(usage))
    is_whole = all(type(count) is int and count >= 0 for _, count in counts)
    expect(is_whole, "a usage of whole numbers, none of them negative", got)
    prompt, output = reply.prompt_length, output_count(answer) or 0
    if prompt is None:
        raise Unsupported("the usage does not count the prompt")
    if usage.get("total_tokens") is not None:
        expect(usage["total_tokens"] == prompt + output, "a total of prompt and output", got)
    expect((reply.cached_tokens or 0) <= prompt, "no more cached tokens than the prompt has", got)
    reasoning = [count for name, count in counts if name in ("reasoning_tokens", "thinking_tokens")]
    expect(max(reasoning, default=0) <= output, "no more reasoning tokens than output", got)


@rule
def usage_counts_the_output(answer: Answer) -> None:
    """A server may bill the token that ended a choice, and not show it."""
    count, limit, choices = output_count(answer), limit_of(answer), _choices(answer)
    stopped = sum(each.finish_reason != "length" for each in choices)
    if count is None:
        raise Unsupported("the usage does not count the output")
    if limit == 0 and _params(answer).get("echo"):
        least = most = 0
    elif _ids_are_whole(answer):
        least = sum(len(each.token_ids or ()) for each in choices)
        most = least + stopped
    elif limit and choices[1:] and not stopped and _has_room(answer, limit):
        least = most = limit * len(choices)
    else:
        raise Unsupported("only the usage says how long the output is")
    expected = f"a usage that counts the {least} output tokens of all its choices"
    expect(least <= count <= most, expected, f"{count} tokens")


@rule
def usage_counts_the_prompt(answer: Answer) -> None:
    """Some servers put a token before each prompt."""
    prompts, count = prompts_of(answer), answer.reply.prompt_length
    is_cut = answer.engine.truncates or "truncate_prompt_tokens" in _params(answer)
    if not _usage(answer) or count is None or is_cut:
        raise Unsupported("the usage does not count the whole prompt")
    if not all(isinstance(it, list | tuple) and {*map(type, it)} == {int} for it in prompts):
        raise Unsupported("the prompt is not of token IDs")
    least = sum(map(len, prompts))
    expected = f"a usage that counts the {least} IDs of its prompts once"
    expect(least <= count <= least + len(prompts), expected, f"{count} tokens")


def alternatives_asked(answer: Answer) -> int:
    """Raises unless the request asks for log-probabilities."""
    request, params = as_request(answer.request), _params(answer)
    if not _is_claimed(answer, "logprobs"):
        raise Unsupported("the server does not claim to give log-probabilities")
    if request.is_body and request.route != "completions":
        if params.get("logprobs") is True or _LOGPROBS in (params.get("include") or ()):
            return _number(answer, "top_logprobs", 0) or 0
    elif (count := _number(answer, "logprobs", None)) is not None:
        return count
    raise Unsupported("the request asks for no log-probabilities")


_LOGPROBS = "message.output_text.logprobs"


def alternatives_given(answer: Answer) -> list[list[int]]:
    """For each choice, how many came with each of its entries."""
    if as_request(answer.request).route != "responses":
        if answer.reply.scored is None:
            raise Unsupported("the target does not show the log-probabilities")
        return [[len(token.top) for token in each] for each in answer.reply.scored]
    items = (it for it in document_of(answer).get("output") or () if it.get("type") == "message")
    parts = (part for item in items for part in item.get("content") or ())
    entries = (entry for part in parts for entry in part.get("logprobs") or ())
    return [[len(each.get("top_logprobs") or ()) for each in entries]]


@rule
def scores_each_token(answer: Answer) -> None:
    """The APIs leave open whether reasoning, a call or a token that has no text gets an entry."""
    alternatives_asked(answer)
    choices, given, lengths = _choices(answer), alternatives_given(answer), lengths_of(answer)
    limit, echoed = limit_of(answer), 0
    if _params(answer).get("echo"):
        request = as_request(answer.request)
        is_in_ids = "return_token_ids" in request.params  # vLLM then echoes no text.
        if prompts_of(answer)[1:] or request.route == "chat" or is_in_ids:
            raise Unsupported("the length of what is echoed is not known")
        echoed = answer.reply.prompt_length or 0
    for choice, entries, length in zip(choices, given, lengths, strict=False):
        if length is None and limit and _has_room(answer, limit):
            length = limit
        if length is None or choice.finish_reason != "length" or limit == 0:
            raise Unsupported("the number of tokens that have a log-probability is not known")
        is_plain = choice.text.isascii() and len(choice.text) >= length + echoed
        if len(entries) < length + echoed and (choice.reasoning or choice.calls or not is_plain):
            raise Unsupported("not every token of the reply is a part of its text")
        expected = f"one log-probability for each of its {length + echoed} tokens"
        expect(len(entries) == length + echoed, expected, f"{len(entries)} entries")


@rule
def has_no_more_alternatives(answer: Answer) -> None:
    """Completions add the sampled token to them. Each API allows fewer."""
    asked, request = alternatives_asked(answer), as_request(answer.request)
    counts = [count for each in alternatives_given(answer) for count in each]
    if not counts:
        raise Unsupported("the reply has no log-probabilities")
    if request.params.get("logprobs") is True and "top_logprobs" not in request.params:
        raise Unsupported("the API leaves the default number of alternatives open")
    most = asked + (not request.is_body or request.route == "completions")
    expected = f"at most {most} alternatives for a token"
    expect(max(counts) <= most, expected, f"{max(counts)}")
    expect(max(counts) or not asked, "the alternatives that it asks for", "none")


def _numbers(value: Any, name: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _numbers(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _numbers(each, name)
    elif isinstance(value, float):
        yield name, value


@rule
def is_sound_json(answer: Answer) -> None:
    """JSON has no NaN and no infinity, and a parser outside Python refuses them."""
    reply = answer.reply
    written = parsed(reply.body or "")
    if written is None or reply.media_type is None:
        raise Unsupported("the target does not show the reply as JSON")
    expect(reply.media_type.endswith("json"), "the media type of JSON", reply.media_type)
    results = [*(reply.scores or ()), *(it for each in reply.vectors or () for it in each)]
    for name, number in (*_numbers(written), *(("a result", each) for each in results)):
        expect(math.isfinite(number), "finite numbers", f"{number} in {name}")
