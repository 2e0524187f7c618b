"""Tells the kinds of source apart."""

from __future__ import annotations

import os
import re
from pathlib import Path

import tiktoken

from ..errors import GuardsError
from ..support.reading import naming
from . import additions, folders, from_tiktoken, from_tokenizers
from .declared import Declared, rows_of
from .formats import read_file
from .tokens import Tokens
from .vocabulary import Vocabulary

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".json", ".tiktoken", ".model", ".gguf")


def probe(source: object, *, rows: int | None = None) -> Vocabulary:
    """The vocabulary of a tokenizer, a file, a model folder, an encoding's name or a hub name.

    A string is tried as a path first. `rows` takes the place of the config's `vocab_size`.
    """
    return tokens_of(source, rows).vocabulary


def tokens_of(source: object, rows: int | None) -> Tokens:
    if isinstance(source, tiktoken.Encoding):
        return from_tiktoken.read_encoding(source, rows)
    if from_tokenizers.is_tokenizer(source):
        return from_tokenizers.read_tokenizer(source, rows)
    if not isinstance(source, str | os.PathLike):
        raise GuardsError(
            f"cannot probe a {type(source).__name__}: pass a tiktoken.Encoding, "
            "a tokenizers.Tokenizer, a path or a name"
        )
    if source == "":
        raise GuardsError("the source's name is empty")
    if os.path.isdir(source):
        return _of_a_model(source, Path(source), rows)
    if os.path.lexists(source) or not isinstance(source, str):
        return _of_a_file(Path(source), rows)
    with naming(source):
        if source in (encodings := tiktoken.list_encoding_names()):
            return from_tiktoken.read_encoding(from_tiktoken.named(source), rows)
        if not _HUB_NAME.fullmatch(source) or source.endswith(_FILE_ENDINGS):
            raise GuardsError(
                "no such file or folder, and neither a hub name (OWNER/MODEL) "
                f"nor a tiktoken encoding ({', '.join(encodings)})"
            )
        folder = folders.downloaded(source)
    return _of_a_model(source, folder, rows)


def _of_a_model(name: object, folder: Path, rows: int | None) -> Tokens:
    with naming(name):
        file = folders.tokenizer_in(folder)
    if file.suffix == ".gguf":  # It is a whole model.
        return read_file(file, rows)
    rows = rows_of(folder) if rows is None else rows
    tokens, declared = read_file(file, rows), Declared(folder)
    with naming(name):
        return tokens._replace(vocabulary=additions.completed(tokens, declared, rows))


def _of_a_file(file: Path, rows: int | None) -> Tokens:
    tokens = read_file(file, rows)
    end = int(tokens.vocabulary.assigned[-1]) + 1
    if tokens.base_format and end < tokens.vocabulary.rows:
        with naming(file):
            raise GuardsError(
                f"a {tokens.base_format} cannot say whether the rows from {end} up are added "
                "tokens or padding: pass the model's folder"
            )
    return tokens
