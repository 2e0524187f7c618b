"""Reads the vocabulary in a GGUF model. The file is mapped, so its weights cost nothing."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GuardsError
from .tokens import Tokens, through_library
from .vocabulary import Vocabulary


def is_gguf(path: Path) -> bool:
    if not path.is_file():  # A look at a pipe would use it up.
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def read_gguf(path: Path, rows: int | None) -> Tokens:
    """It has a token for each row of the model, and marks those that only pad as unused."""
    with through_library("GGUF file"):
        from gguf import Keys, TokenType

        fields = _fields(path)
        if (listed := fields.get(Keys.Tokenizer.LIST)) is None or not listed.data:
            raise GuardsError("the GGUF file has no vocabulary; of a split model, pass the first")
        texts = [bytes(listed.parts[each]).decode(errors="replace") for each in listed.data]
        typed = fields.get(Keys.Tokenizer.TOKEN_TYPE)
        types = [*map(TokenType, typed.contents())] if typed else [TokenType.NORMAL] * len(texts)
    if len(types) != len(texts):
        raise GuardsError(f"the GGUF file has {len(texts)} tokens, and types for {len(types)}")
    used = [each for each, kind in enumerate(types) if kind != TokenType.UNUSED]
    special = [each for each in used if types[each] in (TokenType.CONTROL, TokenType.UNKNOWN)]
    vocabulary = Vocabulary(used, special, rows=len(texts) if rows is None else rows)
    return Tokens(vocabulary, lambda: {texts[each]: each for each in used})


def _fields(path: Path) -> Any:
    from gguf import GGUFReader

    class Reader(GGUFReader):
        """The library reads on past the end, for as long as a list claims to be."""

        def _get(self, offset: int, dtype: Any, count: int = 1, *args: Any, **kwargs: Any) -> Any:
            if offset + int(count) * np.dtype(dtype).itemsize > len(self.data):
                raise GuardsError(f"the GGUF file is truncated: it ends at byte {len(self.data)}")
            return super()._get(offset, dtype, count, *args, **kwargs)

    return Reader(path).fields
