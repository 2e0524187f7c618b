"""Works out in advance, with `tokenizers`, what a scripted output must come back as."""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_vllm_guards.contract import Description, Unsupported

BROKEN = "\ufffd"
_BEGUN = "0"  # A text that has begun, and that merges with nothing after it.
_MAY_END_AN_OUTPUT = re.compile("end|eo|/s|unk", re.IGNORECASE)


class Token(enum.Enum):
    """One token of a kind, whichever the tokenizer has."""

    END = "the end token"
    SPECIAL = "a special token"
    ADDED = "an added token"
    UNASSIGNED = "an unassigned ID"


class Part(NamedTuple):
    """Some of the tokens of a text, as a slice takes them, with a part of a character."""

    text: str
    start: int | None = None
    stop: int | None = None


Piece = str | Part | Token


class Decoder:
    def __init__(self, engine: Description) -> None:
        if not engine.tokenizer or engine.end_token is None:
            raise Unsupported("the target names no tokenizer.json")
        self.end, self._engine = engine.end_token, engine
        self._tokenizer = loaded_tokenizer(engine.tokenizer)
        self._begun, self._unassigned = self.encode(_BEGUN), set(engine.unassigned)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """As a text of its own. If `special`, with the tokens that the tokenizer adds to one."""
        return list(self._tokenizer.encode(text, add_special_tokens=special).ids)

    @property
    def before_a_text(self) -> list[int]:
        tokens = self.encode(_BEGUN, special=True)
        return tokens[: tokens.index(self._begun[0])]

    def decode(self, tokens: Iterable[int], *, skip: bool = True) -> str:
        assigned = [each for each in tokens if each not in self._unassigned]
        return str(self._tokenizer.decode(assigned, skip_special_tokens=skip))

    def added_text(self, tokens: Iterable[int], *, skip: bool = True) -> str:
        """What they add to a text that has begun."""
        return self.decode([*self._begun, *tokens], skip=skip)[len(_BEGUN) :]

    def tokens(self, *pieces: Piece) -> list[int]:
        """Of each piece by itself, as it would stand inside a text."""
        found: list[int] = []
        for piece in pieces:
            if isinstance(piece, Token):
                found.append(self._one(piece))
            elif isinstance(piece, Part):
                some = self.tokens(piece.text)[piece.start : piece.stop]
                if BROKEN not in self.added_text(some):
                    raise Unsupported(f"the tokenizer does not split a character of {piece.text!r}")
                found += some
            else:
                found += self.encode(_BEGUN + piece)[len(self._begun) :]
        return found

    def characters(self, tokens: Sequence[int]) -> list[list[int]]:
        """The tokens in the shortest runs that end where a character does."""
        runs: list[list[int]] = []
        for token in tokens:
            if runs and self.added_text(runs[-1]).endswith(BROKEN):
                runs[-1].append(token)
            else:
                runs.append([token])
        return runs

    def _one(self, kind: Token) -> int:
        if kind is Token.END:
            return self.end
        if kind is Token.UNASSIGNED:
            found = list(self._engine.unassigned)
        else:
            table = getattr(self._tokenizer, "added_tokens", None)
            found = [
                token
                for token, added in (table or self._tokenizer.get_added_tokens_decoder()).items()
                if added.special == (kind is Token.SPECIAL)
                and token in self._engine.added
                and token != self.end
                and not _MAY_END_AN_OUTPUT.search(added.content)
            ]
        if not found:
            raise Unsupported(f"the model cannot say {kind.value}")
        return max(found)


@functools.lru_cache(2)
def loaded_tokenizer(path: str) -> Any:
    import tokenizers  # Not at the top: most runs have no use for it.

    loaded: Any = tokenizers.Tokenizer.from_file(path)
    # From 1.0 on, only a compiled tokenizer encodes and decodes.
    return loaded.compile() if hasattr(loaded, "compile") else loaded


@dataclasses.dataclass(frozen=True)
class Ending:
    """A right way for an output to end."""

    text: str
    length: int
    """In tokens, with the one that ends it."""
    reasons: tuple[str, ...]


def endings(decoder: Decoder, script: Sequence[int], params: Mapping[str, Any]) -> list[Ending]:
    """As if each step yielded one token. There are several where sound engines differ."""
    skip, limit = params.get("skip_special_tokens", True), params["max_tokens"]
    tokens, found, searched = [*script, decoder.end][:limit], list[Ending](), 0
    ends = [*params.get("stop_token_ids", ()), *([] if params.get("ignore_eos") else [decoder.end])]
    text = ""
    for length, token in enumerate(tokens, 1):
        before, text = text, decoder.added_text(tokens[:length], skip=skip)
        reasons = ("stop", "length") if length == limit else ("stop",)
        if token in ends:  # Its own text may be kept or left out.
            return [*found, *(Ending(each, length, reasons) for each in (before, text))]
        if cuts := _cuts(text, searched, params):
            # An engine may see the text only at a token that ends where a character does.
            whole = itertools.accumulate(map(len, decoder.characters(tokens)))
            seen = next(each for each in whole if each >= length)
            found += (Ending(each, seen, reasons) for each in cuts)
            if length > params.get("min_tokens", 0):
                return found
            searched = len(text)  # Below `min_tokens` a stop string may be passed over.
    return [*found, Ending(text, len(tokens), ("length",))]


def _cuts(text: str, searched: int, params: Mapping[str, Any]) -> list[str]:
    """Where one token completes several stop strings, any will do that leaves none in the text."""
    stops = params.get("stop", ())
    stops = [stops] if isinstance(stops, str) else stops
    places = {each: text.find(each, max(0, searched - len(each) + 1)) for each in stops}
    places = {each: place for each, place in places.items() if place >= 0}
    first_end = min((place + len(each) for each, place in places.items()), default=0)
    keeps = params.get("include_stop_str_in_output", False)
    return [
        text[:place] + (each if keeps else "")
        for each, place in places.items()
        if place < first_end
    ]
