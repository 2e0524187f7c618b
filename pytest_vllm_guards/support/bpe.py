"""Makes up a byte-level BPE. Engines load this, so it needs only the standard library."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# The order of the published encodings, in which ID 0 is "!".
_BYTES = [*_VISIBLE, *(byte for byte in range(256) if byte not in _VISIBLE)]
# `tokenizers` spells an invisible byte with a character from U+0100 up.
_SPELLING = dict(zip(_BYTES, [*_VISIBLE, *range(256, 512 - len(_VISIBLE))], strict=True))


def ranks(ids: Iterable[int], letters: str, singles: Iterable[int] = _BYTES) -> dict[bytes, int]:
    """A token for each ID, as tiktoken takes them: the single bytes, then words of `letters`."""
    pieces = itertools.chain((bytes([byte]) for byte in singles), _words(letters))
    return dict(zip(pieces, ids, strict=False))


def document(
    pieces: Mapping[bytes, int], added: Mapping[str, int], special: Collection[str]
) -> dict[str, Any]:
    """The content of a `tokenizer.json`."""
    vocab = {piece.decode("latin-1").translate(_SPELLING): each for piece, each in pieces.items()}
    merges = [[word[:-1], word[-1]] for word in vocab if len(word) > 1]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": added[text], "content": text, "special": text in special, **flags}
            for text in sorted(added, key=added.__getitem__)
        ],
        "pre_tokenizer": step,
        "decoder": step,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }


def _words(letters: str) -> Iterator[bytes]:
    """Shortest first, so that each is an earlier token and one more letter."""
    for length in itertools.count(2):
        yield from map(bytes, itertools.product(letters.encode(), repeat=length))
