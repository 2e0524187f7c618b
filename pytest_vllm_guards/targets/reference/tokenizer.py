"""A byte-level tokenizer with holes and added tokens, for a model with rows beyond its end."""

from __future__ import annotations

import string
from collections.abc import Iterable

import numpy as np
import tiktoken

from ...support import bpe

HOLES = (260, 270, 271, 272)
END = "<|end|>"
_SPARE_ROWS = 17


class Tokenizer:
    def __init__(self, size: int, narrow: bool = False) -> None:
        singles = ((byte + ord("!")) % 256 for byte in range(256))  # ID 0 is "!".
        ids = (each for each in range(size) if each not in HOLES)
        ranks = bpe.ranks(ids, string.ascii_uppercase, singles)
        self.added = {END: size, "<|tool|>": size + 2}
        self.end = self.added[END]
        self.rows = size + 1 if narrow else size + 3 + _SPARE_ROWS
        self.pieces = {token: piece for piece, token in ranks.items()}
        self._encoding = tiktoken.Encoding(
            "reference", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens=self.added
        )
        self.assigned = frozenset([*self.pieces, *self.added.values()])
        self.size = max(self.added.values()) + 1  # Counted once, added tokens included.

    def encode(self, text: str) -> list[int]:
        return self._encoding.encode(text, allowed_special="all")

    def random_prompt(self, length: int, random: np.random.Generator) -> list[int]:
        tokens: list[int] = random.choice(sorted(self.assigned), length).tolist()
        return tokens

    def bytes_of(self, token: int) -> bytes:
        """A special token is spelt out, and an unassigned ID is empty."""
        return self._encoding.decode_single_token_bytes(token) if token in self.assigned else b""

    def decode(self, tokens: Iterable[int]) -> str:
        """tiktoken raises KeyError for an unassigned ID, so only ordinary tokens get that far."""
        return self._encoding.decode([each for each in tokens if each in self.pieces])
