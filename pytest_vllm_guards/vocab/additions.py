"""Adds a folder's declared tokens to its base vocabulary, or refuses if there may be others.

A row with no token in the files is either padding or a token that the tokenizer's code adds. It is
called unassigned only where the files rule out the second.
"""

from __future__ import annotations

import itertools

import numpy as np

from ..errors import GuardsError
from .classes import TokenizerClass, known_class
from .declared import SETTINGS, Declared
from .ids import checked_ids
from .tokens import Tokens
from .vocabulary import Vocabulary

_LIST_THEM = f"list every added token under added_tokens_decoder in {SETTINGS}"


def completed(tokens: Tokens, declared: Declared, rows: int | None) -> Vocabulary:
    vocabulary = _with_added_tokens(tokens, declared, rows)
    if tokens.base_format is None:
        return vocabulary
    if vocabulary.unassigned.size:
        if doubt := _doubt(tokens, declared, vocabulary):
            raise GuardsError(
                f"cannot tell whether {vocabulary.unassigned.size} IDs, from "
                f"{vocabulary.unassigned[0]} up, are tokens or padding: {doubt}"
            )
    elif rows is None and (doubt := _unread_code(tokens, declared)):
        raise GuardsError(f"cannot tell where its vocabulary ends: {doubt}")
    return vocabulary


def _with_added_tokens(tokens: Tokens, declared: Declared, rows: int | None) -> Vocabulary:
    """A token that the tokenizer has keeps its ID. One that is declared with none gets the next."""
    base = tokens.vocabulary
    named = _special_texts(declared, known_class(declared, tokens.base_format))
    pieces = {**declared.added, **tokens.pieces()} if declared.added or named else {}
    ids = np.concatenate([base.assigned, checked_ids(pieces[text] for text in declared.added)])
    # A class adds its own tokens first, so they fill the gap below those that were added later.
    last = base.assigned[-1] if tokens.base_format else ids.max()
    taken = set(declared.added.values())
    free = (each for each in itertools.count(int(last) + 1) if each not in taken)
    special = [pieces[text] if text in pieces else next(free) for text in named]
    reserved = _reserved(tokens, declared)
    return Vocabulary(ids, [*base.special.tolist(), *special, *reserved], rows=rows)


def _special_texts(declared: Declared, known: TokenizerClass | None) -> list[str]:
    texts = [text for each in declared.special.values() for text in each]
    if known:
        texts += [text for key, text in known.special.items() if key not in declared.special]
        if known.extra_ids and not any("<extra_id_" in text for text in texts):
            count = known.extra_ids if declared.extra_ids is None else declared.extra_ids
            texts += [f"<extra_id_{number}>" for number in range(count)]
    return list(dict.fromkeys(texts))


def _reserved(tokens: Tokens, declared: Declared) -> range:
    """The special tokens that a model's code puts after its ranks."""
    if tokens.base_format != "rank file":
        return range(0)
    first = int(tokens.vocabulary.assigned[-1]) + 1
    if declared.params_rows is not None and not declared.added:  # Meta gives every row a token.
        return range(first, declared.params_rows)
    return range(first, first + declared.reserved)


def _doubt(tokens: Tokens, declared: Declared, vocabulary: Vocabulary) -> str:
    """Why an unassigned ID may be a token after all, and what would settle it."""
    if doubt := _unread_code(tokens, declared):
        return doubt
    for number, key in declared.used.items():
        if 0 <= number < vocabulary.size and number not in vocabulary:
            return (
                f"config.json has {number} as its {key}, and no file declares that token. "
                f"Add the model's tokenizer.json, or {_LIST_THEM}"
            )
    pieces = tokens.pieces() if declared.added else {}
    if any(pieces.get(text, number) != number for text, number in declared.added.items()):
        return "its tokenizer's code numbers the tokens anew. Add the model's tokenizer.json"
    if _declares_every_token(tokens, declared, vocabulary):
        return ""
    missing = _LIST_THEM if declared.has_settings else f"its {SETTINGS}"
    return (
        f"a tokenizer's code may add tokens to a {tokens.base_format}. "
        f"Add the model's tokenizer.json, or {missing}"
    )


def _unread_code(tokens: Tokens, declared: Declared) -> str:
    if not declared.own_code or _reserved(tokens, declared):
        return ""
    return (
        "only this code knows the special tokens, and the kit does not run it: "
        f"{declared.own_code}. In a copy of the folder, {_LIST_THEM}, and remove AutoTokenizer "
        "from auto_map"
    )


def _declares_every_token(tokens: Tokens, declared: Declared, vocabulary: Vocabulary) -> bool:
    if declared.decoder:
        return True
    if tokens.base_format == "rank file":  # No class of transformers adds tokens of its own to one.
        return bool(declared.added or _reserved(tokens, declared))
    if declared.has_settings:
        has_gap = vocabulary.unassigned[0] < vocabulary.assigned[-1]  # These classes leave none.
        return known_class(declared, tokens.base_format) is not None and not has_gap
    return declared.params_rows is not None  # Meta and Mistral add none to a SentencePiece model.
