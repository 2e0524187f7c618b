"""Loads a start's tokenizer once. SGLang would do so twelve times, in three processes."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

_HOMES = ("hf_transformers.tokenizer", "hf_transformers.processor", "hf_transformers")


def remember() -> None:
    """Before the modules that use it are imported."""
    from transformers import PreTrainedTokenizerFast

    homes = [importlib.import_module(f"sglang.srt.{each}") for each in _HOMES]
    remembered = _once(homes[0].get_tokenizer, 1)
    for home in homes:
        home.get_tokenizer = remembered  # type: ignore[attr-defined]
    read = PreTrainedTokenizerFast.from_pretrained.__func__
    PreTrainedTokenizerFast.from_pretrained = classmethod(_once(read, 2))


def load(settings: Any) -> Any:
    from sglang.srt.hf_transformers import get_tokenizer

    names = ("tokenizer_mode", "trust_remote_code", "revision", "tokenizer_backend")
    return get_tokenizer(settings.tokenizer_path, **{it: getattr(settings, it) for it in names})


def _once(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """For each value of its first `count` arguments."""
    known: dict[tuple[Any, ...], Any] = {}

    def remembered(*args: Any, **kwargs: Any) -> Any:
        if args[:count] not in known:
            known[args[:count]] = function(*args, **kwargs)
        return known[args[:count]]

    return remembered
