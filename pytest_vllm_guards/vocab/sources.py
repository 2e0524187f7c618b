"""Tells the kinds of source apart."""

from __future__ import annotations

import os
import re
from pathlib import Path

import tiktoken

from ..errors import GuardsError
from ..support.reading import naming, read
from . import from_tiktoken, from_tokenizers, models
from .vocabulary import Vocabulary

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".json", ".tiktoken", ".model")
_JSON = re.compile(rb"\s*[\[{]")


def probe(source: object, *, rows: int | None = None) -> Vocabulary:
    """The vocabulary of a tokenizer, a file, a model folder, an encoding's name or a hub name.

    A string is tried as a path first. `rows` takes the place of the config's `vocab_size`.
    """
    if isinstance(source, tiktoken.Encoding):
        return from_tiktoken.probe_encoding(source, rows)
    if from_tokenizers.is_tokenizer(source):
        return from_tokenizers.probe_tokenizer(source, rows)
    if not isinstance(source, str | os.PathLike):
        raise GuardsError(
            f"cannot probe a {type(source).__name__}: pass a tiktoken.Encoding, "
            "a tokenizers.Tokenizer, a path or a name"
        )
    if source == "":
        raise GuardsError("the source's name is empty")
    path = Path(source)
    if os.path.isdir(path):
        tokenizer, config = path / models.TOKENIZER, path / models.CONFIG
        return _model(tokenizer, config if os.path.lexists(config) else None, rows)
    if os.path.lexists(path) or not isinstance(source, str):
        return _file(path, rows)
    return _named(source, rows)


def _named(name: str, rows: int | None) -> Vocabulary:
    with naming(name):
        encodings = tiktoken.list_encoding_names()
        if name in encodings:
            return from_tiktoken.probe_name(name, rows)
        if not _HUB_NAME.fullmatch(name) or name.endswith(_FILE_ENDINGS):
            raise GuardsError(
                "no such file or folder, and neither a hub name (OWNER/MODEL) "
                f"nor a tiktoken encoding ({', '.join(encodings)})"
            )
        tokenizer = models.download(name, models.TOKENIZER)
        if tokenizer is None:
            raise GuardsError(f"the model has no {models.TOKENIZER}")
        config = models.download(name, models.CONFIG) if rows is None else None
    return _model(tokenizer, config, rows)


def _model(tokenizer: Path, config: Path | None, rows: int | None) -> Vocabulary:
    if rows is None and config is not None:
        rows = models.declared_rows(config)
    return _file(tokenizer, rows)


def _file(path: Path, rows: int | None) -> Vocabulary:
    with naming(path):
        data = read(path)
        if path.suffix == ".json" or _JSON.match(data):
            return from_tokenizers.probe_json(data, rows)
        return from_tiktoken.probe_ranks(data, rows)
