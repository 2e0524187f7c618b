"""Refuse a constraint that is nested too deeply to be parsed.

The outlines backend reads a regex with Python's recursive parser, and lets its error through.
"""

from __future__ import annotations

from typing import Any

from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError

from ..hooks import Original, wrap


def install() -> None:
    wrap(SamplingParams, "_validate_structured_outputs", refuse_deep_nesting)


def refuse_deep_nesting(validate: Original, *args: Any) -> None:
    try:
        validate(*args)
    except RecursionError:
        message = "The constraint is nested too deeply."
        raise VLLMValidationError(message, parameter="structured_outputs") from None
