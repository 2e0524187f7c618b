"""Refuse a prompt whose IDs are not integers.

vLLM checks only their range. A fraction passes, and then raises in the detokenizer.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from vllm.exceptions import VLLMValidationError
from vllm.renderers.base import BaseRenderer

from ..hooks import Original, wrap


def install() -> None:
    wrap(BaseRenderer, "validate_token_ids", require_integers)


def require_integers(
    validate: Original,
    renderer: BaseRenderer,
    token_ids: Sequence[int],
    *,
    parameter: str | None = None,
) -> None:
    try:
        array("i", token_ids)  # As the client packs them later. Far quicker than a loop.
    except (TypeError, OverflowError):
        message = "Token IDs must be integers of the vocabulary."
        raise VLLMValidationError(message, parameter=parameter or "prompt") from None
    validate(renderer, token_ids, parameter=parameter)
