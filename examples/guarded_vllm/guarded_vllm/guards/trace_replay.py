"""Make a bad `trace_decode_token_ids` the client's error.

vLLM refuses it with a plain `ValueError`, which its server turns into HTTP 500.
"""

from __future__ import annotations

from typing import Any

from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError

from ..hooks import Original, wrap


def install() -> None:
    wrap(SamplingParams, "_validate_trace_replay", blame_the_client)


def blame_the_client(validate: Original, *args: Any) -> None:
    try:
        validate(*args)
    except ValueError as error:
        raise VLLMValidationError(str(error), parameter="trace_decode_token_ids") from error
