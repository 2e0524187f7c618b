"""A regular expression as a grammar, in two backends that take padding as real ones do."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import regex

from ...contract import GrammarCall
from .tokenizer import Tokenizer

Mask = npt.NDArray[np.bool_]


class Grammar:
    """The `lenient` backend, like xgrammar: a negative ID is just a token that does not fit."""

    def __init__(self, pattern: str, tokenizer: Tokenizer, calls: list[GrammarCall]) -> None:
        self._pattern, self._tokenizer, self._calls = pattern, tokenizer, calls
        self._accepted: list[int] = []

    def accept_tokens(self, tokens: Sequence[int]) -> bool:
        """Advance by all of them, or by none."""
        self._calls.append(GrammarCall("accept_tokens", list(tokens)))
        fits = self._fitting(tokens) == list(tokens)
        self._accepted += tokens if fits else []
        return fits

    def validate_tokens(self, tokens: Sequence[int]) -> list[int]:
        """The longest prefix that fits. The grammar does not advance."""
        self._calls.append(GrammarCall("validate_tokens", list(tokens)))
        return self._fitting(list(itertools.takewhile(lambda token: token >= 0, tokens)))

    def rollback(self, count: int) -> None:
        del self._accepted[max(0, len(self._accepted) - count) :]

    def mask(self, after: Sequence[int] = ()) -> Mask:
        return _mask(self._pattern, self._tokenizer, (*self._accepted, *after))

    def _fitting(self, tokens: Sequence[int]) -> list[int]:
        for count, token in enumerate(tokens):
            if token < 0 or not self.mask(tokens[:count])[token]:
                return list(tokens[:count])
        return list(tokens)


class StrictGrammar(Grammar):
    """The `strict` backend, like llguidance: IDs are unsigned, and a negative one raises."""

    def _fitting(self, tokens: Sequence[int]) -> list[int]:
        if min(tokens, default=0) < 0:
            raise OverflowError("out of range integral type conversion attempted")
        return super()._fitting(tokens)


BACKENDS = {"strict": StrictGrammar, "lenient": Grammar}


@functools.lru_cache(maxsize=4096)
def _mask(pattern: str, tokenizer: Tokenizer, accepted: tuple[int, ...]) -> Mask:
    mask = np.zeros(tokenizer.rows, bool)
    # The last `regex` for Python 3.10 takes this set of no characters for one of all.
    compiled = regex.compile(pattern.replace(r"[^\s\S]", r"[^\x00-\xff]").encode())
    text = b"".join(tokenizer.pieces.get(token, b"") for token in accepted)
    mask[tokenizer.end] = compiled.fullmatch(text) is not None
    if tokenizer.end not in accepted:
        for token, piece in tokenizer.pieces.items():
            mask[token] = compiled.fullmatch(text + piece, partial=True) is not None
    return mask
