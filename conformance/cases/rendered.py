"""Rules for the routes that show what the model would be given: its prompt, and its parameters."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pytest_vllm_guards.checks.scenario import Answer, Formula, Send, expect, formula, rule
from pytest_vllm_guards.contract import Request, Unsupported

from .agreement import document_of, parsed
from .reply_pairs import holds_all_of

_SAMPLING = {"temperature": 0.5, "top_p": 0.25, "top_k": 7}
_OF_OPENAI = {"seed": 11, "presence_penalty": 0.75, "frequency_penalty": -0.5, "stop": ["q", "zx"]}
_OF_VLLM = {"min_p": 0.125, "repetition_penalty": 1.5, "min_tokens": 3, "ignore_eos": True}
_OF_CHOICES = {"n": 2, "stop_token_ids": [70], "allowed_token_ids": [70, 71, 72]}
PARAMETERS: dict[str, dict[str, Any]] = {
    "render_completions": {"max_tokens": 9, **_SAMPLING, **_OF_OPENAI, **_OF_VLLM, **_OF_CHOICES},
    "render_chat": {
        "max_completion_tokens": 9,
        **_SAMPLING,
        **_OF_OPENAI,
        **_OF_VLLM,
        **_OF_CHOICES,
    },
    "render_responses": {"max_output_tokens": 9, **_SAMPLING, **_OF_OPENAI, **_OF_VLLM},
    "render_messages": {"max_tokens": 9, **_SAMPLING, "stop_sequences": ["q", "zx"]},
}
"""No two have the same value, and none has its default."""
_RENAMED = {
    **dict.fromkeys(("max_completion_tokens", "max_output_tokens"), "max_tokens"),
    "stop_sequences": "stop",
}


def as_text(rendering: Send, *rules: Formula) -> Send:
    """Its prompt, detokenized."""
    request = Request("", {"tokens": prompt_ids(rendering)}, "json", route="detokenize")
    return Send(request, "control", rules, about=rendering.about)


@formula
def prompt_ids(answer: Answer) -> list[int]:
    if not answer.reply.tokens:
        raise Unsupported("the server does not show the prompt's IDs")
    return list(answer.reply.tokens)


@formula
def as_generated(answer: Answer, in_a_list: bool) -> Any:
    """A reply's tokens, as the token route would have given them."""
    choices = [
        {"index": it.index, "token_ids": it.token_ids, "finish_reason": it.finish_reason}
        for it in answer.reply.choices or ()
    ]
    if not choices or not all(each["token_ids"] for each in choices):
        raise Unsupported("the server does not show the output's IDs")
    generated = {"request_id": "a", "choices": choices, "usage": answer.reply.usage}
    return [generated] if in_a_list else generated


@rule
def has_in_order(answer: Answer, parts: Mapping[str, str]) -> None:
    """`parts` are by their words. A count of the prompt's tokens shows one that is missing."""
    found = [parts[each] for each in re.findall("|".join(parts), answer.reply.text or "")]
    if len(found) < 2:
        raise Unsupported("the prompt has too few of the parts for an order")
    wanted = [each for each in parts.values() if each in found]
    expect(found == wanted, "its parts in the prompt once each, in order", ", ".join(found))


@rule
def begins_as(answer: Answer, other: Answer, last_word: str) -> None:
    """After the conversation the APIs may differ, as on whether the model is to think."""
    own, wanted = ((each.reply.text or "").partition(last_word)[0] for each in (answer, other))
    expect(own == wanted, "the prompt that it gets as a chat", f"{own!r}, and not {wanted!r}")


@rule
def has_other_tokens_than(answer: Answer, other: Answer) -> None:
    if not answer.reply.tokens:
        raise Unsupported("the server does not show the prompt's IDs")
    holds = answer.reply.tokens != other.reply.tokens
    expect(holds, "a prompt that shows who speaks", "that of a user with the same words")


@rule
def spells(answer: Answer, text: str) -> None:
    """A tokenizer may put a space or a token of its own around a text, and may lower its case."""
    expect(text in (answer.reply.text or ""), f"the text {text!r} again", repr(answer.reply.text))


@rule
def counts_its_tokens(answer: Answer) -> None:
    document, count = document_of(answer), len(answer.reply.tokens or ())
    strings = document.get("token_strs")
    given = [document.get("count"), None if strings is None else len(strings)]
    if given == [None, None]:
        raise Unsupported("the reply has only the tokens")
    holds = all(each in (None, count) for each in given)
    expect(holds, f"a count and a string for each of its {count} tokens", f"{given}")


@rule
def passes_on(
    answer: Answer,
    sent: Mapping[str, Any],
) -> None:
    document = parsed(answer.reply.body or "")
    first = document[0] if document and isinstance(document, list) else document_of(answer)
    params = first.get("sampling_params")
    if not params:
        raise Unsupported("the rendering has no sampling parameters")
    for name, value in sent.items():
        own = params.get(_RENAMED.get(name, name))
        expect(holds_all_of(own, value), f"its {name}={value} passed on", repr(own))
