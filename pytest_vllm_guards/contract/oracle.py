"""A weightless model that really reads its caches, so that each request has one right answer.

Its state after each token is a hash of all tokens so far, and each cached layer stores that in the
token's slot. If a step reads a slot that is stale, shared or unwritten, all that it computes from
there on is spoilt: what it stores, and the tokens that it samples.
"""

from __future__ import annotations

import collections
import functools
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .layers import Layer, drafter_of, layers_of
from .stepping import CONTEXT, IMAGES, LARGEST_IMAGE, Ask, Setup

__all__ = ["END", "LETTERS", "Impossible", "OracleModel", "Right", "Work", "right_answer"]

LETTERS, END = "abcdef", "$"
IN_TRANSFER = -1
"""What a slot holds from the start of a copy into it, and after a copy that went wrong."""
_PRIME, _FACTOR = 2**61 - 1, 0x9E3779B97F4A7C15
_AS_PLACEHOLDERS = str.maketrans(dict.fromkeys(IMAGES, LETTERS[0]))

Slots = Sequence[int | None]
"""For each position, its block's number times the block size, plus its place in the block. None
where it has no block."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """What one step computes for one completion, as the worker was told it."""

    ask: Ask
    index: int = 0
    token_ids: Sequence[int]
    """From the first, up to the last that this step computes. Drafts are among them. Where it
    computes an image, they are what the encoder's cache held of `OracleModel.embed`."""
    start: int
    """The first position to compute. Those before it are read from the cache."""
    slots: Slots = ()
    """In the layer of full attention."""
    layer_slots: Mapping[str, Slots] = field(default_factory=dict)
    """In each other layer, by its name in `layers`."""
    adapter: int = 0
    drafted: int = 0
    """How many of the last tokens are drafts."""

    def slots_in(self, layer: Layer) -> Slots:
        return self.layer_slots.get(layer.name, self.slots if layer.name == "full" else ())


class Event(NamedTuple):
    """A state that a schedule has reached, such as "load"."""

    state: str
    name: str
    """The request that it befell, if any."""
    words: str
    """For the story of a failure."""
    batches: int
    """How many of `OracleModel.batches` came before it."""
    layer: str = ""
    """In which a wrong slot was read."""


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


@dataclass
class _Pass:
    """A `Work` on its way through the layers."""

    work: Work
    right: Sequence[int]
    """The state after each position."""
    states: Sequence[int]
    """The same, as it is computed."""
    is_spoilt: bool = False

    def spoil(self, position: int) -> None:
        first, index = max(position, self.work.start), self.work.index
        self.states = [*self.right[:first], *(_other(it, index) for it in self.right[first:])]
        self.is_spoilt = True


