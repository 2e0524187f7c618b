"""What each format's reader gives, and what those readers share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from ..errors import explaining
from .vocabulary import Vocabulary

UNKNOWN_FORMAT = (
    "the format is unknown: it is not SentencePiece or GGUF, nor tokenizer.json, tekken.json, "
    "vocab.json or tiktoken's ranks in UTF-8"
)

BaseFormat = Literal["rank file", "SentencePiece model", "vocab.json"]
"""The formats that hold only a base vocabulary. A tokenizer's code may add tokens after it."""


class Tokens(NamedTuple):
    vocabulary: Vocabulary
    pieces: Callable[[], Mapping[str, int]]
    """The ID of each token's text. Few callers need it."""
    base_format: BaseFormat | None = None
    """None for a source that lists every token."""

    def characters(self) -> dict[int, str]:
        """The tokens that are one visible ASCII character."""
        pieces = self.pieces().items()
        return dict(sorted((n, it) for it, n in pieces if len(it) == 1 and "!" <= it <= "~"))


@contextlib.contextmanager
def through_library(kind: str) -> Iterator[None]:
    """For the libraries of the extra, which answer a bad file with any exception at all."""
    install = f"to read a {kind}, install the kit with its extra, as '.[vocab]'"
    broken = f"not a valid {kind}, or truncated"
    with explaining(broken, Exception), explaining(install, ImportError):
        yield
