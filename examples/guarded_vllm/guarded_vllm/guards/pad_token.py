"""Refuse to pad an input where the tokenizer has no padding token, as Llama's has none.

vLLM pads with None, and the answer is a 500.
"""

from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.renderers.params import TokenizeParams

from ..hooks import Original, wrap


def install() -> None:
    wrap(TokenizeParams, "_token_padding", require_a_token)


def require_a_token(pad: Original, params: TokenizeParams, tokenizer: Any, tokens: Any) -> Any:
    padded = pad(params, tokenizer, tokens)
    if padded is not tokens and tokenizer.pad_token_id is None:
        raise VLLMValidationError("This model has no padding token.", parameter="padding")
    return padded
