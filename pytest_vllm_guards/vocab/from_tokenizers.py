"""Reads the `tokenizers` library's objects, its tokenizer.json, and the older vocab.json."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np
import tokenizers

from ..errors import GuardsError, explaining
from .ids import Ids, checked_ids, first_repeat
from .tokens import UNKNOWN_FORMAT, Tokens
from .vocabulary import Vocabulary


class _Added(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _Model(msgspec.Struct):
    vocab: dict[str, int] | list[tuple[str, float]]  # Unigram lists its pieces in order.


class _File(msgspec.Struct):
    model: _Model
    added_tokens: list[_Added] = []


def is_tokenizer(source: object) -> bool:
    compiled = getattr(tokenizers, "CompiledTokenizer", tokenizers.Tokenizer)
    return isinstance(source, (tokenizers.Tokenizer, compiled))


def read_tokenizer(tokenizer: Any, rows: int | None) -> Tokens:
    # From 1.0 on, only a compiled tokenizer looks tokens up.
    with explaining("tokenizers cannot compile it", Exception):
        ready = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    added = getattr(ready, "added_tokens", None)
    if added is None:
        added = ready.get_added_tokens_decoder()
    ids = checked_ids([*ready.get_vocab().values(), *added])
    # get_vocab() gives one ID for a piece that Unigram lists twice, though both IDs decode.
    count = ready.get_vocab_size(with_added_tokens=False)
    missing = np.flatnonzero(~np.isin(np.arange(count), ids)).tolist()
    shadowed = checked_ids(each for each in missing if ready.id_to_token(each) is not None)
    special = [each for each, token in added.items() if token.special]
    return Tokens(Vocabulary(np.concatenate([ids, shadowed]), special, rows=rows), ready.get_vocab)


def read_json(data: bytes, content: object, rows: int | None) -> Tokens:
    if not isinstance(content, dict) or not isinstance(content.get("model"), dict):
        raise GuardsError(UNKNOWN_FORMAT)
    with explaining("not a tokenizer.json", msgspec.ValidationError):
        file = msgspec.convert(content, _File)
    pieces, added = file.model.vocab, file.added_tokens
    if isinstance(pieces, dict):
        ids = _distinct(pieces)
    else:
        ids = np.arange(len(pieces))
        pieces = {piece: each for each, (piece, _) in enumerate(pieces)}
    more = {token.content: token.id for token in added}
    added_ids = _distinct(more)
    if not _numbered_in_order(pieces, ids, added):
        with explaining("tokenizers cannot load it", Exception):  # 0.2x raises nothing narrower.
            return read_tokenizer(tokenizers.Tokenizer.from_str(data.decode()), rows)
    special = [token.id for token in added if token.special]
    vocabulary = Vocabulary(np.concatenate([ids, added_ids]), special, rows=rows)
    return Tokens(vocabulary, lambda: pieces | more)


def read_vocab_json(content: object, rows: int | None) -> Tokens:
    """The merges.txt beside it says how text is split, and gives no token an ID."""
    with explaining("not a vocab.json, which maps each token to its ID", msgspec.ValidationError):
        pieces = msgspec.convert(content, dict[str, int])
    return Tokens(Vocabulary(_distinct(pieces), rows=rows), lambda: pieces, "vocab.json")


def _distinct(pieces: dict[str, int]) -> Ids:
    ids = checked_ids(pieces.values())
    if (repeat := first_repeat(ids)) is not None:
        first, second, *_ = (piece for piece, each in pieces.items() if each == ids[repeat])
        raise GuardsError(f"duplicate ID {ids[repeat]}, for {first!r} and {second!r}")
    return ids


def _numbered_in_order(pieces: dict[str, int], ids: Ids, added: list[_Added]) -> bool:
    """Whether every release of the library gives the added tokens the IDs that the file states.

    The library ignores those IDs. A token that the model has keeps the model's ID, and the others
    are numbered from the model's count, in a way that differs between releases if it has holes.
    """
    new = [token.id for token in added if token.content not in pieces]
    return (
        len({token.content for token in added if token.content}) == len(added)
        and all(pieces.get(token.content, token.id) == token.id for token in added)
        and new == list(range(len(ids), len(ids) + len(new)))
        and (not new or int(ids.max(initial=-1)) + 1 == len(ids) == len(pieces))
    )
