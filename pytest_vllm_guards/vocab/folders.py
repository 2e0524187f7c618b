"""Finds a model's files, in a folder or on the hub."""

from __future__ import annotations

import fnmatch
import os
import re
from pathlib import Path

from ..errors import GuardsError, explaining

# The first that a folder has is read. fairseq's sentencepiece.bpe.model is left out, because each
# model renumbers its pieces in code.
_TOKENIZERS = (
    *("tokenizer.json", "tekken.json", "tiktoken.model", "tokenizer.model", "spiece.model"),
    *("tokenizer.model.v*", "*.tiktoken", "*.gguf", "vocab.json"),
)
_BESIDE = ("config.json", "params.json", "*token*.json", "*token*.py")
_NO_VOCABULARY = re.compile(r"mmproj|-(?!0+1-)\d{5}-of-\d{5}\.gguf$")


def tokenizer_in(folder: Path) -> Path:
    for pattern in _TOKENIZERS:
        names = sorted(fnmatch.filter(os.listdir(folder), pattern))
        if names := [each for each in names if not _NO_VOCABULARY.search(each)]:
            if names[1:]:
                raise GuardsError(f"pass one of its vocabularies: {', '.join(names)}")
            return folder / names[0]
    known = ", ".join(_TOKENIZERS)
    raise GuardsError(f"its tokenizer is missing or in an unknown format: no {known}")


def first_in(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if os.path.lexists(folder / name)), None)


def downloaded(name: str) -> Path:
    """Without its weights, and so without a GGUF file."""
    from huggingface_hub import snapshot_download

    wanted, unwanted = [*_TOKENIZERS, *_BESIDE], ["*/*", "*.gguf"]
    # Its HTTP client, and so its errors, differ between releases.
    with explaining("no such file or folder, and the hub did not give its tokenizer", Exception):
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=unwanted))
