"""Refuse a list whose items vLLM's own validation would trip over.

It compares IDs with numbers, and tokenizes bad words, without a look at what they are.
"""

from __future__ import annotations

from typing import Any

from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError

from ..hooks import Original, wrap


def install() -> None:
    wrap(SamplingParams, "verify", check_items_first)


def check_items_first(verify: Original, params: SamplingParams, *args: Any, **kwargs: Any) -> None:
    for name in ("allowed_token_ids", "logprob_token_ids", "logit_bias"):
        ids = getattr(params, name)
        if ids is not None and not all(isinstance(each, int) for each in ids):
            raise VLLMValidationError(f"The token IDs of {name} must be integers.", parameter=name)
    if params.bad_words and not all(map(is_text, params.bad_words)):
        raise VLLMValidationError("bad_words must be valid Unicode text.", parameter="bad_words")
    verify(params, *args, **kwargs)


def is_text(word: object) -> bool:
    """JSON can carry half of a surrogate pair, which no tokenizer takes."""
    return isinstance(word, str) and not any("\ud800" <= each <= "\udfff" for each in word)
