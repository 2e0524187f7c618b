"""A byte-level tokenizer with holes and added tokens, for a model with rows beyond its end.

For `Config.tokenizer` it is one of the awkward ones. It decodes by its own table of bytes.
"""

from __future__ import annotations

import functools
import json
import string
import tempfile
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np
import tiktoken

from ...support import awkward, bpe

HOLES = (260, 270, 271, 272)
END = "<|end|>"
_SPARE_ROWS = 17


class Tokenizer:
    def __init__(self, size: int, narrow: bool = False, kind: str = "") -> None:
        self.pieces: dict[int, bytes]
        """The tokens that are not special."""
        self.added: dict[str, int]
        self._encode: Callable[[str], list[int]]
        self._kind = kind
        if kind:
            self._be_awkward(kind)
        else:
            self._be_plain(size)
        self.end = self.added[END]
        self.assigned = frozenset([*self.pieces, *self.added.values()])
        self.size = max(self.added.values()) + 1  # Counted once, added tokens included.
        self.rows = self.end + 1 if narrow else self.size + _SPARE_ROWS
        self._letter = self.encode("a")[-1]
        self._spelt = {token: text.encode() for text, token in self.added.items()}

    def _be_plain(self, size: int) -> None:
        singles = ((byte + ord("!")) % 256 for byte in range(256))  # ID 0 is "!".
        ids = (each for each in range(size) if each not in HOLES)
        ranks = bpe.ranks(ids, string.ascii_uppercase, singles)
        self.added = {END: size, "<|tool|>": size + 2}
        self.pieces = {token: piece for piece, token in ranks.items()}
        self._encoding = tiktoken.Encoding(
            "reference", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens=self.added
        )
        self._encode = functools.partial(self._encoding.encode, allowed_special="all")

    def _be_awkward(self, kind: str) -> None:
        import tokenizers  # Not at the top: most starts have no use for it.

        document = awkward.document(kind, begins=False)
        if kind == "byte_level":
            self.pieces = {token: piece for piece, token in awkward.byte_level_pieces().items()}
        else:
            self.pieces = {n: _bytes_of(it) for it, n in document["model"]["vocab"].items()}
        self.added = {each["content"]: each["id"] for each in document["added_tokens"]}
        for each in document["added_tokens"]:
            self.pieces[each["id"]] = each["content"].encode()
            if each["special"]:
                del self.pieces[each["id"]]
        loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(document))
        ready = loaded.compile() if hasattr(loaded, "compile") else loaded
        self._encode = lambda text: list(ready.encode(text).ids)

    def file(self) -> str:
        """The path of a `tokenizer.json` that says the same."""
        if self._kind:
            return _written(json.dumps(awkward.document(self._kind, begins=False))).name
        ranks = {piece: token for token, piece in self.pieces.items()}
        document = bpe.document(ranks, self.added, self.added)
        document["model"]["vocab"] |= self.added  # Or they would be numbered as if it had no holes.
        return _written(json.dumps(document)).name

    def characters(self) -> dict[int, str]:
        """Where a letter is also the token of a byte, the letter's own."""
        found = {it: n for n, it in self.pieces.items() if len(it) == 1 and b"!" <= it <= b"~"}
        return {token: piece.decode() for piece, token in found.items()}

    def encode(self, text: str) -> list[int]:
        return self._encode(text)

    def random_prompt(self, length: int, random: np.random.Generator) -> list[int]:
        tokens: list[int] = random.choice(sorted(self.assigned), length).tolist()
        return tokens

    def bytes_of(self, token: int) -> bytes:
        """A special token is spelt out, and an unassigned ID is empty."""
        return self.pieces.get(token) or self._spelt.get(token, b"")

    def continuation(self, tokens: Iterable[int]) -> str:
        """What they add to a text that has begun."""
        return self.decode([self._letter, *tokens])[1:]

    def decode(self, tokens: Iterable[int]) -> str:
        """Less special tokens, unassigned IDs, and the space that encoding puts before a text."""
        text = b"".join(self.pieces.get(each, b"") for each in tokens).decode(errors="replace")
        return text.removeprefix(" ") if self._kind == "byte_fallback" else text


def _bytes_of(piece: str) -> bytes:
    if piece.startswith("<0x"):
        return bytes.fromhex(piece[3:-1])
    return piece.replace("▁", " ").encode()


@functools.cache
def _written(content: str) -> IO[str]:
    """The file lasts as long as the process."""
    file = tempfile.NamedTemporaryFile("w", suffix="-tokenizer.json")  # noqa: SIM115
    file.write(content)
    file.flush()
    return file
