"""Runs the random-prompt generators of SGLang's benchmark, and sees which IDs they draw."""

from __future__ import annotations

import contextlib
import importlib
import io
import random
from typing import Any

from ...contract import Draw, Unsupported

RANDOM_IDS, SHARED_PREFIX = NAMES = ("random-ids", "generated-shared-prefix")
_PROMPT = 8


def draw(generator: str, count: int, tokenizer: Any) -> Draw:
    import numpy

    random.seed(0)
    numpy.random.seed(0)
    if generator == SHARED_PREFIX:
        return Draw(_function("common", "gen_prompt_ids")(tokenizer, count))
    sample = _function("random", "sample_random_requests")
    with contextlib.redirect_stdout(io.StringIO()):
        rows = sample(
            _PROMPT, 1, count // _PROMPT + 1, 1.0, tokenizer, "", False, return_text=False
        )
    return Draw([token for row in rows for token in row.prompt])


def _function(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"sglang.benchmark.datasets.{module}"), name)
    except (ImportError, AttributeError) as error:
        raise Unsupported(f"SGLang's benchmark has no such generator: {error}") from None
