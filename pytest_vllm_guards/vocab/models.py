"""Finds a model's tokenizer and the number of its rows, in a folder or on the hub."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..errors import GuardsError
from ..support.reading import naming, parse_json, read, summary
from .ids import checked_size

TOKENIZER, CONFIG = "tokenizer.json", "config.json"

# Where multimodal and encoder-decoder models describe the part that produces text.
_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config", "decoder")


def declared_rows(config: Path) -> int | None:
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


def download(name: str, filename: str) -> Path | None:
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
