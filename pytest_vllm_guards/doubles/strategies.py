"""Hypothesis strategies for offsets, drafts and schedules, weighted towards where engines break."""

from __future__ import annotations

from collections.abc import Callable, Collection

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from ..contract.stepping import Schedule
from ..simulation.schedules import drawn

__all__ = ["illegal_offsets", "legal_offsets", "padded_drafts", "schedules"]

# Around the limits of the integer types that a request passes through.
_HUGE = [2**bits + step for bits in (31, 32, 63, 64, 127) for step in (-1, 0)]


def legal_offsets(max_length: int = 64) -> st.SearchStrategy[tuple[int, int]]:
    """Pairs of a prompt's length and an offset in 0..length. The simplest is at the length."""
    return _pairs(max_length, lambda length: st.sampled_from([length, 0]) | st.integers(0, length))


def illegal_offsets(max_length: int = 64) -> st.SearchStrategy[tuple[int, int]]:
    """Pairs of a prompt's length and an offset outside 0..length: just outside, far, or huge."""

    def offsets(length: int) -> st.SearchStrategy[int]:
        huge = [sign * each for each in _HUGE if each > length for sign in (1, -1)]
        return st.one_of(
            st.sampled_from([length + 1, -1]),
            st.integers(min_value=length + 1),
            st.integers(max_value=-1),
            st.sampled_from([*huge, 2**32 + length]),
        )

    return _pairs(max_length, offsets)


def padded_drafts(
    tokens: int | st.SearchStrategy[int], max_length: int = 8, *, padding: int = -1
) -> st.SearchStrategy[list[int]]:
    """Drafts with padding at the end, at the start, in the middle or throughout.

    `tokens` is a strategy for the real IDs, or the size of the vocabulary. With a size, ID 0 is
    frequent, because it is easily mistaken for padding.
    """
    _require_positive("max_length", max_length)
    if padding >= 0:
        raise InvalidArgument(f"padding must be negative, not {padding}")
    if not isinstance(tokens, st.SearchStrategy):
        _require_positive("the size of the vocabulary", tokens)
        tokens = st.just(0) | st.integers(0, tokens - 1)
    real, pad = tokens, st.just(padding)

    def completed(head: list[int]) -> st.SearchStrategy[list[int]]:
        room = max_length - len(head) - 1
        tails = st.lists(pad, max_size=room) | st.lists(real | pad, max_size=room)
        return tails.map(lambda tail: [*head, padding, *tail])

    return st.lists(real, max_size=max_length - 1).flatmap(completed)


def _pairs(
    max_length: int, offsets: Callable[[int], st.SearchStrategy[int]]
) -> st.SearchStrategy[tuple[int, int]]:
    _require_positive("max_length", max_length)
    return st.integers(1, max_length).flatmap(lambda n: st.tuples(st.just(n), offsets(n)))


def _require_positive(name: str, value: int) -> None:
    if value < 1:
        raise InvalidArgument(f"{name} must be at least 1, not {value}")


def schedules(*, without: Collection[str] = ()) -> st.SearchStrategy[Schedule]:
    """Arrivals, steps and aborts for a `Stepper`, with prompts that share prefixes.

    `without` names the fields of `Setup` and `Ask` that the engine lacks.
    """
    return st.randoms(use_true_random=False).map(lambda dice: drawn(dice, without=without))
