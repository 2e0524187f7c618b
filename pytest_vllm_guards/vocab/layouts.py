"""Where a vocabulary's IDs lie: as a user describes it, or as a published encoding has it."""

from __future__ import annotations

import json
import re
import string
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tiktoken
import tokenizers

from ..errors import GuardsError
from ..support import bpe
from .ids import checked_ids, checked_size, first_repeat
from .vocabulary import Vocabulary

_MADE_UP = re.compile(r".?|[A-Za-z]+", re.DOTALL)
_END, _PROMPT = "<|endoftext|>", "<|endofprompt|>"


def _fill_in(first: int) -> dict[str, int]:
    parts = ("prefix", "middle", "suffix")
    return {f"<|fim_{part}|>": each for each, part in enumerate(parts, first)}


_R50K = {"size": 50257, "special": {_END: 50256}}
_O200K = {
    "size": 200019,
    "holes": [199998, *range(200000, 200018)],
    "special": {_END: 199999, _PROMPT: 200018},
}
NAMED: dict[str, dict[str, Any]] = {
    "gpt2": _R50K,
    "r50k_base": _R50K,
    "p50k_base": {"size": 50281, "special": {_END: 50256}},
    "p50k_edit": {"size": 50284, "special": {_END: 50256, **_fill_in(50281)}},
    "cl100k_base": {
        "size": 100277,
        "holes": [100256, *range(100261, 100276)],
        "special": {_END: 100257, **_fill_in(100258), _PROMPT: 100276},
    },
    "o200k_base": _O200K,
    "o200k_base_padded": {**_O200K, "rows": 200275},
    "small": {
        "size": 304,
        "holes": [260, 270, 271, 272, 301],
        "special": {_END: 300, _PROMPT: 303},
        "added": {"<tool>": 302},
        "rows": 320,
    },
    "small_dense": {"size": 300, "special": {_END: 299}},
    "small_half_empty": {"size": 1024, "holes": range(511, 1023), "special": {_END: 1023}},
}


class Layout:
    """IDs below `size`, of which `holes` are unassigned, for a model of `rows` rows.

    `special` and `added` map a token's text to its ID. Every other ID gets a made-up token.
    """

    def __init__(
        self,
        size: int,
        *,
        holes: Iterable[int] = (),
        special: Mapping[str, int] | None = None,
        added: Mapping[str, int] | None = None,
        rows: int | None = None,
    ) -> None:
        size = checked_size(size, "size")
        self._special, self._added = dict(special or {}), dict(added or {})
        for text in [*self._special, *self._added]:
            if (
                not isinstance(text, str)
                or _MADE_UP.fullmatch(text)
                or (text in self._special and text in self._added)
            ):
                raise GuardsError(
                    f"{text!r} could be another token's text: give each special or added token "
                    "its own, of two or more characters and with a sign in it, such as '<end>'"
                )
        named = checked_ids([*self._special.values(), *self._added.values()])
        taken = np.concatenate([np.unique(checked_ids(holes)), named])
        if (repeat := first_repeat(taken)) is not None:
            raise GuardsError(f"ID {taken[repeat]} is used twice in holes, special and added")
        if taken.max(initial=0) >= size:
            raise GuardsError(f"ID {taken.max()} is not below the size, {size}")
        self._ordinary = np.delete(np.arange(size), taken)
        if len(self._ordinary) < 256:
            raise GuardsError(f"the 256 bytes need an ID each, and {len(self._ordinary)} are left")
        self._vocabulary = Vocabulary(
            np.concatenate([self._ordinary, named]),
            self._special.values(),
            rows=size if rows is None else rows,
        )

    @classmethod
    def named(cls, name: str) -> Layout:
        if name not in NAMED:
            raise GuardsError(f"no layout is named {name!r}; there are {', '.join(NAMED)}")
        return cls(**NAMED[name])

    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    def encoding(self) -> tiktoken.Encoding:
        """tiktoken has no plain added tokens, so `added` become ordinary ones."""
        ranks = self._ranks() | {text.encode(): each for text, each in self._added.items()}
        return tiktoken.Encoding(
            "sparse", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens=dict(self._special)
        )

    def tokenizer(self) -> tokenizers.Tokenizer:
        return tokenizers.Tokenizer.from_str(self.tokenizer_json())

    def tokenizer_json(self) -> str:
        named = self._special | self._added
        document = bpe.document(self._ranks(), named, self._special)
        # The library renumbers an added token unless the model has it too.
        document["model"]["vocab"] |= named
        return json.dumps(document)

    def _ranks(self) -> dict[bytes, int]:
        return bpe.ranks(self._ordinary.tolist(), string.ascii_letters)
