"""Which IDs a tokenizer assigns. Its size does not tell: there may be holes, and added tokens."""

from __future__ import annotations

import functools

from vllm.tokenizers import TokenizerLike
from vllm.utils.mistral import is_mistral_tokenizer


@functools.lru_cache(maxsize=4)
def assigned_ids(tokenizer: TokenizerLike) -> frozenset[int]:
    if is_mistral_tokenizer(tokenizer):
        # These have no holes, and their `get_vocab` keeps one ID for all tokens that are no text.
        return frozenset(range(tokenizer.vocab_size))
    return frozenset(tokenizer.get_vocab().values())
