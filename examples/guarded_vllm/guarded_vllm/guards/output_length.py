"""Cut `max_tokens` down to the context length, where the output ends in any case.

The worker keeps prompt length plus `max_tokens` in an int32, and the core dies if that overflows.
Clients send a huge value to mean "no limit", so it is served.
"""

from __future__ import annotations

from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.input_processor import InputProcessor

from ..hooks import check_requests


def install() -> None:
    check_requests(cut_to_the_context)


def cut_to_the_context(request: EngineCoreRequest, processor: InputProcessor) -> None:
    params, context = request.sampling_params, processor.model_config.max_model_len
    if params is not None and params.max_tokens > context:
        params.max_tokens = context
        params.min_tokens = min(params.min_tokens, context)
