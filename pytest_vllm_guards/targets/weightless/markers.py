"""Finds the markers that a parser looks for, so that the made-up tokenizer can have them."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ...contract.syntaxes import MARKER, PLAIN_ENDS, Learnt, Syntax, markers_in, texts_of

_DEPTH, _FIRST_ID, _LONGEST_TEXT = 5, 1000, 200


class _Everything(dict[str, int]):
    """A vocabulary that has each marker that is looked up in it."""

    def __missing__(self, token: str) -> int:
        self[token] = len(self) + 1
        return self[token]

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str) and bool(self[token])

    def get(self, token: str, default: Any = None) -> int:
        return self[token]


class NotingTokenizer:
    """It has whichever token a parser asks for, and notes which."""

    all_special_tokens = all_special_ids = ()
    eos_token = eos_token_id = bos_token = unk_token_id = None

    def __init__(self) -> None:
        self.vocab = _Everything()
        self.init_kwargs: dict[str, Any] = {}

    def get_vocab(self) -> dict[str, int]:
        return self.vocab

    def get_added_vocab(self) -> dict[str, int]:
        return {}

    def convert_tokens_to_ids(self, tokens: Any) -> Any:
        return self.vocab[tokens] if isinstance(tokens, str) else [self.vocab[it] for it in tokens]

    def encode(self, text: str, **_: Any) -> list[int]:
        return [self.vocab[each] for each in MARKER.findall(text)] or [0]

    def decode(self, ids: Any, **_: Any) -> str:
        return "".join(token for each in ids for token, n in self.vocab.items() if n == each)


def of(parser: object, tokenizer: NotingTokenizer | None = None) -> list[str]:
    """Those that it has asked its tokenizer for, and those among its constants."""
    asked = [each for each in (tokenizer.vocab if tokenizer else ()) if each.strip()[2:]]
    texts = [it for it in _values(parser) if isinstance(it, str) and len(it) < _LONGEST_TEXT]
    return sorted({*asked, *(set(markers_in(*texts)) - PLAIN_ENDS)})


def with_those_of_its_syntax(learnt: Learnt) -> Learnt:
    texts = texts_of(Syntax(**learnt["call"])) if "call" in learnt else learnt.get("reasoning", ())
    return {**learnt, "markers": sorted({*learnt.get("markers", ()), *markers_in(*texts)})}


def spells_its_markers(tokenizer: NotingTokenizer) -> bool:
    """Whether the parser has asked for a word, as a piece of a marker that is one token here."""
    return any(each.isalpha() for each in tokenizer.vocab)


def has_ids_of_its_own(parser: object) -> bool:
    """Some parsers hold the token IDs of one model's tokenizer, and work with no other."""
    lists = (each for each in vars(parser).values() if isinstance(each, list | tuple) and each)
    return any(all(type(n) is int for n in each) and max(each) > _FIRST_ID for each in lists)


def _values(parser: object) -> Iterator[object]:
    """Of its attributes and its modules' constants, and of those of its parts."""
    package, seen = type(parser).__module__.partition(".")[0], set[int]()
    level = [parser]
    for _ in range(_DEPTH):
        level = [part for each in level for part in _parts(each, package) if id(part) not in seen]
        seen.update(map(id, level))
        yield from level


def _parts(thing: object, package: str) -> list[object]:
    if isinstance(thing, Mapping):
        return [*thing.values()]
    if isinstance(thing, list | tuple | set | frozenset):
        return [*thing]
    kinds = [it for it in type(thing).__mro__ if it.__module__.partition(".")[0] == package]
    if not kinds:
        return []
    parts = [*getattr(thing, "__dict__", {}).values()]
    if not dataclasses.is_dataclass(thing):
        for holder in (*kinds, *(sys.modules[each.__module__] for each in kinds)):
            constants = (it for name, it in vars(holder).items() if not name.startswith("__"))
            parts += (each for each in constants if isinstance(each, str | tuple))
    return parts
