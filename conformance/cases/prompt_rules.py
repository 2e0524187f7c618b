"""What must hold of a prompt's tokens: of those that are kept, and of those that are asked for."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pytest_vllm_guards.checks.calls import as_request
from pytest_vllm_guards.checks.scenario import Answer, expect, rule
from pytest_vllm_guards.contract import Unsupported


@rule
def keeps_that_part_of_the_prompt(answer: Answer, whole: Answer, first: int | None) -> None:
    """`first` counts the tokens that the tokenizer puts before a text, if that is known."""
    params, got = as_request(answer.request).params, answer.reply.prompt_length
    limit, side = params["truncate_prompt_tokens"], params.get("truncation_side")
    if whole.reply.prompt_length is None or got is None:
        raise Unsupported("the server does not count the prompt's tokens")
    length = min(limit, whole.reply.prompt_length)
    expect(got == length, f"a prompt of {length} tokens", str(got))
    ids, kept = _prompt_ids(whole), _prompt_ids(answer)
    if ids and kept:
        # Those first tokens stay where a side is named. Without one, that is left open.
        counts = [first] if side and first is not None else [0, 1]
        right = [ids[:count] + ids[len(ids) - length + count :] for count in counts]
        right = [ids[:length]] if side == "right" else right
        expect(kept in right, f"the prompt {right[0]}, of {ids}", str(kept))


@rule
def has_the_tokens(answer: Answer, tokens: Sequence[int]) -> None:
    expect(answer.reply.tokens == tokens, f"the tokens {tokens}", str(answer.reply.tokens))


@rule
def has_one_of_the_texts(answer: Answer, right: Sequence[str]) -> None:
    expect(answer.reply.text in right, f"the text {right[0]!r}", repr(answer.reply.text))


@rule
def begins_once(answer: Answer, token: int) -> None:
    ids = answer.reply.tokens or _prompt_ids(answer)
    if not ids:
        raise Unsupported("the server does not show the prompt's IDs")
    expect(ids.count(token) <= 1, f"a prompt with the ID {token} once at most", str(ids))


def _prompt_ids(answer: Answer) -> list[int]:
    if {"body", "events"} & {*answer.reply.abridged}:
        return []
    document = json.loads((answer.reply.events or [answer.reply.body or "{}"])[0])
    holders = [document, *(document.get("choices") or ())]
    return next(filter(None, (each.get("prompt_token_ids") for each in holders)), [])
