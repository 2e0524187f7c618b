"""Makes up a byte-level BPE for given IDs, in the forms of tiktoken and of `tokenizers`."""

from __future__ import annotations

import json
import string

import tiktoken

from ..support import bpe


def is_free(text: object) -> bool:
    """Whether no made-up token can have this text."""
    return isinstance(text, str) and len(text) > 1 and not (text.isascii() and text.isalpha())


def encoding(ids: list[int], special: dict[str, int], added: dict[str, int]) -> tiktoken.Encoding:
    ranks = bpe.ranks(ids, string.ascii_letters)
    ranks.update((text.encode(), each) for text, each in added.items())
    return tiktoken.Encoding(
        "sparse", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens=dict(special)
    )


def tokenizer_json(ids: list[int], special: dict[str, int], added: dict[str, int]) -> str:
    document = bpe.document(bpe.ranks(ids, string.ascii_letters), special | added, special)
    # The library renumbers an added token unless the model has it too.
    document["model"]["vocab"] |= special | added
    return json.dumps(document)
