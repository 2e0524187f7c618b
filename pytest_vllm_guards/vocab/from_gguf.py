"""Reads the vocabulary in a GGUF model. The file is mapped, so its weights cost nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GuardsError
from .tokens import Tokens, through_library
from .vocabulary import Vocabulary

_FILLER = re.compile(r"\[PAD([0-9]{1,8})\]|<dummy([0-9]{5})>")


def is_gguf(path: Path) -> bool:
    if not path.is_file():  # A look at a pipe would use it up.
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def read_gguf(path: Path, rows: int | None) -> Tokens:
    """It lists a token for each row of the model, so its converter fills the rows that pad."""
    with through_library("GGUF file"):
        from gguf import Keys, TokenType

        fields = _fields(path)
        if (listed := fields.get(Keys.Tokenizer.LIST)) is None or not listed.data:
            raise GuardsError("the GGUF file has no vocabulary; of a split model, pass the first")
        texts = [bytes(listed.parts[each]).decode(errors="replace") for each in listed.data]
        typed = fields.get(Keys.Tokenizer.TOKEN_TYPE)
        types = [*map(int, typed.contents())] if typed else [TokenType.NORMAL] * len(texts)
    if len(types) != len(texts):
        raise GuardsError(f"the GGUF file has {len(texts)} tokens, and types for {len(types)}")
    # No converter makes a filler a control token, so that one is the tokenizer's own.
    fillers = {each for each in _fillers(texts) if types[each] != TokenType.CONTROL}
    used = [n for n, kind in enumerate(types) if kind != TokenType.UNUSED and n not in fillers]
    special = [each for each in used if types[each] in (TokenType.CONTROL, TokenType.UNKNOWN)]
    vocabulary = Vocabulary(used, special, rows=len(texts) if rows is None else rows)
    return Tokens(vocabulary, lambda: {texts[each]: each for each in used})


def _fillers(texts: Sequence[str]) -> set[int]:
    """The IDs of the tokens that a converter made up. Only some mark theirs as unused.

    llama.cpp names a filler after its ID, wherever it is. Ollama, and llama.cpp's older converter,
    append theirs and count them from 0 or 1.
    """
    matches = enumerate(map(_FILLER.fullmatch, texts))
    numbers = {n: int(match[1] or match[2]) for n, match in matches if match}
    fillers = {n for n, number in numbers.items() if number == n}
    first = len(texts) - 1
    while first in numbers and numbers.get(first - 1) == numbers[first] - 1:
        first -= 1
    if numbers.get(first) in (0, 1):
        fillers.update(range(first, len(texts)))
    return fillers


def _fields(path: Path) -> Any:
    from gguf import GGML_QUANT_SIZES, GGUFReader

    class Reader(GGUFReader):
        def _get(self, offset: int, dtype: Any, count: int = 1, *args: Any, **kwargs: Any) -> Any:
            """The library reads on past the end, for as long as a list claims to be."""
            if offset + int(count) * np.dtype(dtype).itemsize > len(self.data):
                raise GuardsError(f"the GGUF file is truncated: it ends at byte {len(self.data)}")
            return super()._get(offset, dtype, count, *args, **kwargs)

        def _build_tensors(self, start_offs: int, fields: list[Any]) -> None:
            """Forks and newer releases have tensor types of their own, which change no token."""
            # A tensor's entry ends with its type and its offset.
            known = [each for each in fields if int(each.parts[-2][0]) in GGML_QUANT_SIZES]
            super()._build_tensors(start_offs, known)

    return Reader(path).fields
