"""Keep unassigned IDs out of the random prompts of vLLM's Python benchmarks.

They draw from `range(vocab_size)`, holes included. Each draw is decoded by one function, so that is
where a hole is drawn again. With a tokenizer that has none, the prompts stay as they were.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from vllm.tokenizers import TokenizerLike

from ..hooks import Original, when_imported, wrap
from ..vocabulary import assigned_ids


def install() -> None:
    when_imported("vllm.benchmarks.datasets.datasets", patch)


def patch(datasets: ModuleType) -> None:
    wrap(datasets, "gen_prompt_decode_to_target_len", without_holes)


def without_holes(generate: Original, tokenizer: TokenizerLike, *args: Any, **kwargs: Any) -> Any:
    return generate(Redrawing(tokenizer), *args, **kwargs)


class Redrawing:
    """A tokenizer that decodes an ordinary token in place of each unassigned ID."""

    def __init__(self, tokenizer: TokenizerLike) -> None:
        self._tokenizer = tokenizer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tokenizer, name)

    def decode(self, ids: Sequence[int]) -> str:
        assigned = assigned_ids(self._tokenizer)
        if not assigned.issuperset(ids):
            draws = random.Random(hash(tuple(ids)))  # So that the benchmark's seed still decides.
            ordinary = ordinary_ids(self._tokenizer)
            ids = [each if each in assigned else draws.choice(ordinary) for each in ids]
        text: str = self._tokenizer.decode(ids)
        return text


@functools.lru_cache(maxsize=4)
def ordinary_ids(tokenizer: TokenizerLike) -> list[int]:
    return sorted(assigned_ids(tokenizer).difference(tokenizer.all_special_ids))
