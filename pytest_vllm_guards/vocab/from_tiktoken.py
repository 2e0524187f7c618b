"""Reads tiktoken's encodings and rank files."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Iterable

import tiktoken

from ..errors import GuardsError, explaining
from .ids import checked_ids, first_repeat
from .tokens import UNKNOWN_FORMAT, Tokens
from .vocabulary import Vocabulary

_LINE = re.compile(rb"\s*([A-Za-z0-9+/=]+)[ \t]+(-?[0-9]{1,100})\s*")


def named(name: str) -> tiktoken.Encoding:
    with explaining("cannot load it (offline, set TIKTOKEN_CACHE_DIR)", OSError, ValueError):
        return tiktoken.get_encoding(name)


def read_encoding(encoding: tiktoken.Encoding, rows: int | None) -> Tokens:
    # tiktoken's own guide to extending an encoding reads these two attributes.
    ranks, special = encoding._mergeable_ranks, encoding._special_tokens
    vocabulary = Vocabulary(ranks.values(), special.values(), rows=rows)
    return Tokens(vocabulary, lambda: _as_text(ranks.items()))


def read_ranks(data: bytes, rows: int | None) -> Tokens:
    """A `.tiktoken` file: a token in base64 and its ID on each line."""
    tokens, ranks = [], []
    for number, line in enumerate(io.BytesIO(data), 1):
        if match := _LINE.fullmatch(line):
            tokens.append(match[1])
            ranks.append(int(match[2]))
        elif not line.isspace():
            if not tokens:
                raise GuardsError(f"{UNKNOWN_FORMAT}. It begins with {line[:40]!r}")
            cut = "" if line.endswith(b"\n") else "the file is truncated: "
            raise GuardsError(f"{cut}line {number} is not a base64 token and an ID: {line[:40]!r}")
    ids = checked_ids(ranks)
    repeat = first_repeat(ids)
    if repeat == len(ids) - 1 and data[-1:].isdigit():
        raise GuardsError(f"duplicate ID {ids[-1]} on an unfinished last line: is it truncated?")
    if repeat is not None:
        raise GuardsError(f"duplicate ID {ids[repeat]}, at token {tokens[repeat].decode()}")
    if len(set(tokens)) < len(tokens):  # tiktoken keeps a repeated token's last ID.
        ids = checked_ids(dict(zip(tokens, ranks, strict=True)).values())

    def pieces() -> dict[str, int]:
        with explaining("a token of the rank file is not base64", ValueError):
            return _as_text(zip(map(base64.b64decode, tokens), ranks, strict=True))

    return Tokens(Vocabulary(ids, rows=rows), pieces, "rank file")


def _as_text(ranks: Iterable[tuple[bytes, int]]) -> dict[str, int]:
    return {piece.decode(errors="surrogateescape"): rank for piece, rank in ranks}
