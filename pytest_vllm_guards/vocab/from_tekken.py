"""Reads Mistral's tekken.json."""

from __future__ import annotations

import tempfile
from typing import Any

import msgspec

from ..errors import GuardsError
from .ids import checked_size
from .tokens import Tokens, through_library
from .vocabulary import Vocabulary


class _Config(msgspec.Struct):
    default_vocab_size: int
    default_num_special_tokens: int


class _File(msgspec.Struct):
    config: _Config
    vocab: list[Any]


def is_tekken(content: object) -> bool:
    return isinstance(content, dict) and {"config", "vocab"} <= content.keys()


def read_tekken(data: bytes, content: object, rows: int | None) -> Tokens:
    """The file lists more tokens than the model has, and its IDs follow the special ones."""
    with through_library("tekken.json"), tempfile.NamedTemporaryFile() as clean:
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer

        file = msgspec.convert(content, _File)
        size = checked_size(file.config.default_vocab_size, "default_vocab_size")
        if not 0 <= size - file.config.default_num_special_tokens <= len(file.vocab):
            raise GuardsError(f"not a valid tekken.json: its tokens do not add up to {size}")
        clean.write(data)  # The library takes only a path, and no byte order mark.
        clean.flush()
        tokenizer = Tekkenizer.from_file(clean.name)
    vocabulary = Vocabulary(range(tokenizer.n_words), tokenizer.special_ids, rows=rows)
    return Tokens(vocabulary, lambda: {text: n for n, text in enumerate(tokenizer.vocab())})