class OracleModel:
    def __init__(self, token_ids: Mapping[str, int], setup: Setup | None = None) -> None:
        """`token_ids` has the engine's ID for each of `LETTERS`, and for `END`."""
        self.token_ids = {letter: token_ids[letter] for letter in LETTERS + END}
        self._letters = {token: letter for letter, token in self.token_ids.items()}
        self._letters |= {it: name for name in IMAGES for it in self.embed(name * LARGEST_IMAGE)}
        self.layers, self._drafter = layers_of(setup or Setup()), drafter_of(setup or Setup())
        names = [each.name for each in (*self.layers, self._drafter)]
        self.memory: dict[str, Any] = {name: collections.defaultdict(int) for name in names}
        """By layer, a 64-bit integer for each slot. An engine may put views of its own here."""
        self.block_sizes: dict[str, int] = {}
        """By layer, where that is not `Setup.block_size`."""
        self._marks = {name: mark for mark, name in enumerate(names, 1)}
        self._spoilt: set[str] = set()
        self.batches: list[Sequence[Work]] = []
        """Each call of `forward`. The kit empties it as it reads."""
        self.events: list[Event] = []
        """The same for `note`."""

    def forward(self, batch: Sequence[Work]) -> list[list[int]]:
        """For each, the state after every position that it computes.

        As on a device, the whole batch writes a layer before any request attends to it.
        """
        passes = [self._begun(work) for work in batch]
        self.batches.append(batch)
        self._read(passes, [each for each in self.layers if each.reads_first])
        while True:  # What a spoilt request writes may be read by another in the same step.
            for layer in self.layers:
                for each in passes:
                    self._write(layer, each.work, each.states)
            if not self._read(passes, [each for each in self.layers if not each.reads_first]):
                break
        self._spoilt = {each.work.ask.name for each in passes if each.is_spoilt}
        return [list(each.states[each.work.start :]) for each in passes]

    def forward_drafter(self, batch: Sequence[Work]) -> None:
        """After sampling. Its slot depends on the model's state there, and may on the next token.

        So here `token_ids` end with the token that follows the last position to keep. `drafted`
        more positions get what is of no further use: rejected drafts, and the next guesses.
        """
        wanted = []
        for work in batch:
            letters = self._letters_of(work.ask, work.token_ids)
            states = _states(_kind(work.ask, work.adapter), letters)
            following = letters[1:].translate(_AS_PLACEHOLDERS).encode()
            if not self._drafter.sees_the_next_token:
                following = bytes(len(following))
            wanted.append([state ^ it << 8 for state, it in zip(states, following, strict=False)])
            self._write(self._drafter, work, [*wanted[-1], *[0] * work.drafted])
        for work, right in zip(batch, wanted, strict=True):
            self.note("drafter's step", work.ask.name)
            wrong = self._first_wrong(
                self._drafter, work, right, self._drafter.reads_to_draft(len(right), work.drafted)
            )
            if wrong is not None and work.ask.name not in self._spoilt:
                self.note("spoilt drafts", work.ask.name, self._misread(self._drafter, work, wrong))

    def note(self, state: str, name: str = "", words: str = "", layer: str = "") -> None:
        """Tell the kit what only the engine can see. docs/exact/stepping.md lists the states."""
        self.events.append(Event(state, name, words, len(self.batches), layer))

    def _begun(self, work: Work) -> _Pass:
        ask, start = work.ask, work.start
        if not 0 <= start < len(work.token_ids):
            raise Impossible(f"{ask.name} has no token for a position")
        letters = self._letters_of(ask, work.token_ids)
        right = _states(_kind(ask, ask.adapter), letters)
        begun, given = _Pass(work, right, right), self.spell(work.token_ids[start:])
        for offset, image in () if given.islower() else ask.images:
            for at, wanted in enumerate(self.embed(image), offset):
                if start <= at < len(letters) and work.token_ids[at] != wanted:
                    given = given[: at - start] + "?"  # It may be another part of the same image.
        if work.adapter != ask.adapter:
            begun.spoil(start)
        elif given != letters[start:]:
            wrong = next(at for at, each in enumerate(given, start) if each != letters[at])
            self.note("misread", ask.name, f"{ask.name} gets a wrong input at position {wrong}")
            begun.spoil(wrong)
        return begun

    def _letters_of(self, ask: Ask, token_ids: Sequence[int]) -> str:
        return ask.prompt[: len(token_ids)] + self.spell(token_ids[len(ask.prompt) :])

    def _write(self, layer: Layer, work: Work, states: Sequence[int]) -> None:
        memory, mark, slots = self.memory[layer.name], self._marks[layer.name], work.slots_in(layer)
        needed = layer.first_kept(work.start, len(states) - work.drafted)
        if len(slots) < len(states) or None in slots[needed : len(states)]:
            raise Impossible(f"{work.ask.name} has no block for a position in {layer.words}")
        # A checkpoint is written last, as its convolution state is in real recurrent layers.
        for position in reversed(range(work.start, len(states))):
            if (slot := slots[position]) is not None:
                memory[slot] = states[position] + mark

    def _read(self, passes: Sequence[_Pass], layers: Sequence[Layer]) -> bool:
        """Whether that has spoilt any."""
        has_spoilt = False
        for layer in layers:
            for each in passes:
                if each.is_spoilt:
                    continue
                read = layer.reads(each.work.start, len(each.right))
                if (wrong := self._first_wrong(layer, each.work, each.right, read)) is not None:
                    name, words = each.work.ask.name, self._misread(layer, each.work, wrong)
                    self.note("misread", name, words, layer.words)
                    each.spoil(wrong)
                    has_spoilt = True
        return has_spoilt

    def _first_wrong(
        self, layer: Layer, work: Work, right: Sequence[int], read: range
    ) -> int | None:
        memory, mark, slots = self.memory[layer.name], self._marks[layer.name], work.slots_in(layer)
        for position in read:
            slot = slots[position] if position < len(slots) else None
            if slot is None or memory[slot] - mark != right[position]:
                return position
        return None

    def _misread(self, layer: Layer, work: Work, position: int) -> str:
        slot = next(iter(work.slots_in(layer)[position:]), None)
        what = "it has no block"
        if slot is not None:
            contents = {0: "nothing", IN_TRANSFER: "an unfinished or failed copy"}
            what = f"its slot holds {contents.get(self.memory[layer.name][slot], 'other data')}"
        return f"{work.ask.name} reads position {position} in {layer.words}, and {what}"

    def ranking(self, state: int, index: int = 0) -> list[int]:
        """The tokens that may come next, the likeliest first. Sample the first that is allowed."""
        return [self.token_ids[each] for each in _ranking(state, index)]

    def logprob(self, state: int) -> float:
        """Of whichever token comes next. It is exact in 32 bits."""
        return _logprob(state)

    def draft(self, ask: Ask, index: int, token_ids: Sequence[int], count: int) -> list[int]:
        """The drafter knows the model and no grammar, and errs one time in four."""
        if not count:
            return []
        letters, kind = self._letters_of(ask, token_ids), _kind(ask, ask.adapter)
        for _ in range(count):
            state = _states(kind, letters)[-1]
            letters += _ranking(state, index)[state % 4 == 0]
        return [self.token_ids[each] for each in letters[len(token_ids) :]]

    def forget(self) -> None:
        """As after new weights: nothing that was cached may be read again."""
        self._marks = {name: mark + len(self._marks) for name, mark in self._marks.items()}

    def encode(self, letters: str) -> list[int]:
        """All images have the same placeholder, which is also an ordinary token."""
        return [self.token_ids[each] for each in letters.translate(_AS_PLACEHOLDERS)]

    def embed(self, image: str) -> list[int]:
        """What the encoder makes of an image: a number for each of its tokens."""
        return [-ord(each) - 256 * place for place, each in enumerate(image)]

    def spell(self, token_ids: Iterable[int]) -> str:
        return "".join([self._letters.get(each, "?") for each in token_ids])


