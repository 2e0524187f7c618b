"""Makes up tokenizers that are as awkward as real ones, each as the content of a `tokenizer.json`.

Both have words with a leading space, characters of several tokens, and special and added tokens.
Their words are in capitals, so that a lower-case letter is always one token.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from . import bpe

BEGIN, END = "<s>", "<|end|>"
SPARE_ROWS = 16
"""A model for them has so many rows that no token owns."""

_Text = TypeVar("_Text", str, bytes)
_SPECIAL = (BEGIN, END, "<|tool|>", "<|im_start|>", "<|im_end|>")
_ADDED = (*_SPECIAL, "<note>")
_WORDS = (" ONE", " TWO", " THREE", " FOUR", " FIVE", "ONE", " .", "  ", "é")
# " 日本" is three tokens, none of which ends where a character does, but the last.
_ACROSS_CHARACTERS = (b" \xe6", b"\x97\xa5\xe6", b"\x9c\xac", b"\xf0\x9f", b"\n\n")
_SPACE = "▁"


def document(kind: str, *, begins: bool = True) -> dict[str, Any]:
    """`kind` is that of `Config.tokenizer`. If it `begins`, it may put a token before a text."""
    return _byte_level() if kind == "byte_level" else _byte_fallback(begins)


def ids(tokenizer: dict[str, Any]) -> dict[str, int]:
    added = {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    return {**tokenizer["model"]["vocab"], **added}


def byte_level_pieces() -> dict[bytes, int]:
    singles = bpe.ranks(range(256), "A")
    words = _with_prefixes([*_ACROSS_CHARACTERS, *(each.encode() for each in _WORDS)])
    return {piece: token for token, piece in enumerate(dict.fromkeys([*singles, *words]))}


def _byte_level() -> dict[str, Any]:
    """In the layout of GPT-2 and Qwen."""
    pieces = byte_level_pieces()
    added = {text: token for token, text in enumerate(_ADDED, len(pieces))}
    return bpe.document(pieces, added, _SPECIAL)


def _byte_fallback(begins: bool) -> dict[str, Any]:
    """In the layout of Llama 2 and Mistral: a text gains a space, which decoding takes off."""
    words = _with_prefixes(each.replace(" ", _SPACE) for each in _WORDS)
    pieces = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *map(chr, range(0x21, 0x7F))]
    vocab = {piece: token for token, piece in enumerate(dict.fromkeys([*pieces, *words]))}
    added = {text: token for token, text in enumerate(_ADDED, len(vocab))}
    merges = [[word[:-1], word[-1]] for word in words if len(word) > 1]
    return {
        **bpe.document({}, {"<unk>": 0, **added}, ("<unk>", *_SPECIAL)),
        "pre_tokenizer": {
            "type": "Metaspace",
            "replacement": _SPACE,
            "prepend_scheme": "first",
            "split": False,
        },
        "post_processor": _beginning_with(added[BEGIN]) if begins else None,
        "decoder": {
            "type": "Sequence",
            "decoders": [
                {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ],
        },
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "fuse_unk": True,
            "byte_fallback": True,
            "vocab": vocab,
            "merges": merges,
        },
    }


def _beginning_with(token: int) -> dict[str, Any]:
    begin = {"SpecialToken": {"id": BEGIN, "type_id": 0}}
    first, second = ({"Sequence": {"id": each, "type_id": 0}} for each in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [begin, first],
        "pair": [begin, first, begin, second],
        "special_tokens": {BEGIN: {"id": BEGIN, "ids": [token], "tokens": [BEGIN]}},
    }


def _with_prefixes(words: Iterable[_Text]) -> list[_Text]:
    """So that each is an earlier token and one more letter."""
    return list(dict.fromkeys(it[:end] for it in words for end in range(1, len(it) + 1)))
