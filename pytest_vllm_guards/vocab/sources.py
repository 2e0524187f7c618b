"""Tells the kinds of source apart, and finds a model's files in a folder or on the hub."""

from __future__ import annotations

import base64
import os
import re
from pathlib import Path
from typing import Any

import tiktoken

from ..errors import GuardsError
from ..support.reading import naming, parse_json, read, summary
from . import from_tiktoken, from_tokenizers
from .ids import checked_size
from .vocabulary import Vocabulary

_TOKENIZER, _CONFIG = "tokenizer.json", "config.json"
# Where multimodal and encoder-decoder models describe the part that produces text.
_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config", "decoder")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".json", ".tiktoken", ".model")
_JSON = re.compile(rb"\s*[\[{]")


def probe(source: object, *, rows: int | None = None) -> Vocabulary:
    """The vocabulary of a tokenizer, a file, a model folder, an encoding's name or a hub name.

    A string is tried as a path first. `rows` takes the place of the config's `vocab_size`.
    """
    if isinstance(source, str | os.PathLike):
        source, config = _located(source, with_config=rows is None)
        rows = _declared_rows(config) if config else rows
    if isinstance(source, tiktoken.Encoding):
        # tiktoken's own guide to extending an encoding reads these two attributes.
        ranks, special = source._mergeable_ranks, source._special_tokens
        return Vocabulary(ranks.values(), special.values(), rows=rows)
    if from_tokenizers.is_tokenizer(source):
        return from_tokenizers.probe_tokenizer(source, rows)
    if not isinstance(source, Path):
        raise GuardsError(
            f"cannot probe a {type(source).__name__}: pass a tiktoken.Encoding, "
            "a tokenizers.Tokenizer, a path or a name"
        )
    with naming(source):
        data = read(source)
        if source.suffix == ".json" or _JSON.match(data):
            return from_tokenizers.probe_json(data, rows)
        return from_tiktoken.probe_ranks(data, rows)


def characters(source: str) -> dict[int, str]:
    """The tokens that are one visible ASCII character, in a source that `probe` has accepted."""
    found, _ = _located(source, with_config=False)
    if isinstance(found, tiktoken.Encoding):
        ids = {piece.decode("latin-1"): rank for piece, rank in found._mergeable_ranks.items()}
    elif _JSON.match(data := read(found)):
        pieces = parse_json(data)["model"]["vocab"]
        ids = pieces if isinstance(pieces, dict) else {row[0]: n for n, row in enumerate(pieces)}
    else:
        lines = filter(None, map(bytes.split, data.splitlines()))
        ids = {base64.b64decode(piece).decode("latin-1"): int(rank) for piece, rank in lines}
    return dict(
        sorted((n, text) for text, n in ids.items() if len(text) == 1 and "!" <= text <= "~")
    )


def _located(
    source: str | os.PathLike[str], *, with_config: bool
) -> tuple[tiktoken.Encoding | Path, Path | None]:
    """The tokenizer, and the model's config if there is one."""
    if source == "":
        raise GuardsError("the source's name is empty")
    path = Path(source)
    if os.path.isdir(path):
        config = path / _CONFIG
        return path / _TOKENIZER, config if with_config and os.path.lexists(config) else None
    if os.path.lexists(path) or not isinstance(source, str):
        return path, None
    with naming(source):
        if source in (encodings := tiktoken.list_encoding_names()):
            return from_tiktoken.named(source), None
        if not _HUB_NAME.fullmatch(source) or source.endswith(_FILE_ENDINGS):
            raise GuardsError(
                "no such file or folder, and neither a hub name (OWNER/MODEL) "
                f"nor a tiktoken encoding ({', '.join(encodings)})"
            )
        if (tokenizer := _download(source, _TOKENIZER)) is None:
            raise GuardsError(f"the model has no {_TOKENIZER}")
        return tokenizer, _download(source, _CONFIG) if with_config else None


def _declared_rows(config: Path) -> int | None:
    with naming(config):
        content = parse_json(read(config))
        if not isinstance(content, dict):
            raise GuardsError("not a model's config: it is not a JSON object")
        return _vocab_size(content)


def _vocab_size(config: dict[str, Any]) -> int | None:
    """The text model's own size wins: an outer one is often left over from an older format."""
    for part in map(config.get, _TEXT_PARTS):
        if isinstance(part, dict) and (size := _vocab_size(part)):
            return size
    size = config.get("vocab_size")
    return None if size is None else checked_size(size, "vocab_size")


def _download(name: str, filename: str) -> Path | None:
    """None if the model exists and has no such file."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, filename))
    except Exception as error:  # Its HTTP client, and so its errors, differ between releases.
        unreachable = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not unreachable:
            return None
        raise GuardsError(
            f"no such file or folder, and the hub did not give its {filename} ({summary(error)})"
        ) from None