@functools.lru_cache(256)
def right_answer(ask: Ask, index: int = 0) -> Right:
    """From the request alone, with no cache."""
    tokens, text, reason, kind = "", "", "", _kind(ask, ask.adapter)
    while not reason:
        place = len(tokens)
        allowed = LETTERS[place % 3 * 2 :][:2] if place < 3 * ask.grammar else END
        ranking = _ranking(_states(kind, ask.prompt + tokens)[-1], index)
        tokens += next(it for it in ranking if it in allowed) if ask.grammar else ranking[0]
        if tokens[-1] in (END, ask.stop_token):
            text, reason = tokens[:-1], "stop"
        elif ask.stop and tokens.endswith(ask.stop):
            text, reason = tokens.removesuffix(ask.stop), "stop"
        elif len(tokens) == min(ask.max_tokens, CONTEXT - len(ask.prompt)):
            text, reason = tokens, "length"
    whole, split = ask.prompt + tokens, len(ask.prompt) - 1
    scores = tuple(map(_logprob, _states(kind, whole[:-1])))
    return Right(tokens, text, reason, scores[split:], scores[:split])


def _mix(one: int, other: int) -> int:
    return (one * _FACTOR + other + 1) ** 2 % _PRIME


def _kind(ask: Ask, adapter: int) -> tuple[int, int]:
    """A salt changes no real cache. Here it does, so that sharing across salts shows."""
    return _mix(zlib.crc32(ask.salt.encode()), adapter), len(ask.prompt) if ask.embeddings else 0


@functools.lru_cache(4096)
def _entry(kind: tuple[int, int], place: int, letter: str) -> int:
    flavour, embedded = kind
    return _mix(flavour, (2 * place + (place < embedded)) * 256 + ord(letter))


def _states(kind: tuple[int, int], letters: str) -> tuple[int, ...]:
    return _uncached(kind, letters)[1]


@functools.lru_cache(4096)
def _uncached(kind: tuple[int, int], letters: str) -> tuple[int, tuple[int, ...]]:
    """A hash of these letters, and the state after each."""
    entry = _entry(kind, len(letters) - 1, letters[-1])
    if len(letters) == 1:
        return entry, (entry,)
    so_far, states = _uncached(kind, letters[:-1])
    so_far = _mix(so_far, entry)
    return so_far, (*states, _mix(states[-1], so_far))


def _other(state: int, index: int) -> int:
    """A state that is sure to give another token."""
    other = _mix(state, 1)
    while _ranking(other, index) == _ranking(state, index):
        other += 1
    return other


def _ranking(state: int, index: int) -> str:
    """The end token is last, so only a grammar brings it on."""
    first = _mix(state, index) % len(LETTERS)
    return LETTERS[first:] + LETTERS[:first] + END


def _logprob(state: int) -> float:
    return -(state % 2**20) / 1024
