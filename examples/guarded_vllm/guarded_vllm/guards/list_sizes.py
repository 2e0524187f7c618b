"""Refuse a list that is longer than the worker's buffer for it.

The worker has these limits too, but an exception there kills the core.
"""

from __future__ import annotations

from collections.abc import Sized

from vllm.exceptions import VLLMValidationError
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor

from ..hooks import check_requests

# From vllm/v1/worker/gpu/sample/logit_bias.py, which a front end must not import: it needs Triton.
MAX_NUM_ALLOWED_TOKEN_IDS = 1024
MAX_NUM_LOGIT_BIAS_TOKENS = 1024
MAX_NUM_STOP_TOKEN_IDS = 128


def install() -> None:
    check_requests(check_sizes)


def check_sizes(request: EngineCoreRequest, processor: InputProcessor) -> None:
    params = request.sampling_params
    if params is None:
        return
    if params.allowed_token_ids:
        limit("allowed_token_ids", params.allowed_token_ids, MAX_NUM_ALLOWED_TOKEN_IDS)
    if params.logit_bias:
        limit("logit_bias", params.logit_bias, MAX_NUM_LOGIT_BIAS_TOKENS)
    if params.min_tokens:  # Only then does the worker get them.
        note = " under min_tokens, the model's end tokens included"
        limit("stop_token_ids", params.all_stop_token_ids, MAX_NUM_STOP_TOKEN_IDS, note)


def limit(name: str, entries: Sized, most: int, note: str = "") -> None:
    if len(entries) > most:
        message = f"{name} may have {most} entries{note}, not {len(entries)}."
        raise VLLMValidationError(message, parameter=name)
