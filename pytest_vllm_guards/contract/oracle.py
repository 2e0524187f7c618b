"""A weightless model that really reads its KV cache, so that each request has one right answer.

It is a transformer of two layers, made of hashes. The first stores a token, its position and its
adapter in the token's slot. The second stores a hash of all first-layer slots up to there, and the
next token comes from all second-layer slots. So a stale, shared or unwritten slot changes the
output. As on a device, a whole batch writes a layer before any request reads it.
"""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .stepping import CONTEXT, Ask

__all__ = ["END", "LETTERS", "Impossible", "OracleModel", "Right", "Work", "right_answer"]

LETTERS, END = "abcdef", "$"
_PRIME, _FACTOR = 2**61 - 1, 0x9E3779B97F4A7C15


@dataclass(frozen=True, kw_only=True)
class Work:
    """What one step computes for one completion, as the worker was told it."""

    ask: Ask
    index: int = 0
    token_ids: Sequence[int]
    """From the first, up to the last that this step computes. Drafts are among them."""
    start: int
    """The first position to compute. Those before it are read from the cache."""
    slots: Sequence[int]
    """For each position, its block's number times the block size, plus its place in the block."""
    adapter: int = 0
    drafted: int = 0
    """How many of the last tokens are drafts."""


class Right(NamedTuple):
    """The answer that a request must get, whatever else runs."""

    tokens: str
    text: str
    """Without the stop string, the stop token or the end token."""
    finish_reason: str
    logprobs: tuple[float, ...]
    prompt_logprobs: tuple[float, ...]


class Impossible(BaseException):
    """A worker raises this for work that no device could do. It is the scheduler's fault.

    It is no `Exception`, so that the engine's own handlers let it through.
    """


class OracleModel:
    def __init__(self, token_ids: Mapping[str, int]) -> None:
        """`token_ids` has the engine's ID for each of `LETTERS`, and for `END`."""
        self.token_ids = {letter: token_ids[letter] for letter in LETTERS + END}
        self._letters = {token: letter for letter, token in self.token_ids.items()}
        self._layers: tuple[dict[int, int], dict[int, int]] = ({}, {})
        self.batches: list[Sequence[Work]] = []
        """Each call of `forward`. The kit empties it as it reads."""

    def forward(self, batch: Sequence[Work]) -> list[list[int]]:
        """For each, the state after every position that it computes."""
        low, high = self._layers
        for work in batch:
            if not 0 <= work.start < len(work.token_ids) <= len(work.slots):
                raise Impossible(f"{work.ask.name} has no token or no slot for a position")
        self.batches.append(batch)
        slots = [work.slots[: len(work.token_ids)] for work in batch]
        for work, own in zip(batch, slots, strict=True):
            stored = _stored(work.ask, self.spell(work.token_ids), work.adapter, work.start)
            low.update(zip(own[work.start :], stored, strict=True))
        for work, own in zip(batch, slots, strict=True):
            seen = _attend(low.get(each, 0) for each in own)
            high.update(zip(own[work.start :], seen[work.start :], strict=True))
        return [
            _attend(high.get(each, 0) for each in own)[work.start :]
            for work, own in zip(batch, slots, strict=True)
        ]

    def ranking(self, state: int, index: int = 0) -> list[int]:
        """The tokens that may come next, the likeliest first. Sample the first that is allowed."""
        return [self.token_ids[each] for each in _ranking(state, index)]

    def logprob(self, state: int) -> float:
        """Of whichever token comes next. It is exact in 32 bits."""
        return _logprob(state)

    def draft(self, ask: Ask, index: int, token_ids: Sequence[int], count: int) -> list[int]:
        """The drafter knows the model and no grammar, and errs one time in four."""
        letters = self.spell(token_ids)
        for _ in range(count):
            state = _state(ask, letters)
            letters += _ranking(state, index)[state % 4 == 0]
        return [self.token_ids[each] for each in letters[len(token_ids) :]]

    def forget(self) -> None:
        """As after new weights: nothing that was cached may be read again."""
        self._layers = ({}, {})

    def encode(self, letters: str) -> list[int]:
        return [self.token_ids[each] for each in letters]

    def spell(self, token_ids: Iterable[int]) -> str:
        return "".join([self._letters.get(each, "?") for each in token_ids])


@functools.lru_cache(256)
def right_answer(ask: Ask, index: int = 0) -> Right:
    """From the request alone, with no cache."""
    tokens, text, reason = "", "", ""
    while not reason:
        place = len(tokens)
        allowed = LETTERS[place % 3 * 2 :][:2] if place < 3 * ask.grammar else END
        ranking = _ranking(_state(ask, ask.prompt + tokens), index)
        tokens += next(it for it in ranking if not ask.grammar or it in allowed)
        if tokens[-1] in (END, ask.stop_token):
            text, reason = tokens[:-1], "stop"
        elif ask.stop and tokens.endswith(ask.stop):
            text, reason = tokens.removesuffix(ask.stop), "stop"
        elif len(tokens) == min(ask.max_tokens, CONTEXT - len(ask.prompt)):
            text, reason = tokens, "length"
    whole, split = ask.prompt + tokens, len(ask.prompt) - 1
    scores = tuple(_logprob(_state(ask, whole[:end])) for end in range(1, len(whole)))
    return Right(tokens, text, reason, scores[split:], scores[:split])


def _mix(one: int, other: int) -> int:
    return (one * _FACTOR + other + 1) ** 2 % _PRIME


def _attend(values: Iterable[int]) -> list[int]:
    return list(itertools.accumulate(values, _mix))


def _stored(ask: Ask, letters: str, adapter: int, start: int) -> list[int]:
    kind = _kind(ask, adapter)
    return [_entry(kind, place, letter) for place, letter in enumerate(letters[start:], start)]


def _kind(ask: Ask, adapter: int) -> tuple[int, int]:
    """A salt changes no real cache. Here it does, so that sharing across salts shows."""
    return _mix(zlib.crc32(ask.salt.encode()), adapter), len(ask.prompt) if ask.embeddings else 0


def _entry(kind: tuple[int, int], place: int, letter: str) -> int:
    flavour, embedded = kind
    return _mix(flavour, (2 * place + (place < embedded)) * 256 + ord(letter))


def _state(ask: Ask, letters: str) -> int:
    return _uncached(_kind(ask, ask.adapter), letters)[1]


@functools.lru_cache(4096)
def _uncached(kind: tuple[int, int], letters: str) -> tuple[int, int]:
    """What each layer makes of these letters, with no KV cache."""
    entry = _entry(kind, len(letters) - 1, letters[-1])
    if len(letters) == 1:
        return entry, entry
    low, high = _uncached(kind, letters[:-1])
    return (low := _mix(low, entry)), _mix(high, low)


def _ranking(state: int, index: int) -> str:
    """The end token is last, so only a grammar brings it on."""
    first = _mix(state, index) % len(LETTERS)
    return LETTERS[first:] + LETTERS[:first] + END


def _logprob(state: int) -> float:
    return -(state % 2**20) / 1024
