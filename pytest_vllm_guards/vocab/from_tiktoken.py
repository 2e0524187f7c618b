"""Probes tiktoken's encodings and rank files."""

from __future__ import annotations

import io
import re

import tiktoken

from ..errors import GuardsError
from ..support.reading import summary
from .ids import checked_ids, first_repeat
from .vocabulary import Vocabulary

_LINE = re.compile(rb"\s*([A-Za-z0-9+/=]+)[ \t]+(-?[0-9]{1,100})\s*")


def named(name: str) -> tiktoken.Encoding:
    try:
        return tiktoken.get_encoding(name)
    except (OSError, ValueError) as error:
        raise GuardsError(
            f"tiktoken cannot load it; offline, set TIKTOKEN_CACHE_DIR ({summary(error)})"
        ) from None


def probe_ranks(data: bytes, rows: int | None) -> Vocabulary:
    """A `.tiktoken` file: a token in base64 and its ID on each line."""
    tokens, ranks = [], []
    for number, line in enumerate(io.BytesIO(data), 1):
        if match := _LINE.fullmatch(line):
            tokens.append(match[1])
            ranks.append(int(match[2]))
        elif not line.isspace():
            cut = "the file is truncated: " if tokens and not line.endswith(b"\n") else ""
            raise GuardsError(f"{cut}line {number} is not a base64 token and an ID: {line[:40]!r}")
    ids = checked_ids(ranks)
    repeat = first_repeat(ids)
    if repeat == len(ids) - 1 and data[-1:].isdigit():
        raise GuardsError(f"duplicate ID {ids[-1]} on an unfinished last line: is it truncated?")
    if repeat is not None:
        raise GuardsError(f"duplicate ID {ids[repeat]}, at token {tokens[repeat].decode()}")
    if len(set(tokens)) < len(tokens):  # tiktoken keeps a repeated token's last ID.
        return Vocabulary(dict(zip(tokens, ranks, strict=True)).values(), rows=rows)
    return Vocabulary(ids, rows=rows)
