"""Tells a file's format by its content. Names mislead: tokenizer.model is one of two."""

from __future__ import annotations

import re
from pathlib import Path

import msgspec

from ..support.reading import naming, parse_json, read
from . import from_gguf, from_sentencepiece, from_tekken, from_tiktoken, from_tokenizers
from .tokens import Tokens

_JSON = re.compile(rb"\s*[\[{]")


def read_file(path: Path, rows: int | None) -> Tokens:
    with naming(path):
        if from_gguf.is_gguf(path):
            return from_gguf.read_gguf(path, rows)
        data = read(path)
        if from_sentencepiece.OPENING.match(data):
            return from_sentencepiece.read_model(data, rows)
        if path.suffix != ".json" and not _JSON.match(data):
            return from_tiktoken.read_ranks(data, rows)
        content = parse_json(data, msgspec.json.decode)
        if path.name == "vocab.json":  # Its keys are tokens, so it can look like any other file.
            return from_tokenizers.read_vocab_json(content, rows)
        if from_tekken.is_tekken(content):
            return from_tekken.read_tekken(data, content, rows)
        return from_tokenizers.read_json(data, content, rows)
