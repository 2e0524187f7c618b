"""Finds the tokens that are one ASCII character, in any source that `probe` has accepted."""

from __future__ import annotations

import base64
import json
import os
from pathlib import Path

import tiktoken

from ..support.reading import read
from . import models

_PRINTABLE = [chr(each) for each in range(ord("!"), ord("~") + 1)]


def characters(source: str) -> dict[int, str]:
    ids = _ids_by_text(source)
    return dict(sorted((ids[each], each) for each in _PRINTABLE if each in ids))


def _ids_by_text(source: str) -> dict[str, int]:
    path: Path | None = Path(source)
    if os.path.isdir(source):
        path = Path(source, models.TOKENIZER)
    elif not os.path.exists(source):
        if source in tiktoken.list_encoding_names():
            encoding = tiktoken.get_encoding(source)
            return {each: encoding.encode_single_token(each) for each in _PRINTABLE}
        path = models.download(source, models.TOKENIZER)
    assert path is not None
    data = read(path)
    if not data.lstrip().startswith(b"{"):
        rows = (line.split() for line in data.splitlines() if line.strip())
        return {base64.b64decode(piece).decode("latin-1"): int(rank) for piece, rank in rows}
    pieces = json.loads(data)["model"]["vocab"]
    return pieces if isinstance(pieces, dict) else {row[0]: n for n, row in enumerate(pieces)}
